"""k-means++ through the filter, which finds the few rows that a candidate might win."""

import numpy as np
from numba import float32, float64, int64, uint16

from .codes import BLANK, FLOOR, Code, Codes
from .encoding import open_tile
from .jit import call_address, inline, routine, task
from .keys import least_keys, row_keys
from .limits import find_row_keys, floor, panel_floors
from .lots import TRIALS, Lots, weigh
from .panels import GROW, Panels
from .processor import LANES
from .rows import Rows, length, open_batch, read_batch, row_gap
from .scratch import DOTS, GAPS, REREAD, STEP, Scratch, enlist
from .structs import F32, F64, U16, Struct, aligned
from .sweeper import Sweeper
from .vectors import (
    absolute,
    bits,
    iota,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    prefetch,
    prefetch_span,
    select,
    splat,
    store,
    view,
)

_LONG_FROM = 64  # words in a code
_FEW_COLUMNS = 48  # up to here, it is cheaper to measure a row against all candidates at once


class Sifter(Struct):
    codes: Codes
    lots: Lots
    panels: Panels
    columns: F64  # the candidates, (d, TRIALS)
    center: F64  # the one being added
    chosen: int  # its bit in the marks, or zero to try every row
    first: bool
    # By row.
    gaps: F64
    reach: F32  # at least the root of the gap, in the codes' units
    marks: U16  # the candidates that may be nearer
    tile_gains: F64

    def __init__(self, sweeper: Sweeper, gaps: np.ndarray, *, first: bool) -> None:
        """Unless `first`, `gaps` are those to the centres so far."""
        codes = sweeper.codes
        rows, padded = codes.rows, codes.tiles * codes.tile
        super().__init__(codes=codes, lots=Lots(rows, codes.tile, gaps), gaps=gaps, first=first, panels=None)
        self._sweeper, self._team = sweeper, sweeper.team
        self.reach, self.marks = aligned(padded, np.float32), aligned(padded, np.uint16)
        self.tile_gains = np.zeros((codes.tiles, TRIALS))
        self.columns = aligned(_FEW_COLUMNS * TRIALS, np.float64).reshape(-1, TRIALS)
        self.center = aligned(rows.pitch, np.float64)
        self._added = 0
        sweeper.stay()
        sweeper.run(_start_tile, self, codes.tiles, 10 * rows.n)

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        codes, count = self.codes, len(candidates)
        self._sweeper.reconsider(count)
        if self.panels is None or self.panels.k != count or self.panels.kind != codes.kind:
            self.panels = Panels(codes, Rows(candidates, codes.block.metric.name), 1)
            seats = LANES // 2 if count <= LANES // 2 else LANES
            find = least_keys(codes.kind, second=False, seats=seats, long=codes.width >= _LONG_FROM)
            self.panels.least_keys = find.address
            self.panels.row_keys = row_keys(codes.kind).address
        self.panels.pack(self._team, candidates)
        if codes.rows.d <= _FEW_COLUMNS:
            self.columns[: codes.rows.d, :count] = self.panels.exact.reshape(count, -1)[:, : codes.rows.d].T
        self._sweeper.run(_try_tiles, self, codes.share_out(count), 2 * self._sweeper.dense_cycles(count))
        return np.einsum("ij->j", self.tile_gains)[:count]

    def add(self, candidates: np.ndarray, index: int, tried: bool) -> None:
        rows, self._added = self.codes.rows, self._added + 1
        self.chosen = 1 << index if tried else 0
        self.center[: rows.d] = self.codes.block.see(candidates[index : index + 1])[0]
        share = 2 / self._added if self.chosen else 1
        self._team.run(_add_to_tile, self, self.codes.tiles, rows.n * (0.5 + share * (rows.d + 20)))
        self.first = False


@inline
def _reach_of(job: Sifter, gap: float) -> float:
    return length(job.codes.rows, gap) * job.codes.gain * GROW + FLOOR if gap else 0.0


@task
def _start_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    start, count, code = open_tile(job.codes, scratch, index)
    for r in range(0, count if job.first else 0, STEP):
        counts = (load(code.error + r, STEP) != BLANK) & (iota(STEP) < count - r)
        store(job.gaps + (start + r), select(counts, splat(1, float64, STEP), 0))
    for row in range(start, start if job.first else start + count):
        job.reach[row] = _reach_of(job, job.gaps[row])
    weigh(job.lots, index)


@inline
def _look_ahead(job: Sifter, code: Code, start: int, r: int) -> None:
    """Send for the share of the next tile that matches the rows from `r`."""
    size = job.codes.tile
    prefetch(job.reach + (start + size + r))
    prefetch_span(code.scale + 3 * (size + STEP + r), 12 * STEP)


@inline
def _within_reach(job: Sifter, scratch: Scratch, start: int, count: int, code: Code) -> int:
    """List the rows that some candidate might win."""
    panels, width, listed = job.panels, job.codes.width, 0
    rows = (code.words, code.scale, code.norm, scratch.home, scratch.counting, count)
    call_address(panels.least_keys, (panels, 0, *rows, scratch.best))
    scratch.counts[DOTS] += count * (2 * width + 8)
    for r in range(0, count, STEP):
        keys, reach = view(load(scratch.best + r, STEP), float32), load(job.reach + (start + r), STEP)
        norm, error = load(code.norm + r, STEP), load(code.error + r, STEP)
        floors = floor(panels, keys, norm, error, panels.group_error[0], panels.group_ratio[0])
        _look_ahead(job, code, start, r)
        listed = enlist(scratch, scratch.picks, listed, r, (floors <= reach) & (reach > 0))
    return listed


@task
def _try_tiles(job: Sifter, scratch: Scratch, run: int) -> None:
    for index in range(run * job.codes.run, min((run + 1) * job.codes.run, job.codes.tiles)):
        _try_tile(job, scratch, index)


@inline
def _try_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    rows, gains = job.codes.rows, job.tile_gains + index * TRIALS
    start, count, code = open_tile(job.codes, scratch, index)
    listed = _within_reach(job, scratch, start, count, code)
    for i in range(listed):
        prefetch(job.gaps + (start + scratch.picks[i]))
    store(gains, splat(0, float64, TRIALS))
    for r in range(0, count, STEP):
        store(job.marks + (start + r), splat(0, uint16, STEP))
    for first in range(0, listed, rows.batch):
        picks = scratch.picks + first
        if rows.d <= _FEW_COLUMNS:
            batch = read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            _try_together(job, scratch, start, picks, batch, gains)
        else:
            batch = open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            _try_each(job, scratch, start, picks, batch, gains, code)


@routine
def _try_together(job: Sifter, scratch: Scratch, start: int, picks: U16, batch: int, gains: F64) -> None:
    rows = job.codes.rows
    for j in range(0, job.panels.k, 8):
        gain = load(gains + j, 8)
        for i in range(batch):
            row, at, gaps = scratch.rows + i * rows.pitch, start + picks[i], splat(0, float64, 8)
            for f in range(rows.d):
                step = load(job.columns + (f * TRIALS + j), 8) - row[f]
                gaps = gaps + absolute(step) if rows.manhattan else multiply_add(step, step, gaps)
            gain += maximum(job.gaps[at] - gaps, 0) * (rows.weights[at] if rows.weighted else 1.0)
            # These sums are in another order than the exact ones, so a close call earns a mark too.
            job.marks[at] |= bits(gaps <= job.gaps[at] * (1 + 1e-12)) << j
        store(gains + j, gain)
    for i in range(batch):
        scratch.counts[REREAD] += job.marks[start + picks[i]] == 0  # as in `_try_each`


@routine
def _try_each(
    job: Sifter, scratch: Scratch, start: int, picks: U16, batch: int, gains: F64, code: Code
) -> None:
    rows, panels, keys = job.codes.rows, job.panels, view(scratch.keys, float32)
    for i in range(batch):
        at, row, todo = start + picks[i], scratch.rows + i * rows.pitch, 0
        find_row_keys(panels, 0, panels.k, code, int64(picks[i]), keys)
        for slot in range(0, panels.k, LANES):
            todo |= (
                bits(panel_floors(panels, slot, keys + slot, code, int64(picks[i])) <= job.reach[at]) << slot
            )
        todo &= (1 << panels.k) - 1
        while todo:
            j, todo = lowest_bit(todo), todo & (todo - 1)
            saved = job.gaps[at] - row_gap(rows, at, row, panels.exact + j * rows.pitch)
            if saved > 0:
                gains[j] += saved * (rows.weights[at] if rows.weighted else 1.0)
                job.marks[at] |= 1 << j
        if not job.marks[at]:  # a finer filter would have spared this row
            scratch.counts[REREAD] += 1
            scratch.counts[GAPS] += 1


@task
def _add_to_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    rows, start, listed = job.codes.rows, index * job.codes.tile, 0
    count = min(job.codes.tile, rows.n - start)
    for r in range(0, count, STEP):
        if job.chosen:
            listed = enlist(
                scratch, scratch.picks, listed, r, load(job.marks + (start + r), STEP) & job.chosen != 0
            )
        else:
            listed = enlist(scratch, scratch.picks, listed, r, load(job.gaps + (start + r), STEP) > 0)
    for first in range(0, listed, rows.batch):
        batch = open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
        for i in range(batch):
            at = start + scratch.picks[first + i]
            new = row_gap(rows, at, scratch.rows + i * rows.pitch, job.center)
            job.gaps[at] = new = new if job.first else min(new, job.gaps[at])
            job.reach[at] = _reach_of(job, new)
    if listed:
        weigh(job.lots, index)
