"""Computing the input, once, into shards."""

from contextlib import ExitStack
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da

from ..._core.arrays import Array
from ..inputs import check_shape
from .inputs import as_lazy_weights, as_rows, chunked_like, is_frame, is_sized, with_sizes
from .shard import Setup, Shard
from .workers import Workers


def load(X: Any, weights: Any, setup: Setup, workers: Workers) -> tuple[list[Any], tuple[int, ...]]:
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
        arrays = [rows] if weights is None else [rows, chunked_like(weights, sizes)]
        edges = [0, *accumulate(sizes)]
        # An empty chunk is computed too, to check that it is empty.
        makers = [partial(_shard, i, *span, edges[-1], setup) for i, span in enumerate(pairwise(edges))]
        handles = workers.hold(makers, arrays)
        return [handle for handle, size in zip(handles, sizes, strict=True) if size], sizes


def _measured(arrays: list[da.Array]) -> list[da.Array]:
    lengths = dask.compute([[dask.delayed(len)(chunk) for chunk in a.to_delayed().flat] for a in arrays])[0]
    return [a if is_sized(a) else with_sizes(a, sizes) for a, sizes in zip(arrays, lengths, strict=True)]


def _shard(
    number: int, start: int, stop: int, n: int, setup: Setup, rows: Array, weights: Array | None = None
) -> Shard:
    if rows.shape[0] != stop - start:
        raise ValueError(
            f"Chunk {number} of X has {rows.shape[0]} rows where {stop - start} were expected. "
            "X must declare its chunks truly, and give the same rows each time it is computed."
        )
    return Shard(rows, weights, start, n, setup)
