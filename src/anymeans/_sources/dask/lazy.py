"""Results with a row for each row of X, as Dask arrays that depend on X and the centres alone."""

import math
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.layers import ArrayValuesDep

from ..._core.arrays import Array, place_of
from .shard import Setup, on_device


def lazy_labels(rows: da.Array, centers: Array, setup: Setup) -> da.Array:
    return _lazy(rows, centers, setup, None)


def lazy_distances(rows: da.Array, centers: Array, setup: Setup, dtype: Any) -> da.Array:
    return _lazy(rows, centers, setup, dtype)


def _lazy(rows: da.Array, centers: Array, setup: Setup, dtype: Any) -> da.Array:
    """Distances in `dtype`, or without one, labels."""
    centers = place_of(centers).xp.asarray(centers, copy=True)  # the caller may write to them meanwhile
    sizes, across = rows.chunks[0], {} if dtype is None else {"k": int(centers.shape[0])}
    spots = {(i,): (i, start) for i, start in enumerate(accumulate(sizes[:-1], initial=0))}
    return da.blockwise(
        partial(_apply, centers, replace(setup, fitting=False), dtype, len(sizes)),
        ("i", *across),
        *(rows, "ij", ArrayValuesDep((sizes,), spots), "i"),
        new_axes=across,
        align_arrays=False,
        token="anymeans-labels" if dtype is None else "anymeans-distances",
        meta=np.empty_like(rows._meta, np.int32 if dtype is None else dtype, shape=(0,) * (1 + len(across))),
    )


def _apply(
    centers: Array, setup: Setup, dtype: Any, blocks: int, across: list[Array], spot: tuple[int, float]
) -> Array:
    (rows,), (number, start) = across, spot
    if not rows.shape[0]:
        return place_of(rows).full(
            0 if dtype is None else (0, centers.shape[0]), 0, np.int32 if dtype is None else dtype
        )
    threads = (setup.threads if blocks == 1 else 1) or 1
    try:
        with on_device(rows):
            block = setup.block(rows, None, 0 if math.isnan(start) else int(start), threads)
            with closing(setup.kernel(block, blocks)) as kernel:
                return kernel.predict(centers) if dtype is None else kernel.distances(centers, dtype)
    except ValueError as refusal:
        if math.isnan(start):
            raise ValueError(f"In chunk {number}, counting from its first row: {refusal}") from None
        raise
