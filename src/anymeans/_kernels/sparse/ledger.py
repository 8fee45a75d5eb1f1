"""Tallies from labels."""

import math

import numpy as np

from ..._core.block import Block
from ..._core.contract import Tally
from .gaps import Gaps
from .rows import Centers, Rows

# A cluster's cost follows from its sums, unless it is this far below its rows' squared norms.
_CANCELLED = 2.0**-6


class Ledger:
    """Sums for k clusters. They depend on the labels alone, however those were reached.

    Where X holds more values than the centres do, the sums are kept as two limbs on fixed grids, which add
    without error, so only rows that change cluster are visited. Otherwise they are summed afresh.
    """

    def __init__(self, block: Block, rows: Rows, gaps: Gaps, k: int, lasting: bool) -> None:
        self._block, self._rows, self._gaps, self.k = block, rows, gaps, k
        self._pull = np.ones(block.n) if block.pull is None else block.pull
        self._squares = rows.norms if block.pull is None else rows.norms * block.pull
        self._labels: np.ndarray | None = None
        self._pivots = self._grids() if lasting and len(rows.values) > k * block.d else np.empty(0)
        self._limbs = [self._zeros() for _ in self._pivots]

    def _zeros(self) -> np.ndarray:
        table = self._rows.table(self.k)
        table.fill(0)
        return table

    def _grids(self) -> np.ndarray:
        """The pivots that round a value to each limb's grid; none, if two limbs would lose digits."""
        block, rows = self._block, self._rows
        bits = min(50, 52 - math.ceil(math.log2(block.n)))
        top = math.frexp(block.peak * block.heaviest)[1] + 1
        least = rows.least * rows.scales.min() * self._pull.min(initial=math.inf, where=self._pull > 0)
        if not 2.0 ** (top - 2 * bits + 48) <= least < math.inf:
            return np.empty(0)
        return np.ldexp(1.5, [top - bits + 52, top - 2 * bits + 52])

    def _sums(self, labels: np.ndarray, moved: np.ndarray, centers: Centers) -> Centers:
        """The sums, with their products with the centres."""
        block, pull = self._block, self._pull
        if not len(self._pivots):
            sums = [self._zeros()]
            self._rows.scatter(sums, np.arange(block.n), labels, pull, self._pivots)
            return self._rows.sweep(sums[0], facing=centers.values, gaps=False)
        into, factors = labels[moved], pull[moved]
        if self._labels is not None:
            into, factors = np.concatenate([into, self._labels[moved]]), np.concatenate([factors, -factors])
            moved = np.concatenate([moved, moved])
        self._rows.scatter(self._limbs, moved, into, factors, self._pivots)
        return self._rows.sweep(self._limbs[0], plus=self._limbs[1], facing=centers.values, gaps=False)

    def tally(self, labels: np.ndarray, centers: Centers) -> Tally:
        block, k = self._block, self.k
        moved = np.arange(block.n) if self._labels is None else np.flatnonzero(labels != self._labels)
        sums = self._sums(labels, moved, centers)
        self._labels = labels

        labels = labels.astype(np.intp)
        counts = np.bincount(labels, minlength=k).astype(np.float64)
        weights = counts if block.pull is None else np.bincount(labels, block.pull, k)
        squares = np.bincount(labels, self._squares, k)
        gaps = squares + weights * centers.norms - 2 * sums.cross
        unsure = (gaps <= _CANCELLED * squares) & (weights > 0)
        if unsure.any():
            index = np.flatnonzero(unsure[labels])
            own = labels[index]
            gaps[unsure] = np.bincount(own, self._gaps.to(index, own, centers) * self._pull[index], k)[unsure]
        costs = gaps * block.metric.cost_factor
        if block.blank is not None:
            costs[0] += block.blank.sum() if block.weights is None else block.weights[block.blank].sum()
        return Tally(sums.values, weights, costs, counts, len(moved))
