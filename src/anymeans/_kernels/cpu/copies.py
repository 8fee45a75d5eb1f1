"""A copy by rows of an array that is stored by columns, where reading one row takes a cache line a column."""

import numpy as np
from numba import float32, float64, int16, int32, uint8

from .jit import inline, task
from .rows import Rows, read_rows
from .scratch import Scratch
from .structs import F64, U8, Struct
from .team import Team
from .vectors import Vec, bits, convert, load, maximum, minimum, store_first, view

_TYPES = (np.uint8, np.int16, np.float32, np.float64)
_VALUES_A_TASK = 2**19


class _Job(Struct):
    rows: Rows
    span: int  # rows a task
    size: int  # bytes a value
    out: U8
    lossy: U8


def by_rows(team: Team[Scratch], X: np.ndarray, batch: int, room: float) -> np.ndarray | None:
    """X in the narrowest type that holds a sample of it exactly.

    None if that takes over `room` bytes a row, or would change any value.
    """
    short = X.itemsize <= 2  # copied as bits, whatever they mean
    source = X.view(_TYPES[X.itemsize - 1]) if short else X
    sample = source[:: len(X) // 16 + 1]
    with np.errstate(all="ignore"):
        dtype = (
            source.dtype if short else next((t for t in _TYPES if (sample.astype(t) == sample).all()), None)
        )
    if dtype is None or np.dtype(dtype).itemsize * X.shape[1] > room:
        return None
    rows, out = Rows(source, "euclidean"), np.empty(X.shape, dtype)
    rows.batch = batch
    span = batch * (_VALUES_A_TASK // (batch * rows.d) + 1)
    job = _Job(rows=rows, span=span, size=out.itemsize, out=out, lossy=np.zeros(1, np.uint8))
    team.run(_copy_rows, job, -(-rows.n // span), X.size)
    return None if job.lossy[0] else out.view(X.dtype) if short else out


@inline
def _whole(values: Vec) -> Vec:
    return convert(minimum(maximum(values, -(2.0**16)), 2.0**16), int32)


@inline
def _store_row(job: _Job, row: F64, out: U8) -> int:
    """Returns zero if no value changed."""
    d, changed = job.rows.d, 0
    for f in range(0, d, 16):
        values = kept = load(row + f, 16)
        if job.size == 1:
            small = convert(_whole(values), uint8)
            store_first(out + f, small, d - f)
            kept = convert(small, float64)
        elif job.size == 2:
            short = convert(_whole(values), int16)
            store_first(view(out, int16) + f, short, d - f)
            kept = convert(short, float64)
        elif job.size == 4:
            narrow = convert(values, float32)
            store_first(view(out, float32) + f, narrow, d - f)
            kept = convert(narrow, float64)
        else:
            store_first(view(out, float64) + f, values, d - f)
        changed |= bits(kept != values)
    return changed


@task
def _copy_rows(job: _Job, scratch: Scratch, index: int) -> None:
    rows, stop = job.rows, min((index + 1) * job.span, job.rows.n)
    for start in range(index * job.span, stop, rows.batch):
        count = 0 if job.lossy[0] else min(rows.batch, stop - start)
        read_rows(rows, start, scratch.counting, count, scratch.rows, scratch.blank)
        for i in range(count):
            if _store_row(job, scratch.rows + i * rows.pitch, job.out + (start + i) * rows.d * job.size):
                job.lossy[0] = 1
