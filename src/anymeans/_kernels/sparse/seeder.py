"""The k-means++ state of sparse rows."""

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..portable.seeder import PortableSeeder
from .gaps import USABLE, Gaps
from .rows import Rows


class SparseSeeder(PortableSeeder):
    def __init__(self, block: Block, rows: Rows, gaps: Gaps) -> None:
        super().__init__(block, lambda centers: gaps.to_all(gaps.see(centers)))
        self._measure, self._every = gaps, np.arange(block.n)
        self._size = float(rows.norms.sum() if block.pull is None else (rows.norms * block.pull).sum())

    def gains(self, candidates: Array) -> np.ndarray:
        block, total = self._block, np.zeros(len(candidates))
        assert self._gaps is not None
        # A gap that cancelled is off by a rounding of its row's norm, which matters only if little is left.
        mended = self.mass() < 16 * USABLE * self._size
        for span, gaps in self._measure.to_all(self._measure.see(candidates), mended):
            saved = np.subtract(self._gaps[span, None], gaps, out=gaps)
            np.maximum(saved, 0, out=saved)
            total += (saved if block.pull is None else saved * block.pull[span, None]).sum(axis=0)
        return total * block.metric.cost_factor

    def add(self, candidates: Array, index: int) -> None:
        center = self._measure.see(candidates[index : index + 1])
        gaps = self._measure.to(self._every, np.zeros(self._block.n, np.int32), center)
        self._gaps = gaps if self._gaps is None else np.minimum(self._gaps, gaps, out=gaps)
        self._weigh(self._gaps)
