"""Sums by cluster with no rounding error, from matrix products.

Each value is cut into limbs that lie on fixed grids, coarse enough that any sum of limbs is exact
(Demmel and Nguyen 2013). So the order of the additions does not matter, and a row can leave a sum as
cleanly as it entered.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import HOST, Array, patch, spans, to_host
from ..._core.block import Block

_FINEST = -1200  # an exponent well below the least float's


class ExactSums:
    """A (k, columns) table of sums. `bounds` limits the magnitude of the values in each column."""

    def __init__(self, block: Block, k: int, bounds: Sequence[float] | np.ndarray) -> None:
        self._block, self._k = block, k
        self._clusters = block.place.arange(k, block.place.xp.int32)[:, None]
        self._exponents = np.frexp(bounds)[1] + 1
        # Without float64, seven bits survive even a rounded product, and runs of rows meet on the host.
        self._digits = 52 if block.place.has_float64 else 23
        self._bits = min(50, 52 - math.ceil(math.log2(block.n))) if block.place.has_float64 else 7
        self._pivots: list[Array] = []
        self.levels: list[Array] = []  # the sums of each limb
        self._width = len(bounds)
        self._band = 32 if block.place is HOST else 256  # clusters that sorted rows are added to at once
        self.span = self._span(k)  # most rows in one `add`

    def _span(self, clusters: int) -> int:
        return min(2**15, max(64, self._block.chunk // max(clusters, self._block.d + 4)))

    def limbs(self, values: Array) -> list[Array]:
        place = self._block.place
        limbs: list[Array] = []
        while True:
            if len(limbs) == len(self._pivots):
                exponents = self._exponents - self._bits * (len(limbs) + 1) + self._digits
                if exponents.max() < _FINEST:  # a finite value would be used up by now
                    raise ValueError(
                        "The costs are not finite. Start from centres (init) nearer the rows, and leave X "
                        "alone until the call returns."
                    )
                self._pivots.append(place.put(np.ldexp(1.5, exponents), place.wide))
            pivot = self._pivots[len(limbs)]
            limb = values + pivot
            limb -= pivot
            limbs.append(limb)
            if place.xp.all(limb == values):
                return limbs
            values = values - limb

    def add(self, limbs: list[Array], into: Array, out_of: Array | None = None) -> None:
        """Add each row's limbs to the cluster `into` names, and take them from the one `out_of` names."""
        xp, wide = self._block.place.xp, self._block.place.wide
        signs = xp.astype(self._clusters == into, wide)
        if out_of is not None:
            signs -= xp.astype(self._clusters == out_of, wide)
        self._enter(signs, limbs)

    def _enter(self, signs: Array, limbs: list[Array], band: slice | None = None) -> None:
        place, home, totals = self._block.place, self._block.home, self.levels
        for level, limb in enumerate(limbs):
            part = signs @ limb if home is place else home.put(signs @ limb, home.wide)
            if level == len(totals):
                totals.append(home.full((self._k, self._width), 0))
            if band is None:
                totals[level] += part
            else:
                totals[level] = patch(totals[level], (band, ...), totals[level][band, :] + part)

    def move(
        self, limbs_of: Callable[[Any], list[Array]], rows: Array | None, into: Array, out_of: Array | None
    ) -> None:
        """`add` for any number of `rows` (None is all), given every row's labels and `limbs_of(index)`."""
        place, xp = self._block.place, self._block.place.xp
        count = self._block.n if rows is None else rows.shape[0]
        if self._k <= 4 * self._band or count * (self._width + 12) < 80_000:
            for span in spans(count, self.span):
                index = span if rows is None else rows[span]
                self.add(limbs_of(index), into[index], None if out_of is None else out_of[index])
            return
        # Sorted rows touch few clusters at a time, so the products need not grow with k.
        for span in spans(count, 2 * self._block.chunk):
            some = place.arange(span.stop - span.start) + span.start if rows is None else rows[span]
            for labels in (into,) if out_of is None else (into, out_of):
                for band, index in self._bands(some, xp.take(labels, some)):
                    signs = xp.astype(self._clusters[band, :] == xp.take(labels, index), place.wide)
                    self._enter(signs if labels is into else -signs, limbs_of(index), band)

    def _bands(self, rows: Array, labels: Array) -> Iterator[tuple[slice, Array]]:
        """Runs of `rows`, each with a few neighbouring clusters that hold them all."""
        xp = self._block.place.xp
        order = xp.argsort(labels, stable=False)
        rows, firsts = xp.take(rows, order), self._clusters[:: self._band, 0]
        edges = [*to_host(xp.searchsorted(xp.take(labels, order), firsts)).tolist(), rows.shape[0]]
        for band, (start, stop) in zip(spans(self._k, self._band), itertools.pairwise(edges), strict=True):
            for span in spans(stop - start, self._span(self._band)):
                yield band, rows[start + span.start : start + span.stop]

    def keep(self, clusters: Array) -> None:
        """Clear all sums but those that the mask `clusters` marks. For NumPy alone."""
        self.levels = [level * clusters[:, None] for level in self.levels]

    def rounded(self) -> Array:
        """The sums, each rounded once."""
        total, *finer = self.levels
        if len(finer) < 2:
            return total + (finer[0] if finer else 0)
        errors = 0
        for part in finer:
            grown = total + part
            seen = grown - total
            errors = errors + ((total - (grown - seen)) + (part - seen))
            total = grown
        return total + errors


def weighted_total(block: Block, costs: Array) -> float:
    """The sum of one cost a row times that row's weight, rounded once."""
    place, xp = block.place, block.place.xp
    costs = costs if block.weights is None else costs * block.weights
    sums = ExactSums(block, 1, [float(xp.max(costs))])
    for span in spans(block.n, sums.span):
        sums.add(sums.limbs(costs[span][:, None]), place.full(span.stop - span.start, 0, xp.int32))
    return math.fsum(float(level[0, 0]) for level in sums.levels)
