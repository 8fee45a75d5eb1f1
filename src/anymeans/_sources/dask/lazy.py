"""Results with a row for each row of X, as Dask arrays that depend on X and the centres alone."""

import math
from contextlib import closing
from dataclasses import replace
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np

from ..._core.arrays import Array, place_of
from .shard import Setup, on_device


def lazy_labels(rows: da.Array, centers: Array, setup: Setup) -> da.Array:
    return _lazy(rows, _Apply(rows, centers, setup, None), "labels")[:, 0]


def lazy_distances(rows: da.Array, centers: Array, setup: Setup, dtype: Any) -> da.Array:
    return _lazy(rows, _Apply(rows, centers, setup, dtype), "distances")


def _lazy(rows: da.Array, apply: "_Apply", name: str) -> da.Array:
    return da.map_blocks(
        apply,
        rows,
        token=f"anymeans-{name}",
        chunks=(rows.chunks[0], (apply.width,)),
        meta=np.empty_like(rows._meta, apply.dtype, shape=(0, 0)),
    )


class _Apply:
    """One chunk's distances in `dtype`, or without one, a column of its labels."""

    def __init__(self, rows: da.Array, centers: Array, setup: Setup, dtype: Any) -> None:
        # The caller may write to the centres before this is computed.
        self._centers, self._setup = (
            place_of(centers).xp.asarray(centers, copy=True),
            replace(setup, fitting=False),
        )
        self._starts = np.array([0, *accumulate(rows.chunks[0])], float)
        self._labels = dtype is None
        self.dtype: Any = np.int32 if self._labels else dtype
        self.width = 1 if self._labels else int(centers.shape[0])

    def __call__(self, rows: Array, block_id: tuple[int, ...] = (0,)) -> Array:
        if not rows.shape[0]:
            return place_of(rows).full((0, self.width), 0, self.dtype)
        start, blocks = self._starts[block_id[0]], len(self._starts) - 1
        threads = (self._setup.threads if blocks == 1 else 1) or 1
        try:
            with on_device(rows):
                block = self._setup.block(rows, None, 0 if math.isnan(start) else int(start), threads)
                with closing(self._setup.kernel(block, blocks)) as kernel:
                    if self._labels:
                        return kernel.predict(self._centers)[:, None]
                    return kernel.distances(self._centers, self.dtype)
        except ValueError as refusal:
            if math.isnan(start):
                raise ValueError(f"In chunk {block_id[0]}, counting from its first row: {refusal}") from None
            raise
