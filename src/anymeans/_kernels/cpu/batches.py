"""One kernel for a stream of batches. Setting up a new one would take longer than a small batch does."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Tally
from .absorbing import Absorption
from .costs import packed_costs
from .kernel import CpuKernel
from .ledger import Ledger
from .tracker import Tracker

# The codes' origin and gain, the tiles and the groups all suit the first batch. Only speed depends on them.
_MOST_BATCHES, _SIZE_RATIO = 100, 4
_NOTHING = np.zeros(0)


def _kind(block: Block) -> tuple[Any, ...]:
    X = block.X
    return (
        block.d,
        X.dtype,
        X.strides[1] == X.itemsize,
        X.strides[0] % X.itemsize,
        block.metric,
        block.weights is None,
        block.threads,
        block.resident,
    )


class BatchKernel(CpuKernel):
    """Once closed it holds neither rows nor threads, and may `turn_to` the next batch."""

    def __init__(self, block: Block, *, mirror: bool) -> None:
        super().__init__(block, mirror=mirror)
        self._kind, self._size = _kind(block), block.n
        # Values of an extreme scale were checked in full, and the gain says nothing of later ones.
        self._left = 0 if self._sweeper.codes.checked else _MOST_BATCHES
        self._absorption, self._boxed = Absorption(rows=self._sweeper.rows), False

    def turn_to(self, block: Block, *, mirror: bool) -> bool:
        """False if a new kernel is needed for this block."""
        alike = self._size / _SIZE_RATIO <= block.n <= self._size * _SIZE_RATIO and _kind(block) == self._kind
        if not (self._left and alike):
            return False
        self.block, self._mirror, self._left = block, mirror, self._left - 1
        rows, codes, tracker = self._sweeper.rows, self._sweeper.codes, self._tracker
        rows.point_at(block.X)
        if block.weights is not None:
            rows.weights = np.require(block.weights, np.float64, ["C", "A"])
        codes.block, codes.tiles, codes.checked = block, -(-block.n // codes.tile), False
        # Large values show as they are encoded, but not values that are all too small.
        if not np.abs(block.raw(slice(1))).max() > 1e-30 or block.heaviest < 1e-100:
            codes.check()
        if tracker is not None and len(tracker.labels) != block.n:
            tracker.search.labels = np.zeros(codes.tiles * codes.tile, np.int32)
            tracker.labels = tracker.search.labels[: block.n]
        return True

    def follow(self, centers: Array) -> None:
        """`assign`, without the tally."""
        if self._tracker is None or len(centers) != len(self._centers):
            self._tracker = Tracker(self._sweeper, tracked=True)
        self._centers, self._sums = centers, None
        self._sweeper.codes.keep()
        self._tracker.follow(centers)

    def absorbed(self, centers: Array, counts: np.ndarray) -> tuple[Array, np.ndarray] | None:
        """See `Source.absorbed`."""
        self.follow(centers)
        self._absorption.watchful = self._mirror
        return self._absorption.find(self._sweeper.team, self._tracker.search, centers, counts)

    def assign(self, centers: Array) -> Tally:
        if self._sums is None and self._tracker is not None and len(centers) == len(self._centers):
            self._sums = Ledger(self._tracker.trail, len(centers), watchful=self._mirror)
        return super().assign(centers)

    def labels(self) -> Array:
        return self._tracker.labels.copy()

    def costs(self) -> Array:
        return packed_costs(self._sweeper, self._tracker)

    def close(self) -> None:
        sweeper = self._sweeper
        own = sweeper.team.scratches[:1]
        sweeper.close()
        sweeper.team.scratches = own
        sweeper.rows.array = sweeper.rows.weights = _NOTHING
        self.block = sweeper.codes.block = None  # type: ignore[assignment]
        self._sums = self._means = self._ledger = None
        if self._tracker is not None:
            self._tracker.forget()
