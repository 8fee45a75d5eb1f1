"""Computing the input, once, into shards."""

from contextlib import ExitStack
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from ..._core.arrays import Array
from ..inputs import check_shape
from .inputs import as_lazy_weights, as_rows, chunked_like, is_frame, is_sized, with_sizes
from .shard import Setup, Shard
from .workers import Workers


def load(
    X: Any, weights: Any, setup: Setup, workers: Workers, cleanup: ExitStack
) -> tuple[list[Any], tuple[int, ...]]:
    """A handle for each chunk that has rows, and the length of every chunk."""
    with ExitStack() as scaffolding:
        if is_frame(X) and is_frame(weights):
            # Computed apart, two views of one shuffled frame could come in different orders.
            X, weights = workers.persist([X, weights], scaffolding)
        rows, weights = workers.storable(as_rows(X)), as_lazy_weights(weights)
        arrays = [rows, weights] if isinstance(weights, da.Array) else [rows]
        if not all(map(is_sized, arrays)):
            rows, *rest = _measured(workers.persist(arrays, scaffolding))
            weights = rest[0] if rest else weights
        check_shape(rows.shape)

        sizes = tuple(map(int, rows.chunks[0]))
        maker = _Maker(sizes, setup)
        columns = [] if weights is None else [chunked_like(weights, sizes), "i"]
        numbers = da.arange(len(sizes), chunks=1)
        shards = da.blockwise(
            maker,
            "ij",
            *(numbers, "i", rows, "ij", *columns),
            name=f"anymeans-shard-{uuid4().hex}",
            align_arrays=False,
            adjust_chunks={"i": sizes},
            meta=np.empty((0, 0), object),
        )
        # An empty chunk is computed too, to check that it is empty.
        handles = workers.hold(list(shards.to_delayed()[:, 0]), cleanup)
        return [handle for handle, size in zip(handles, sizes, strict=True) if size], sizes


def _measured(arrays: list[da.Array]) -> list[da.Array]:
    lengths = dask.compute([[dask.delayed(len)(chunk) for chunk in a.to_delayed().flat] for a in arrays])[0]
    return [a if is_sized(a) else with_sizes(a, sizes) for a, sizes in zip(arrays, lengths, strict=True)]


class _Maker:
    def __init__(self, sizes: tuple[int, ...], setup: Setup) -> None:
        self._edges, self._setup = np.array([0, *accumulate(sizes)]), setup

    def __call__(self, number: np.ndarray, rows: Array, weights: Array | None = None) -> Shard:
        i = int(number[0])
        start, stop = self._edges[i : i + 2].tolist()
        if rows.shape[0] != stop - start:
            raise ValueError(
                f"Chunk {i} of X has {rows.shape[0]} rows where {stop - start} were expected. "
                "X must declare its chunks truly, and give the same rows each time it is computed."
            )
        return Shard(rows, weights, start, int(self._edges[-1]), self._setup)
