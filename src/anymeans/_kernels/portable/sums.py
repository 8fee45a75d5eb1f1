"""Sums by cluster with no rounding error, from matrix products.

Each value is cut into limbs that lie on fixed grids, coarse enough that any sum of limbs is exact
(Demmel and Nguyen 2013). So the order of the additions does not matter, and a row can leave a sum as
cleanly as it entered.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block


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
        self._totals: list[Array] = []
        self.span = min(2**15, max(64, block.chunk // max(k, len(bounds))))  # most rows in one `add`

    def limbs(self, values: Array) -> list[Array]:
        place, limbs = self._block.place, []
        while True:
            if len(limbs) == len(self._pivots):
                exponents = self._exponents - self._bits * (len(limbs) + 1) + self._digits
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
        place, home = self._block.place, self._block.home
        signs = place.xp.astype(self._clusters == into, place.wide)
        if out_of is not None:
            signs -= place.xp.astype(self._clusters == out_of, place.wide)
        for level, limb in enumerate(limbs):
            part = signs @ limb if home is place else home.put(signs @ limb, home.wide)
            if level < len(self._totals):
                self._totals[level] += part
            else:
                self._totals.append(part)

    def rounded(self) -> Array:
        """The sums, each rounded once."""
        total, *finer = self._totals
        if len(finer) < 2:
            return total + (finer[0] if finer else 0)
        errors = 0
        for part in finer:
            grown = total + part
            seen = grown - total
            errors = errors + ((total - (grown - seen)) + (part - seen))
            total = grown
        return total + errors
