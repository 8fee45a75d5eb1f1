"""Opening X as a source of rows. Its type decides which."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat

from .._core.arrays import HOST, Array, Place, place_of
from .._core.block import Block
from .._core.contract import Source
from .._core.metrics import Metric
from .._kernels import Job
from .array import ArraySource
from .batch import MOST_ROWS, BatchSource
from .disk import is_mapped
from .inputs import as_matrix, as_weights, check_some_weight, is_sparse
from .sharing import shared


@dataclass(frozen=True)
class Request:
    """How X is to be read."""

    metric: Metric
    job: Job
    weights: Any = None
    threads: int | None = None
    fitting: bool = True
    spare: list[Any] | None = None  # for a batch of a stream: see `BatchSource`


@contextmanager
def open_source(X: Any, request: Request) -> Iterator[Source]:
    if hasattr(X, "__dask_graph__"):
        from .dask import open_dask

        with open_dask(X, request) as source:
            yield source
        return
    view = shared(X)
    if is_sparse(view):
        from .._kernels.sparse import SparseBlock
        from .sparse import SparseSource, as_csr

        rows = as_csr(view)
        data = X if view is not X or type(X).__name__.startswith("csr_") else rows
        with SparseSource(_block(SparseBlock, rows, HOST, request), request.job, data) as source:
            yield source
        return
    rows = as_matrix(view)
    with _on_device(rows):
        block = _block(Block, rows, place_of(rows), request)
        data, spare = X if compat.is_array_api_obj(X) else rows, request.spare
        if spare is not None and block.place is HOST and block.n <= MOST_ROWS:
            opened: Source = BatchSource(block, request.job, data, spare)
        else:
            opened = ArraySource(block, request.job, data)
        with opened as source:
            yield source


def _on_device(rows: Array) -> AbstractContextManager[None]:
    if not compat.is_cupy_array(rows):
        return nullcontext()
    from .._kernels.cuda import on_device

    return on_device(rows)


def _block(kind: type[Block], rows: Array, place: Place, request: Request) -> Block:
    weights = as_weights(request.weights, rows.shape[0], place)
    block = kind(
        rows,
        request.metric,
        weights,
        threads=request.threads,
        resident=not is_mapped(rows),
        fitting=request.fitting,
    )
    check_some_weight(block.heaviest)
    return block
