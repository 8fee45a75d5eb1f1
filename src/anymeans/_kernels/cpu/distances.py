"""Distances by direct float64 differences: to one centre a row, or to all of them."""

import numpy as np
from numba import float32, float64

from .jit import inline, task
from .rows import Rows, gap, read_batch
from .scratch import Scratch
from .strips import STRIP, strip_gaps
from .structs import F64, I32, Struct, address_of, aligned
from .sweeper import Sweeper
from .vectors import Vec, at_address, convert, splat, sqrt, store_first, view


class _Job(Struct):
    rows: Rows
    tile: int
    k: int
    centers: F64
    labels: I32
    out: int
    narrow: bool  # `out` is float32


def own_costs(sweeper: Sweeper, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`centers` are as the metric sees them, `rows.pitch` apart."""
    rows, out = sweeper.rows, np.empty(sweeper.rows.n)
    job = _Job(rows=rows, tile=sweeper.codes.tile, centers=centers, labels=labels, out=address_of(out))
    sweeper.stream(_own_costs, job, sweeper.codes.tiles, rows.n * (rows.d + 15))
    return out


def all_distances(sweeper: Sweeper, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    rows, k = sweeper.rows, len(centers)
    strips = aligned(-(-k // STRIP) * STRIP * rows.d, np.float64).reshape(-1, rows.d, STRIP)
    strips[np.arange(k) // STRIP, :, np.arange(k) % STRIP] = centers
    out = np.empty((rows.n, k), dtype)
    job = _Job(
        rows=rows,
        tile=sweeper.codes.tile,
        k=k,
        centers=strips,
        out=address_of(out),
        narrow=dtype == np.float32,
    )
    sweeper.stream(_all_distances, job, sweeper.codes.tiles, rows.n * k * (rows.d / 8 + 2))
    return out


@task
def _own_costs(job: _Job, scratch: Scratch, index: int) -> None:
    rows, start = job.rows, index * job.tile
    count = min(job.tile, rows.n - start)
    for first in range(0, count, rows.batch):
        for i in range(read_batch(rows, start, scratch.counting, first, count, scratch.rows, scratch.blank)):
            row = start + first + i
            cost = gap(rows, scratch.rows + i * rows.pitch, job.centers + job.labels[row] * rows.pitch)
            if rows.unit:
                cost = 1.0 if scratch.blank[i] else cost * 0.5
            view(at_address(job.out), float64)[row] = cost


@inline
def _write(job: _Job, gaps: Vec, blank: bool, row: int, j: int) -> None:
    if job.rows.unit:
        gaps = splat(1, float64, STRIP) if blank else gaps * 0.5
    elif not job.rows.manhattan:
        gaps = sqrt(gaps)
    out, at, count = at_address(job.out), row * job.k + j, min(STRIP, job.k - j)
    if job.narrow:
        store_first(view(out, float32) + at, convert(gaps, float32), count)
    else:
        store_first(view(out, float64) + at, gaps, count)


@task
def _all_distances(job: _Job, scratch: Scratch, index: int) -> None:
    rows, start = job.rows, index * job.tile
    count = min(job.tile, rows.n - start)
    for first in range(0, count, rows.batch):
        batch = read_batch(rows, start, scratch.counting, first, count, scratch.rows, scratch.blank)
        for j in range(0, job.k, STRIP):
            for i in range(0, batch, 2):
                other = min(i + 1, batch - 1)
                pair = scratch.rows + i * rows.pitch, scratch.rows + other * rows.pitch
                one, two = strip_gaps(job.centers + j * rows.d, pair[0], pair[1], rows.d, rows.manhattan)
                _write(job, one, scratch.blank[i], start + first + i, j)
                _write(job, two, scratch.blank[other], start + first + other, j)
