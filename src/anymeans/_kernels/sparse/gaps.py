"""Gaps between sparse rows and dense centres, and which centre is nearest.

`|x|^2 + |c|^2 - 2 x.c` visits only stored values, and is as good as direct differences unless it cancels.
Where it does, the differences are taken, and the centre's other columns are summed without error.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._core.arrays import spans
from ..._core.block import Block
from .block import NARROW
from .rows import Centers, Rows, rounding

# As shares of `|x|^2 + |c|^2`: above the first a gap has all its digits, above the second about ten.
WHOLE, USABLE = 0.25, 2.0**-16


class Gaps:
    def __init__(self, block: Block, rows: Rows) -> None:
        self._block, self._rows = block, rows

    def see(self, centers: np.ndarray) -> Centers:
        block = self._block
        values = np.require(centers, np.float32 if centers.dtype == np.float32 else np.float64, ["C", "A"])
        squares = self._rows.squares(values)
        if block.metric.unit and not (squares.min() > 1e-200 and squares.max() < 1e200):
            values = block.see(values)
            squares = self._rows.squares(values)
        return Centers(values, squares, block.metric.unit)

    def nearest(
        self, centers: Centers, barred: np.ndarray | None = None, tracked: bool = False
    ) -> np.ndarray:
        """Each row's nearest centre, leaving out the one that `barred` names for it."""
        labels, blank = self._rows.sift(centers, barred, tracked), self._block.blank
        if blank is not None:
            labels[blank] = 0 if barred is None else 1
        if labels[labels.argmin()] >= 0:
            return labels
        unsure, error = np.flatnonzero(labels < 0), rounding(self._block.d)
        for span, gaps in self._rows.gaps(unsure, centers):
            index, each = unsure[span], np.arange(len(gaps))
            gaps -= 2 * error * centers.norms
            if barred is not None:
                gaps[each, barred[index]] = math.inf
            labels[index] = best = gaps.argmin(axis=1)
            limits = gaps[each, best] + 4 * error * (self._rows.norms[index] + centers.norms[best])
            near = gaps <= limits[:, None] + 1e-300
            if np.count_nonzero(near) > len(near):
                close = np.count_nonzero(near, axis=1) > 1
                labels[index[close]] = self._settle(index[close], near[close], centers)
        return labels

    def _settle(self, index: np.ndarray, near: np.ndarray, centers: Centers) -> np.ndarray:
        i, j = np.nonzero(near)
        gaps, sizes = np.full(near.shape, math.inf), self._rows.norms[index[i]] + centers.norms[j]
        gaps[i, j] = sizes - 2 * self._rows.dots(index[i], j, centers)
        best = gaps.argmin(axis=1)
        whole = gaps.min(axis=1) > WHOLE * (self._rows.norms[index] + centers.norms[best])
        if self._block.d > NARROW:
            i, j = i[~whole[i]], j[~whole[i]]
        gaps[i, j] = self.direct(index[i], j, centers)
        return gaps.argmin(axis=1)

    def to(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        """The gap from each row at `index` to the centre that `labels` names for it, to about ten digits."""
        gaps = self._rows.dots(index, labels, centers)
        for span in spans(len(index), 2**17):
            rows, own, part = index[span], labels[span], gaps[span]
            sizes = self._rows.norms[rows] + centers.norms[own]
            np.subtract(sizes, 2 * part, out=part)
            lost = np.flatnonzero(part <= USABLE * sizes)
            if len(lost):
                part[lost] = self.direct(rows[lost], own[lost], centers)
        return gaps

    def to_all(self, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        """The (rows, centres) gaps for each run of rows, to about ten digits."""
        for span, gaps in self._rows.gaps(np.arange(self._block.n), centers):
            # A centre this close to a row has much the same norm as the row.
            limits = 2 * USABLE * self._rows.norms[span, None]
            if gaps.min() <= limits.max():
                i, j = np.divmod(np.flatnonzero(gaps <= limits), centers.k)
                gaps[i, j] = self.direct(span.start + i, j, centers)
            yield span, gaps

    def direct(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        """Gaps from differences, for pairs of a row and a centre."""
        block, gaps = self._block, np.empty(len(index))
        if block.d <= NARROW:
            for span in block.spans(block.d, len(index)):
                own = block.see(centers.values[labels[span]])
                gaps[span] = block.metric.gap(block.rows(index[span]), own)
        elif len(index):
            used = np.flatnonzero(np.bincount(labels))
            sizes, levels = np.zeros(centers.k, np.int64), None
            sizes[used] = [np.count_nonzero(centers.values[j] != 0) for j in used]
            for span, rows in self._rows.runs(index):
                own = rows.spread(labels[span])
                facing = centers.values[own, rows.columns] / centers.lengths[own]
                gaps[span] = rows.totals(np.square(rows.values - facing))
                if np.count_nonzero(facing) == sizes[labels[span]].sum():  # there are no other columns
                    continue
                squares, levels = facing * facing, levels or list(_levels(centers, used))
                for grids, totals in levels:
                    limbs = _on_grid(squares, grids[own])
                    gaps[span] += totals[labels[span]] - rows.totals(limbs)
                    squares -= limbs
            if block.metric.unit:  # rows and centres reach unit length by different sums
                gaps[gaps < 2.0**-92] = 0
        return gaps


def _levels(centers: Centers, used: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Cut centres' squares into limbs on grids so coarse that sums are exact. Yield the grids and sums."""
    k, d = centers.values.shape
    places, columns = np.divmod(np.flatnonzero(centers.values[used] != 0), d)
    own = used[places]
    squares = np.square(centers.values[own, columns] / centers.lengths[own])
    while squares.any():
        bounds = np.bincount(own, squares, k)
        grids = np.ldexp(1.0, np.maximum(np.frexp(bounds)[1] - 52, -1074))
        limbs = _on_grid(squares, grids[own])
        yield grids, np.bincount(own, limbs, k)
        squares -= limbs


def _on_grid(values: np.ndarray, grids: np.ndarray) -> np.ndarray:
    return np.floor(values / grids) * grids
