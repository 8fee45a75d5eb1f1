"""Each row's cost to its own centre by direct float64 differences, kept or added up."""

import math

import numpy as np
from numba import float64

from ..portable.sums import weighted_total
from .jit import Entry, inline, routine, task
from .rows import Rows, read_batch, row_gap, two_sum
from .scratch import Scratch
from .structs import F64, I32, Struct, aligned
from .sweeper import Sweeper
from .tracker import Tracker
from .vectors import lane, load, load_first, splat, store_first, total, view

_SLIP = 2.0**-88  # of a tile's sum: more than its pair of floats can lose


class _Job(Struct):
    rows: Rows
    tile: int
    centers: F64
    labels: I32
    measured: bool  # the search has left the tile's costs in `scratch.floats`
    out: F64


def _job(sweeper: Sweeper, centers: np.ndarray, labels: np.ndarray, size: int) -> _Job:
    codes, rows = sweeper.codes, sweeper.rows
    seen = aligned(len(centers) * rows.pitch, np.float64, zeroed=False).reshape(-1, rows.pitch)
    seen[:, : rows.d] = codes.block.see(centers)
    return _Job(rows=rows, tile=codes.tile, centers=seen, labels=labels, out=np.empty(size))


def own_costs(sweeper: Sweeper, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    job = _job(sweeper, centers, labels, len(labels))
    sweeper.stream(_keep_costs, job, sweeper.codes.tiles, job.rows.n * (job.rows.d + 15))
    return job.out


def packed_costs(sweeper: Sweeper, tracker: Tracker) -> np.ndarray:
    """`own_costs` for the tracker's last search, whose centres are at hand."""
    rows, codes, centers = sweeper.rows, sweeper.codes, tracker.search.panels.exact
    job = _Job(rows=rows, tile=codes.tile, centers=centers, labels=tracker.labels, out=np.empty(rows.n))
    sweeper.stream(_keep_costs, job, codes.tiles, rows.n * (rows.d + 15))
    return job.out


def _search_then(
    sequel: Entry, sweeper: Sweeper, centers: np.ndarray, size: int
) -> tuple[Tracker, np.ndarray]:
    tracker = Tracker(sweeper, tracked=False)
    job = _job(sweeper, centers, tracker.labels, size)
    job.measured = tracker.is_direct(centers)
    tracker.search.sequel, tracker.search.sequel_job = sequel.address, job.address
    tracker.follow(centers)
    return tracker, job.out


def nearest_costs(sweeper: Sweeper, centers: np.ndarray) -> tuple[Tracker, np.ndarray]:
    """Labels and each row's cost, in one pass."""
    return _search_then(_keep_costs, sweeper, centers, sweeper.rows.n)


def total_cost(sweeper: Sweeper, centers: np.ndarray) -> float:
    """The weighted cost to the nearest centres, in one pass, and rounded once."""
    parts = _search_then(_add_costs, sweeper, centers, 2 * sweeper.codes.tiles)[1].tolist()
    slip = sum(parts) * _SLIP
    if (cost := math.fsum([*parts, slip])) == math.fsum([*parts, -slip]):
        return cost
    block = sweeper.codes.block  # what the pairs lost could decide the rounding
    return weighted_total(block, nearest_costs(sweeper, centers)[1])


@routine
def _find_costs(job: _Job, scratch: Scratch, start: int, count: int, out: F64) -> None:
    rows, labels, pitch = job.rows, job.labels + start, job.rows.pitch
    for first in range(0, count, rows.batch):
        if not rows.plain:
            read_batch(rows, start, scratch.counting, first, count, scratch.rows, scratch.blank)
        for r in range(first, min(first + rows.batch, count)):
            i = r - first
            out[r] = row_gap(rows, start + r, scratch.rows + i * pitch, job.centers + labels[r] * pitch)
            if rows.unit:
                out[r] = 1.0 if scratch.blank[i] else out[r] * 0.5


@inline
def _span(job: _Job, index: int) -> tuple[int, int]:
    return index * job.tile, min(job.tile, job.rows.n - index * job.tile)


@task
def _keep_costs(job: _Job, scratch: Scratch, index: int) -> None:
    start, count = _span(job, index)
    if job.measured:
        for r in range(0, count, 8):
            store_first(job.out + (start + r), load(view(scratch.floats, float64) + r, 8), count - r)
    else:
        _find_costs(job, scratch, start, count, job.out + start)


@task
def _add_costs(job: _Job, scratch: Scratch, index: int) -> None:
    """Write the tile's sum, and what that lost to rounding."""
    rows, costs = job.rows, view(scratch.floats, float64)
    start, count = _span(job, index)
    if not job.measured:
        _find_costs(job, scratch, start, count, costs)
    sums = lost = splat(0, float64, 8)
    for r in range(0, count, 8):
        values = load_first(costs + r, 8, count - r)
        if rows.weighted:
            values *= load_first(rows.weights + (start + r), 8, count - r)
        sums, error = two_sum(sums, values)
        lost += error
    high, low = 0.0, total(lost)
    for i in range(8):
        high, slip = two_sum(high, lane(sums, i))
        low += slip
    job.out[2 * index], job.out[2 * index + 1] = high, low
