"""Tallies from labels, visiting only the rows that changed cluster."""

import numpy as np

from ..._core.arrays import Array, spans
from ..._core.block import Block
from ..._core.contract import Tally
from .sums import ExactSums

# A cluster's cost follows from its sums, unless it is this far below its rows' squared norms.
CANCELLED = 2.0**-18


class Ledger:
    """Exact sums over each cluster of: rows, their squared norms, their pull, blank rows' weight, and ones."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self.k = block, k
        self._d = d = block.d if block.metric.additive else 0
        self._labels: Array | None = None
        heaviest = block.heaviest
        bounds = [block.peak * heaviest] * d + [block.peak**2 * block.d * heaviest, heaviest, heaviest, 1]
        self._sums = ExactSums(block, k, bounds)
        small = block.n <= self._sums.span
        self._limbs = self._sums.limbs(self._values(slice(0, block.n), block.n)) if small else None

    def _values(self, index: slice | Array, count: int) -> Array:
        block, place, xp = self._block, self._block.place, self._block.place.xp
        ones = place.full((count, 1), 1)
        pull = ones if block.pull is None else block.pull[index][:, None]
        idle = (ones if block.weights is None else block.weights[index][:, None]) - pull
        if not self._d:
            return xp.concat([idle, pull, idle, ones], axis=1)
        rows = block.rows(index)
        squares = xp.sum(rows * rows, axis=1, keepdims=True)
        if block.pull is not None:
            rows, squares = rows * pull, squares * pull
        return xp.concat([rows, squares, pull, idle, ones], axis=1)

    def _move(self, labels: Array) -> int:
        """Bring the sums up to date, and count the rows that moved."""
        old, sums, n = self._labels, self._sums, self._block.n
        self._labels = labels
        moved = None if old is None else self._block.place.xp.nonzero(labels != old)[0]
        count = n if moved is None else moved.shape[0]
        for span in spans(count, sums.span):
            index = span if moved is None else moved[span]
            if self._limbs is None:
                limbs = sums.limbs(self._values(index, span.stop - span.start))
            else:
                limbs = (
                    self._limbs
                    if moved is None
                    else [self._block.place.xp.take(a, index, axis=0) for a in self._limbs]
                )
            sums.add(limbs, labels[index], None if old is None else old[index])
        return int(count)

    def tally(self, labels: Array, centers: Array) -> Tally:
        """`centers` are as `Block.see` gives them."""
        block, xp, d = self._block, self._block.home.xp, self._d
        changed = self._move(labels)
        table = self._sums.rounded()
        sums, squares, weights = table[:, :d], table[:, d], table[:, d + 1]
        if d and block.home is block.place:
            gaps = squares - xp.sum(centers * (2 * sums - weights[:, None] * centers), axis=1)
            unsure = gaps <= CANCELLED * squares
            if xp.any(unsure):
                gaps = xp.where(unsure, self._direct(labels, centers, unsure), gaps)
        else:
            gaps = self._direct(labels, centers, None)
        costs = gaps * block.metric.cost_factor + table[:, d + 2] if block.metric.unit else gaps
        return Tally(sums if d else None, weights, costs, table[:, d + 3], changed)

    def _direct(self, labels: Array, centers: Array, wanted: Array | None) -> Array:
        """The weighted gaps of the `wanted` clusters, row by row."""
        block, xp = self._block, self._block.place.xp
        chosen = (
            None if wanted is None else xp.nonzero(xp.take(wanted, xp.astype(labels, block.place.index)))[0]
        )
        count = block.n if chosen is None else chosen.shape[0]
        if not count:
            return block.home.full(self.k, 0)
        reach = block.peak + float(xp.max(xp.abs(centers)))
        sums = ExactSums(block, self.k, np.array([block.d * max(reach, reach**2) * block.heaviest]))
        for span in block.spans(block.d, count):
            index = span if chosen is None else chosen[span]
            own = labels[index]
            gaps = block.metric.gap(
                block.rows(index), xp.take(centers, xp.astype(own, block.place.index), axis=0)
            )
            gaps = (gaps if block.pull is None else gaps * block.pull[index])[:, None]
            for part in spans(span.stop - span.start, sums.span):
                sums.add(sums.limbs(gaps[part, :]), own[part])
        return sums.rounded()[:, 0]
