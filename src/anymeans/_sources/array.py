"""Rows in one array: in memory, on a device, or mapped from disk."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.block import Block, center_dtype
from .._core.contract import Kernel, Seeder, Source, Tally
from .._core.counting import counted_medians
from .._kernels import Job, bind, sampler
from . import disk
from .sharing import lacks_float64, like


class ArraySource(Source):
    """`block` holds the rows of `data`, perhaps as another library's view of the same memory."""

    def __init__(self, block: Block, job: Job, data: Array) -> None:
        self.n, self.d, self.metric, self.home = block.n, block.d, block.metric, block.home
        wide = block.place.has_float64 and not lacks_float64(data)
        self.dtype = center_dtype(block.X.dtype, block.home) if wide else block.home.xp.float32
        self.data, self._job = data, job
        self.distant = not block.resident and block.X.nbytes > disk.room()
        self._kernel = self._bind(block, job)
        self._block, self.kernel_name = self._kernel.block, self._kernel.name

    def _bind(self, block: Block, job: Job) -> Kernel:
        return bind(block, job)

    def __exit__(self, *_: object) -> None:
        self._assigned = None  # a callback's steps may ask for their labels later
        self._kernel.close()

    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        return [function(self._kernel, *args)]

    def rows(self, indices: np.ndarray) -> Array:
        place = self._block.place
        return self.home.put(self._block.rows(place.put(indices, place.index)), self.home.wide)

    def subset(self, indices: np.ndarray, weights: np.ndarray | None = None) -> Source:
        block, job = self._block, self._job
        index = block.place.put(indices, block.place.index)
        if weights is not None and (weights == 1).all():  # a mini-batch, to be assigned once
            weights, job = None, replace(job, passes=1)
        elif weights is not None:
            weights = block.place.put(weights, block.place.wide)
        elif block.weights is not None:
            weights = block.place.xp.take(block.weights, index)
        sample = replace(block, X=self._take(index), weights=weights, resident=True)
        try:
            _ = sample.peak
        except ValueError:
            _ = block.peak  # names the row as the caller counts it
            raise
        return type(self)(sample, job, self._as_given(sample.X))

    def _take(self, index: Array) -> Array:
        return self._block.raw(index)

    def _as_given(self, rows: Array) -> Array:
        return like(self.data, rows)

    def _conclude(self, centers: Array) -> Tally:
        return self._kernel.conclude(centers)

    def forget(self) -> None:
        self._assigned = None
        self._kernel.forget()

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        return self._kernel.means(centers, tally)

    def medians(self) -> Array:
        if self._block.resident:
            return self._kernel.medians()
        assert self._assigned is not None
        return counted_medians(self, *self._assigned)  # sorting by cluster would read the file out of order

    def seeder(self) -> Seeder:
        return self._kernel.seeder()

    def sampler(self) -> Seeder:
        return sampler(self._block)

    def labels(self) -> Array:
        return like(self.data, self._kernel.labels())

    def predict(self, centers: Array) -> Array:
        return like(self.data, self._kernel.predict(centers))

    def distances(self, centers: Array) -> Array:
        xp = self._block.place.xp
        dtype = xp.float32 if self.dtype == self.home.xp.float32 else xp.float64
        return like(self.data, self._kernel.distances(centers, dtype))

    def export(self, array: Array) -> Array:
        if self.home is not self._block.place:
            array = self._block.place.put(
                array, self._block.place.wide if array.dtype.kind == "f" else self._block.place.index
            )
        return like(self.data, array)
