"""The k-means++ state of sparse rows."""

import numpy as np

from ..._core.arrays import Array, spans
from ..._core.block import Block
from ..portable.seeder import PortableSeeder
from .gaps import USABLE, Gaps
from .rows import Rows


class SparseSeeder(PortableSeeder):
    def __init__(self, block: Block, rows: Rows, gaps: Gaps) -> None:
        super().__init__(block, lambda centers: gaps.to_all(gaps.see(centers)))
        self._rows, self._measure = rows, gaps
        self._pull = np.ones(block.n) if block.pull is None else block.pull
        self._size = float((rows.norms * self._pull).sum())
        self._tried: Array = None
        self._marks: list[np.ndarray] = []  # see `Rows.gains`

    def gains(self, candidates: Array, places: np.ndarray | None = None) -> np.ndarray:
        # A gap that cancelled is off by a rounding of its row's norm, which matters only if little is left.
        if self.mass() < 16 * USABLE * self._size:
            return super().gains(candidates)
        assert self._gaps is not None
        groups = (self._measure.see(candidates[span]) for span in spans(len(candidates), 8))
        totals, marks = zip(*(self._rows.gains(seen, self._gaps, self._pull) for seen in groups), strict=True)
        self._tried, self._marks = candidates, list(marks)
        return np.concatenate(totals) * self._block.metric.cost_factor

    def add(self, candidates: Array, index: int) -> None:
        if self._gaps is None:
            self._gaps = np.full(self._block.n, np.inf)
        if candidates is self._tried:
            rows = np.flatnonzero(self._marks[index // 8] & (1 << index % 8) != 0)
        else:
            rows = np.arange(self._block.n)
        center = self._measure.see(candidates[index : index + 1])
        gaps = self._measure.to(rows, np.zeros(len(rows), np.int32), center)
        self._gaps[rows] = np.minimum(self._gaps[rows], gaps, out=gaps)
        self._weigh(self._gaps)
