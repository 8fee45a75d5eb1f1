"""Dask collections as arrays of whole rows. Nothing here computes any."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, cast

import array_api_compat as compat
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from ..._core.arrays import HOST, Array
from ..inputs import as_matrix, as_weights, check_shape


def is_frame(X: Any) -> bool:
    """Whether X is a Dask data frame or series."""
    return hasattr(X, "map_partitions") and hasattr(X, "_meta")


def is_sized(array: da.Array) -> bool:
    return not math.isnan(array.shape[0])


def as_rows(X: Any) -> da.Array:
    """X with one chunk across. Its chunks' lengths may be unknown."""
    X = _as_array(X, "X")
    check_shape(X.shape)
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    if not compat.is_array_api_obj(X._meta):
        raise TypeError(
            f"The chunks of X must be dense arrays, not {type(X._meta).__name__}. "
            "Convert them with X.map_blocks, or pass one sparse matrix instead of a Dask array."
        )
    dtype = as_matrix(np.zeros((1, 1), X.dtype)).dtype
    if X.dtype == object:
        X = X.astype(dtype)
    if isinstance(X._meta, np.ma.MaskedArray):
        X = da.ma.filled(
            X.astype(np.result_type(X.dtype, np.float32 if X.dtype.kind == "f" else float)), np.nan
        )
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def as_lazy_weights(weights: Any) -> Any:
    """Dask weights as a Dask array, and any others as they are."""
    if not hasattr(weights, "__dask_graph__"):
        return weights
    weights = _as_array(weights, "sample_weight")
    return weights.compute() if weights.ndim == 0 else weights


def _as_array(X: Any, name: str) -> da.Array:
    if isinstance(X, da.Array):
        return X
    if not is_frame(X):
        raise TypeError(
            f"{name} must be a Dask array or data frame, not a {type(X).__name__}. Convert it first."
        )
    dtypes = dict(X.dtypes.items()) if X.ndim == 2 else {X.name: X.dtype}
    for column, dtype in dtypes.items():
        if getattr(getattr(dtype, "categories", None), "dtype", dtype).kind not in "biuf":
            raise ValueError(
                f"{name} must hold numbers, but its column {column!r} is {dtype}. Convert it or leave it out."
            )
    meta = X._meta.values
    if not compat.is_array_api_obj(meta) or meta.dtype == object:
        meta = np.empty(X._meta.shape)
    return X.map_partitions(_values, meta=meta, enforce_metadata=False)


def _values(partition: Any) -> Array:
    """The partition in its own type, which the frame may have declared wrongly."""
    values = partition.values
    if compat.is_array_api_obj(values) and values.dtype != object:
        # A frame lies column by column, and the kernels read rows many times.
        return values.astype(values.dtype, order="C", copy=False)
    return np.ascontiguousarray(partition.to_numpy(np.float64, na_value=np.nan))


def with_sizes(array: da.Array, sizes: Sequence[int]) -> da.Array:
    return da.Array(array.dask, array.name, (tuple(sizes), *array.chunks[1:]), meta=array._meta)


def chunked_like(weights: Any, sizes: tuple[int, ...]) -> da.Array:
    """Weights of known length, in chunks of these sizes."""
    n = sum(sizes)
    if not isinstance(weights, da.Array):
        if np.ndim(weights) == 0:
            return da.full(n, as_weights(weights, 1, HOST)[0], chunks=(sizes,))  # type: ignore[index]
        return da.from_array(as_weights(weights, n, HOST), (sizes,), name=False)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected ({n},): one for each row of X.")
    if weights.chunks == (sizes,):
        return weights
    # Dask's `rechunk` and `concatenate` drop or misplace empty chunks, so the pieces are cut here.
    edges = np.cumsum([0, *weights.chunks[0]])
    name = f"weights-{tokenize(weights, sizes)}"
    graph: dict[Any, Any] = {}
    for i, (start, stop) in enumerate(pairwise(accumulate(sizes, initial=0))):
        first = min(int(np.searchsorted(edges, start, "right")) - 1, len(edges) - 2)
        last = max(int(np.searchsorted(edges, stop)), first + 1)
        keys = [(weights.name, j) for j in range(first, last)]
        graph[name, i] = (_cut, keys, int(start - edges[first]), int(stop - edges[first]))
    layers = HighLevelGraph.from_collections(name, graph, [cast(Any, weights)])
    return da.Array(layers, name, (sizes,), meta=weights._meta)


def _cut(pieces: list[Array], start: int, stop: int) -> Array:
    return np.concatenate(pieces)[start:stop].copy()
