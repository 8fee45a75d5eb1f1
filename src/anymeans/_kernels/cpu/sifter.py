"""k-means++ through the filter, which finds the few rows that a candidate might win."""

import numpy as np
from numba import float32, float64, int64, uint16

from .codes import BLANK, FAR, FLOOR, Code, Codes
from .encoding import open_tile
from .jit import call_address, inline, routine, task
from .keys import least_keys, row_keys
from .limits import ceiling, find_row_keys, floor, panel_floors
from .lots import TRIALS, Lots, weigh
from .panels import GROW, Panels
from .processor import LANES
from .rows import Rows, length, open_batch, read_batch, row_gap
from .scratch import DOTS, GAPS, REREAD, STEP, Scratch, enlist
from .structs import F32, F64, U16, Struct, aligned
from .sweeper import Sweeper
from .vectors import (
    Vec,
    absolute,
    bits,
    convert,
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

_CLOSE = 1e-6  # of a gain: far more than its rounding, or what counts as a tie
_LONG_FROM = 64  # words in a code
_FEW_COLUMNS = 28  # up to here, it is cheaper to measure a row against all candidates at once


class Sifter(Struct):
    codes: Codes
    lots: Lots
    panels: Panels
    columns: F64  # the candidates, (d, TRIALS)
    center: F64  # the one being added
    chosen: int  # its bit in the marks, or zero to try every row
    contenders: int  # the bits of the candidates that were measured exactly
    added: int  # centres so far
    unit: float  # of the codes
    # By row.
    gaps: F64
    reach: F32  # at least the root of the gap, in the codes' units
    marks: U16  # the candidates that may be nearer
    found: F64  # the gap to one of the contenders that are nearer
    tile_gains: F64  # by tile: each candidate's, or the least and then the most that it could be

    def __init__(self, sweeper: Sweeper, gaps: np.ndarray, added: int) -> None:
        """`gaps` are to the centres `added` so far, if there are any."""
        codes = sweeper.codes
        rows, padded = codes.rows, codes.tiles * codes.tile
        super().__init__(codes=codes, gaps=gaps, added=added, panels=None, unit=1 / codes.gain)
        self.lots = Lots(rows, codes.tile, gaps)
        self._sweeper, self._team = sweeper, sweeper.team
        self.reach, self.marks = aligned(padded, np.float32), aligned(padded, np.uint16)
        self.tile_gains = np.zeros((codes.tiles, 2, TRIALS))
        self.found = np.empty(padded if rows.d > _FEW_COLUMNS else 0)
        self.columns = aligned(_FEW_COLUMNS * TRIALS, np.float64).reshape(-1, TRIALS)
        self.center = aligned(rows.pitch, np.float64)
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
        least, most = np.einsum("ijk->jk", self.tile_gains)[:, :count]
        return least if codes.rows.d <= _FEW_COLUMNS else self._narrow_down(least, most)

    def _narrow_down(self, least: np.ndarray, most: np.ndarray) -> np.ndarray:
        """Read rows again only for the candidates that may be the best. A part of X cannot tell which."""
        codes = self.codes
        open_ = most >= least.max() * (1 - _CLOSE) * (codes.block.fraction == 1)
        self.contenders = sum(1 << j for j in np.flatnonzero(open_).tolist())
        cycles = codes.rows.n * (0.5 + 3 / self.added * (codes.rows.d + 20))
        self._sweeper.run(_try_contenders, self, codes.tiles, cycles)
        return np.where(open_, np.einsum("ij->j", self.tile_gains[:, 0, : len(least)]), least)

    def add(self, candidates: np.ndarray, index: int, tried: bool) -> None:
        rows = self.codes.rows
        self.chosen = 1 << index if tried else 0
        self.center[: rows.d] = self.codes.block.see(candidates[index : index + 1])[0]
        share = 2 / (self.added + 1) if self.chosen else 1
        self._team.run(_add_to_tile, self, self.codes.tiles, rows.n * (0.5 + share * (rows.d + 20)))
        self.added += 1


@inline
def _reach_of(job: Sifter, gap: float) -> float:
    return length(job.codes.rows, gap) * job.codes.gain * GROW + FLOOR if gap else 0.0


@task
def _start_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    start, count, code = open_tile(job.codes, scratch, index)
    for r in range(0, 0 if job.added else count, STEP):
        counts = (load(code.error + r, STEP) != BLANK) & (iota(STEP) < count - r)
        store(job.gaps + (start + r), select(counts, splat(1, float64, STEP), 0))
    for row in range(start, start + count if job.added else start):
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
    rows, gains = job.codes.rows, job.tile_gains + index * 2 * TRIALS
    start, count, code = open_tile(job.codes, scratch, index)
    listed = _within_reach(job, scratch, start, count, code)
    for i in range(listed):
        prefetch(job.gaps + (start + scratch.picks[i]))
    store(gains, splat(0, float64, TRIALS)), store(gains + TRIALS, splat(0, float64, TRIALS))
    for r in range(0, count, STEP):
        store(job.marks + (start + r), splat(0, uint16, STEP))
    if rows.d > _FEW_COLUMNS:
        _bound_gains(job, scratch, start, listed, gains, code)
        return
    for first in range(0, listed, rows.batch):
        batch = read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
        _try_together(job, scratch, start, scratch.picks + first, batch, gains)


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
        scratch.counts[REREAD] += job.marks[start + picks[i]] == 0  # as in `_try_contenders`


@routine
def _bound_gains(job: Sifter, scratch: Scratch, start: int, listed: int, gains: F64, code: Code) -> None:
    """Mark the candidates that may win each listed row, and add up the least and the most they could gain."""
    rows, panels, keys = job.codes.rows, job.panels, view(scratch.keys, float32)
    for i in range(listed):
        r = int64(scratch.picks[i])
        at, norm, error = start + r, splat(code.norm[r], float32, LANES), splat(code.error[r], float32, LANES)
        weight = rows.weights[at] if rows.weighted else 1.0
        find_row_keys(panels, 0, panels.k, code, r, keys)
        for slot in range(0, panels.k, LANES):
            low, errors = panel_floors(panels, slot, keys + slot, code, r), load(panels.error + slot, LANES)
            high = ceiling(panels, load(keys + slot, LANES), norm, error, errors, panels.group_ratio[0])
            high = select(high < FAR / 2, high, np.inf)  # a remote point may be further than its error
            job.marks[at] |= bits((low <= job.reach[at]) & (iota(LANES) < panels.k - slot)) << slot
            least, most = gains + slot, gains + (TRIALS + slot)
            store(least, load(least, LANES) + _saved(job, at, high) * weight)
            store(most, load(most, LANES) + _saved(job, at, low) * weight)


@inline
def _saved(job: Sifter, row: int, distances: Vec) -> Vec:
    lengths = convert(maximum(distances, 0), float64) * job.unit
    return maximum(job.gaps[row] - (lengths if job.codes.rows.manhattan else lengths * lengths), 0)


@inline
def _list_marked(job: Sifter, scratch: Scratch, start: int, wanted: int) -> int:
    listed = 0
    for r in range(0, min(job.codes.tile, job.codes.rows.n - start), STEP):
        listed = enlist(scratch, scratch.picks, listed, r, load(job.marks + (start + r), STEP) & wanted != 0)
    return listed


@task
def _try_contenders(job: Sifter, scratch: Scratch, index: int) -> None:
    rows, start, gains = job.codes.rows, index * job.codes.tile, job.tile_gains + index * 2 * TRIALS
    listed = _list_marked(job, scratch, start, job.contenders)
    store(gains, splat(0, float64, TRIALS))
    for first in range(0, listed, rows.batch):
        for i in range(open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)):
            at = start + scratch.picks[first + i]
            todo = job.marks[at] & job.contenders
            while todo:
                j, todo = lowest_bit(todo), todo & (todo - 1)
                found = row_gap(rows, at, scratch.rows + i * rows.pitch, job.panels.exact + j * rows.pitch)
                if found < job.gaps[at]:
                    gains[j] += (job.gaps[at] - found) * (rows.weights[at] if rows.weighted else 1.0)
                    job.found[at] = found
                else:
                    job.marks[at] ^= 1 << j
            if not job.marks[at] & job.contenders:  # a finer filter would have spared this row
                scratch.counts[REREAD] += 1
                scratch.counts[GAPS] += 1


@inline
def _lower(job: Sifter, row: int, gap: float) -> None:
    job.gaps[row], job.reach[row] = gap, _reach_of(job, gap)


@task
def _add_to_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    rows, start, listed = job.codes.rows, index * job.codes.tile, 0
    marked = _list_marked(job, scratch, start, job.chosen)
    for i in range(marked):
        at = start + scratch.picks[i]
        if job.marks[at] & job.contenders == job.chosen:
            _lower(job, at, job.found[at])
        else:
            scratch.picks[listed], listed = scratch.picks[i], listed + 1
    for r in range(0, 0 if job.chosen else min(job.codes.tile, rows.n - start), STEP):
        listed = enlist(scratch, scratch.picks, listed, r, load(job.gaps + (start + r), STEP) > 0)
    for first in range(0, listed, rows.batch):
        for i in range(open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)):
            at = start + scratch.picks[first + i]
            new = row_gap(rows, at, scratch.rows + i * rows.pitch, job.center)
            _lower(job, at, min(new, job.gaps[at]) if job.added else new)
    if marked or listed:
        weigh(job.lots, index)
