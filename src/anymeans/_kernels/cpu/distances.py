"""Every row's distance to every centre, in float64.

Wide rows go by dot products, which take half the arithmetic of differences, unless too many digits cancel.
"""

import numpy as np
from numba import float32, float64

from .jit import inline, task
from .rows import Rows, dot, read_rows
from .scratch import Scratch, wide_batch
from .strips import GAPS_AT_ONCE, MEETING, STRIP, strip_dots, strip_gaps
from .structs import F64, U8, Struct, aligned
from .sweeper import Sweeper
from .vectors import (
    Vec,
    convert,
    least,
    load,
    local,
    repeat,
    select,
    splat,
    sqrt,
    store,
    store_first,
    tile,
    view,
)

_WIDE_FROM = 48  # columns
_CANCELLED = 2.0**-21  # of a row's squared norm, for each term in a sum: a gap above this keeps ten digits
_PATIENCE = 16  # a task's credit for trying products, to which each success adds one
_MISS = 4  # what a failure takes from it


class _Job(Struct):
    rows: Rows
    batch: int  # rows that are read at a time
    span: int  # and that make a task
    k: int
    centers: F64
    by_products: bool
    squares: F64  # of the centres, padded with infinity
    out: U8
    narrow: bool  # `out` is float32


def all_distances(sweeper: Sweeper, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    rows, k = sweeper.rows, len(centers)
    strips = aligned(-(-k // STRIP) * STRIP * rows.d, np.float64).reshape(-1, rows.d, STRIP)
    strips[np.arange(k) // STRIP, :, np.arange(k) % STRIP] = centers
    out = np.empty((rows.n, k), dtype)
    job = _Job(rows=rows, k=k, centers=strips, out=out, narrow=dtype == np.float32)
    job.by_products = rows.d >= _WIDE_FROM and k > 2 * STRIP and not rows.manhattan
    if job.by_products:
        job.squares = np.concatenate([np.einsum("ij,ij->i", centers, centers), np.full(STRIP, np.inf)])
    job.batch = wide_batch(rows)
    job.span = job.batch * max(1, min(16, 2**22 // (job.batch * k * rows.d)))
    sweeper.stream(_all_distances, job, -(-rows.n // job.span), rows.n * k * (rows.d / 8 + 2))
    return out


@inline
def _write(job: _Job, gaps: Vec, blank: bool, row: int, j: int) -> None:
    if job.rows.unit:
        gaps = splat(1, float64, STRIP) if blank else gaps * 0.5
    elif not job.rows.manhattan:
        gaps = sqrt(gaps)
    out, at, count = job.out, row * job.k + j, min(STRIP, job.k - j)
    if job.narrow:
        store_first(view(out, float32) + at, convert(gaps, float32), count)
    else:
        store_first(view(out, float64) + at, gaps, count)


@inline
def _by_products(job: _Job, j: int, some: F64, squares: F64, count: int, found: F64) -> bool:
    """Write what `strip_gaps` would, and say whether that can be trusted."""
    dots = strip_dots(job.centers + j * job.rows.d, some, job.rows.pitch, count, job.rows.d)
    own = repeat(load(squares, MEETING), STRIP)
    gaps = own + tile(load(job.squares + j, STRIP), MEETING) - dots * 2
    store(found, gaps)
    # A centre that is close enough to cancel has much the same norm as the row.
    trusted = gaps > own * (_CANCELLED * (job.rows.d + 16))
    return bool(least(select(trusted, splat(1, float64, GAPS_AT_ONCE), 0)) > 0)


@task
def _all_distances(job: _Job, scratch: Scratch, index: int) -> None:
    rows, found, squares = job.rows, local(float64, GAPS_AT_ONCE), view(scratch.keys, float64)
    credit = _PATIENCE * job.by_products
    for start in range(index * job.span, min((index + 1) * job.span, rows.n), job.batch):
        count = min(job.batch, rows.n - start)
        read_rows(rows, start, scratch.counting, count, scratch.wide, scratch.blank)
        for i in range((count + MEETING - 1) & -MEETING if credit > 0 else 0):
            row = scratch.wide + min(i, count - 1) * rows.pitch
            squares[i] = dot(rows, row, row)
        for j in range(0, job.k, STRIP):
            for first in range(0, count, MEETING):
                some, left = scratch.wide + first * rows.pitch, count - first
                if credit > 0 and _by_products(job, j, some, squares + first, left, found):
                    credit += 1
                else:
                    credit -= _MISS
                    strip_gaps(
                        job.centers + j * rows.d, some, rows.pitch, left, rows.d, rows.manhattan, found
                    )
                for i in range(first, min(first + MEETING, count)):
                    _write(job, load(found + (i - first) * STRIP, STRIP), scratch.blank[i], start + i, j)
