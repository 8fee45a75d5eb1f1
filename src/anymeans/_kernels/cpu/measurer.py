"""k-means++ by measuring every row against every candidate, one row a lane.

A round takes one pass. It finds each tile's mass as every candidate would leave it, so the chosen one
need not lower the gaps until the next pass, or until a draw falls in the tile.
"""

import numpy as np
from numba import float64

from .columns import DEPTH, column_reader
from .jit import Entry, call_address, inline, routine, task
from .lots import TRIALS, Lots, weigh
from .rows import Rows, row_at
from .scratch import STEP, Scratch
from .structs import F64, U8, Struct
from .sweeper import Sweeper
from .vectors import (
    Vec,
    absolute,
    bits,
    count_bits,
    iota,
    load,
    load_first,
    local,
    minimum,
    multiply_add,
    overlaid,
    prefetch,
    select,
    splat,
    store,
    total,
)

WIDEST = 48  # columns; with more, they outgrow the first-level cache, and the filter soon pays anyway
_EIGHTH = DEPTH // 8
_COLUMNS, _MASSES = WIDEST * DEPTH, (TRIALS + 1) * _EIGHTH
_TILE, _TASK_VALUES = 512, 2**15
_AHEAD = 4096  # bytes
_TAME = 1e30  # with a larger gap, the rows are checked


class Measurer(Struct):
    lots: Lots
    reader: int
    points: F64  # the last centre, and then the candidates
    trials: int
    first: bool  # the gaps are to no centre yet
    run: int  # tiles a task
    masses: F64  # (points, tiles)
    alarm: U8

    def __init__(self, sweeper: Sweeper, gaps: np.ndarray) -> None:
        block = sweeper.codes.block
        rows = Rows(block.X, block.metric.name, sweeper.rows.weights)
        lots = Lots(rows, _TILE, gaps)
        super().__init__(lots=lots, reader=column_reader(block.X.dtype).address, first=True)
        lots.refresh_job = self.address
        self._sweeper, self.run = sweeper, max(1, _TASK_VALUES // (lots.tile * (rows.d + 4)))
        self.points, self.masses = np.zeros((TRIALS + 1, rows.d)), np.zeros((TRIALS + 1, lots.tiles))
        self.alarm, self._tasks = np.zeros(1, np.uint8), -(-lots.tiles // self.run)
        sweeper.team.run(_start_tiles, self, self._tasks, 2 * rows.n)

    def gaps_of(self, rows: np.ndarray) -> np.ndarray:
        block, gaps = self._sweeper.codes.block, self.lots.gaps[rows]
        if not self.lots.refresh:
            return gaps
        return np.minimum(gaps, block.metric.gap(block.raw(rows), self.points[0]))

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        count = len(candidates)
        self.points[1 : count + 1] = candidates
        self._measure(count)
        return np.add.reduce(self.masses[0] - self.masses[1 : count + 1], axis=1)

    def add(self, candidates: np.ndarray, index: int, tried: bool) -> None:
        if tried:
            self.points[0], self.lots.masses[:] = candidates[index], self.masses[index + 1]
            self.lots.refresh = _refresh.address
            return
        self.catch_up()
        self.points[0] = candidates[index]
        self._measure(0)
        self.lots.masses[:] = self.masses[0]
        if self.first and self.alarm[0]:
            self._sweeper.codes.check()
        self.first = False

    def catch_up(self) -> None:
        """Leave no gap out of date."""
        if self.lots.refresh:
            self._measure(0)

    def _measure(self, trials: int) -> None:
        rows, self.trials, self.lots.refresh = self.lots.rows, trials, 0
        self._sweeper.stream(_measure_tiles, self, self._tasks, rows.n * row_cycles(rows, trials))


def row_cycles(rows: Rows, trials: int) -> float:
    return max((rows.d + 2) * (trials + 4.5) * 6 / DEPTH, rows.row_bytes / 6)


@task
def _start_tiles(job: Measurer, _: Scratch, run: int) -> None:
    lots = job.lots
    for index in range(run * job.run, min((run + 1) * job.run, lots.tiles)):
        for r in range(index * lots.tile, (index + 1) * lots.tile, STEP):
            store(lots.gaps + r, select(iota(STEP) < min(STEP, lots.rows.n - r), splat(1, float64, STEP), 0))
        weigh(lots, index)


@task
def _measure_tiles(job: Measurer, _: Scratch, run: int) -> None:
    for index in range(run * job.run, min((run + 1) * job.run, job.lots.tiles)):
        _measure_tile(job, index, job.trials)


@Entry
def _refresh(job: Measurer, index: int) -> None:
    _measure_tile(job, index, 0)


@inline
def _gaps_to(rows: Rows, columns: F64, point: F64) -> Vec:
    step = load(columns, DEPTH) - point[0]
    if rows.manhattan:
        gaps = absolute(step)
        for f in range(1, rows.d):
            gaps += absolute(load(columns + f * DEPTH, DEPTH) - point[f])
        return gaps
    gaps = step * step
    for f in range(1, rows.d):
        step = load(columns + f * DEPTH, DEPTH) - point[f]
        gaps = multiply_add(step, step, gaps)
    return gaps


@routine
def _measure_tile(job: Measurer, index: int, trials: int) -> None:
    lots, rows = job.lots, job.lots.rows
    columns, pulls, masses = local(float64, _COLUMNS), local(float64, DEPTH), local(float64, _MASSES)
    for j in range(trials + 1):
        store(masses + j * _EIGHTH, splat(0, float64, _EIGHTH))
    # The next rows are sent for a few lines at a time, between the sums.
    lines = DEPTH * rows.row_bytes // (64 * (trials + 1)) + 1 if rows.row_bytes > 32 else 0
    for start in range(index * lots.tile, min((index + 1) * lots.tile, rows.n), DEPTH):
        call_address(job.reader, (rows, start, columns))
        coming, now = row_at(rows, start + DEPTH) + _AHEAD, load(lots.gaps + start, DEPTH)
        if rows.weighted:
            store(pulls, load_first(rows.weights + start, DEPTH, min(DEPTH, rows.n - start)))
        for j in range(trials + 1):
            for line in range(j * lines, (j + 1) * lines):
                prefetch(coming + 64 * line)
            gaps = _gaps_to(rows, columns, job.points + j * rows.d)
            if j:
                gaps = minimum(gaps, now)
            else:
                if job.first and count_bits(bits(gaps < _TAME)) < DEPTH:
                    job.alarm[0] = 1
                now = gaps = gaps * now if job.first else minimum(gaps, now)
                store(lots.gaps + start, now)
            if rows.weighted:
                gaps *= load(pulls, DEPTH)
            store(masses + j * _EIGHTH, load(masses + j * _EIGHTH, _EIGHTH) + overlaid(gaps, 8))
    for j in range(trials + 1):
        job.masses[j * lots.tiles + index] = total(load(masses + j * _EIGHTH, _EIGHTH))
