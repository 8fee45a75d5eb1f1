"""Rows in one array: in memory, on a device, or mapped from disk."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

import array_api_compat as compat
import numpy as np

from .._core.arrays import Array, namespace
from .._core.block import Block, center_dtype
from .._core.contract import Seeder, Source
from .._kernels import Job, bind

T = TypeVar("T")


class ArraySource(Source):
    """`block` holds the rows of `data`, perhaps as another library's view of the same memory."""

    def __init__(self, block: Block, job: Job, data: Array) -> None:
        self.n, self.d, self.metric, self.home = block.n, block.d, block.metric, block.home
        self.dtype = center_dtype(block.X.dtype, block.home) if block.place.has_float64 else np.float32
        self.data = data
        self._block, self._job = block, job
        self._cleanup = ExitStack()
        self._kernel = bind(block, job)
        self._cleanup.callback(self._kernel.close)
        self.kernel_name = self._kernel.name

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def map(self, function: Callable[..., T], *args: Any) -> list[T]:
        return [function(self._kernel, *args)]

    def rows(self, indices: np.ndarray) -> Array:
        place = self._block.place
        return self.home.put(self._block.rows(place.put(indices, place.index)), self.home.wide)

    def subset(self, indices: np.ndarray, weights: np.ndarray | None = None) -> Source:
        block = self._block
        index = block.place.put(indices, block.place.index)
        if weights is not None:
            weights = block.place.put(weights, block.place.wide)
        elif block.weights is not None:
            weights = block.place.xp.take(block.weights, index)
        sample = replace(block, X=block.raw(index), weights=weights, resident=True)
        try:
            _ = sample.peak
        except ValueError:
            _ = block.peak  # names the row as the caller counts it
            raise
        return ArraySource(sample, self._job, self._to_caller(sample.X))

    def medians(self) -> Array:
        return self._kernel.medians()

    def seeder(self) -> Seeder:
        return self._kernel.seeder()

    def labels(self) -> Array:
        return self._to_caller(self._kernel.labels())

    def predict(self, centers: Array) -> Array:
        return self._to_caller(self._kernel.predict(centers))

    def distances(self, centers: Array) -> Array:
        xp = self._block.place.xp
        dtype = xp.float32 if self.dtype == self.home.xp.float32 else xp.float64
        return self._to_caller(self._kernel.distances(centers, dtype))

    def export(self, array: Array) -> Array:
        if self.home is not self._block.place:
            array = self._block.place.put(
                array, self._block.place.wide if array.dtype.kind == "f" else self._block.place.index
            )
        return self._to_caller(array)

    def _to_caller(self, array: Array) -> Array:
        if not (compat.is_torch_array(self.data) or compat.is_jax_array(self.data)) or namespace(
            array
        ) is namespace(self.data):
            return array
        if compat.is_jax_array(self.data):
            import jax

            return jax.device_put(
                array if isinstance(array, np.ndarray) else jax.dlpack.from_dlpack(array), self.data.device
            )
        return namespace(self.data).from_dlpack(array)
