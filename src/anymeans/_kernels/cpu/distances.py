"""Every row's distance to every centre, by direct float64 differences."""

import numpy as np
from numba import float32, float64

from .jit import inline, task
from .rows import Rows, read_rows
from .scratch import Scratch, wide_batch
from .strips import GAPS_AT_ONCE, MEETING, STRIP, strip_gaps
from .structs import F64, U8, Struct, aligned
from .sweeper import Sweeper
from .vectors import Vec, convert, load, local, splat, sqrt, store_first, view


class _Job(Struct):
    rows: Rows
    batch: int  # rows that are read at a time
    span: int  # and that make a task
    k: int
    centers: F64
    out: U8
    narrow: bool  # `out` is float32


def all_distances(sweeper: Sweeper, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    rows, k = sweeper.rows, len(centers)
    strips = aligned(-(-k // STRIP) * STRIP * rows.d, np.float64).reshape(-1, rows.d, STRIP)
    strips[np.arange(k) // STRIP, :, np.arange(k) % STRIP] = centers
    out = np.empty((rows.n, k), dtype)
    job = _Job(rows=rows, k=k, centers=strips, out=out, narrow=dtype == np.float32)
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


@task
def _all_distances(job: _Job, scratch: Scratch, index: int) -> None:
    rows, found = job.rows, local(float64, GAPS_AT_ONCE)
    for start in range(index * job.span, min((index + 1) * job.span, rows.n), job.batch):
        count = min(job.batch, rows.n - start)
        read_rows(rows, start, scratch.counting, count, scratch.wide, scratch.blank)
        for j in range(0, job.k, STRIP):
            strip = job.centers + j * rows.d
            for first in range(0, count, MEETING):
                some = scratch.wide + first * rows.pitch
                for i in range(
                    strip_gaps(strip, some, rows.pitch, count - first, rows.d, rows.manhattan, found)
                ):
                    _write(
                        job, load(found + i * STRIP, STRIP), scratch.blank[first + i], start + first + i, j
                    )
