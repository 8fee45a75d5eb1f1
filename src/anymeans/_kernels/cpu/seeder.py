"""The k-means++ state of one block. The filter finds the few rows that a candidate might win."""

import numpy as np
from numba import float32, float64, int64, uint16

from .codes import BLANK, FLOOR, Code, Codes
from .encoding import open_tile
from .jit import Entry, call_address, inline, routine, task
from .keys import least_keys, row_keys
from .limits import find_row_keys, floor, panel_floors
from .panels import GROW, Panels
from .processor import LANES
from .rows import Rows, length, open_batch, read_batch, row_gap
from .scratch import DOTS, GAPS, REREAD, STEP, Scratch, enlist
from .structs import F32, F64, I64, U16, Struct, aligned
from .sweeper import Sweeper
from .vectors import (
    absolute,
    bits,
    iota,
    load,
    load_first,
    lowest_bit,
    maximum,
    multiply_add,
    prefetch,
    prefetch_span,
    select,
    splat,
    store,
    total,
    view,
)

_TRIALS = 16  # candidates in one pass: the bits of a mark
_LONG_FROM = 64  # words in a code
_FEW_COLUMNS = 48  # up to here, it is cheaper to measure a row against all candidates at once


class CpuSeeder(Struct):
    """See `Seeder`."""

    codes: Codes
    panels: Panels
    columns: F64  # the candidates, (d, _TRIALS)
    center: F64  # the one being added
    chosen: int  # its bit in the marks, or zero to try every row
    first: bool
    # By row.
    gaps: F64
    reach: F32  # at least the root of the gap, in the codes' units
    marks: U16  # the candidates that may be nearer
    # By tile.
    masses: F64
    tile_gains: F64
    # For `draw`.
    targets: F64
    drawn: I64

    def __init__(self, sweeper: Sweeper) -> None:
        codes = sweeper.codes
        rows, padded = codes.rows, codes.tiles * codes.tile
        super().__init__(codes=codes, first=True, panels=None)
        self._sweeper, self._team = sweeper, sweeper.team
        self._tried: np.ndarray | None = None
        self.gaps, self.reach = aligned(padded, np.float64), aligned(padded, np.float32)
        self.marks = aligned(padded, np.uint16)
        self.masses, self.tile_gains = np.zeros(codes.tiles), np.zeros((codes.tiles, _TRIALS))
        self.columns = aligned(_FEW_COLUMNS * _TRIALS, np.float64).reshape(-1, _TRIALS)
        self.center = aligned(rows.pitch, np.float64)
        self.targets, self.drawn = np.zeros(_TRIALS), np.zeros(_TRIALS, np.int64)
        self._added = 0
        sweeper.stay()
        sweeper.run(_start_tile, self, codes.tiles, 2 * rows.n)

    def mass(self) -> float:
        return float(self.masses.sum()) * (1 if self.first else self.codes.block.metric.cost_factor)

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        if len(fractions) > len(self.targets):
            self.targets, self.drawn = np.zeros(len(fractions)), np.zeros(len(fractions), np.int64)
        self.targets[: len(fractions)] = fractions
        _draw.call(self.address, len(fractions))
        return self.drawn[: len(fractions)].copy()

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        codes, count = self.codes, len(candidates)
        if count > _TRIALS:
            gains = np.concatenate([self.gains(candidates[:_TRIALS]), self.gains(candidates[_TRIALS:])])
            self._tried = None
            return gains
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
        self._tried = candidates
        return np.einsum("ij->j", self.tile_gains)[:count] * codes.block.metric.cost_factor

    def add(self, candidates: np.ndarray, index: int) -> None:
        rows, self._added = self.codes.rows, self._added + 1
        self.chosen = 1 << index if candidates is self._tried else 0
        self.center[: rows.d] = self.codes.block.see(candidates[index : index + 1])[0]
        share = 2 / self._added if self.chosen else 1
        self._team.run(_add_to_tile, self, self.codes.tiles, rows.n * (0.5 + share * (rows.d + 20)))
        self.first, self._tried = False, None


@inline
def _weigh(seeder: CpuSeeder, index: int, start: int, count: int) -> None:
    rows, mass = seeder.codes.rows, splat(0, float64, STEP)
    for r in range(0, count, STEP):
        gaps = load(seeder.gaps + (start + r), STEP)
        mass += gaps * load_first(rows.weights + (start + r), STEP, count - r) if rows.weighted else gaps
    seeder.masses[index] = total(mass)


@task
def _start_tile(seeder: CpuSeeder, scratch: Scratch, index: int) -> None:
    start, count, code = open_tile(seeder.codes, scratch, index)
    for r in range(0, count, STEP):
        counts = (load(code.error + r, STEP) != BLANK) & (iota(STEP) < count - r)
        store(seeder.gaps + (start + r), select(counts, splat(1, float64, STEP), 0))
    _weigh(seeder, index, start, count)


@inline
def _look_ahead(seeder: CpuSeeder, code: Code, start: int, r: int) -> None:
    """Send for the share of the next tile that matches the rows from `r`."""
    size = seeder.codes.tile
    prefetch(seeder.reach + (start + size + r))
    prefetch_span(code.scale + 3 * (size + STEP + r), 12 * STEP)


@inline
def _within_reach(seeder: CpuSeeder, scratch: Scratch, start: int, count: int, code: Code) -> int:
    """List the rows that some candidate might win."""
    panels, width, listed = seeder.panels, seeder.codes.width, 0
    rows = (code.words, code.scale, code.norm, scratch.home, scratch.counting, count)
    call_address(panels.least_keys, (panels, 0, *rows, scratch.best))
    scratch.counts[DOTS] += count * (2 * width + 8)
    for r in range(0, count, STEP):
        keys, reach = view(load(scratch.best + r, STEP), float32), load(seeder.reach + (start + r), STEP)
        norm, error = load(code.norm + r, STEP), load(code.error + r, STEP)
        floors = floor(panels, keys, norm, error, panels.group_error[0], panels.group_ratio[0])
        _look_ahead(seeder, code, start, r)
        listed = enlist(scratch, scratch.picks, listed, r, (floors <= reach) & (reach > 0))
    return listed


@task
def _try_tiles(seeder: CpuSeeder, scratch: Scratch, run: int) -> None:
    for index in range(run * seeder.codes.run, min((run + 1) * seeder.codes.run, seeder.codes.tiles)):
        _try_tile(seeder, scratch, index)


@inline
def _try_tile(seeder: CpuSeeder, scratch: Scratch, index: int) -> None:
    rows, gains = seeder.codes.rows, seeder.tile_gains + index * _TRIALS
    start, count, code = open_tile(seeder.codes, scratch, index)
    listed = _within_reach(seeder, scratch, start, count, code)
    for i in range(listed):
        prefetch(seeder.gaps + (start + scratch.picks[i]))
    store(gains, splat(0, float64, _TRIALS))
    for r in range(0, count, STEP):
        store(seeder.marks + (start + r), splat(0, uint16, STEP))
    for first in range(0, listed, rows.batch):
        picks = scratch.picks + first
        if rows.d <= _FEW_COLUMNS:
            batch = read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            _try_together(seeder, scratch, start, picks, batch, gains)
        else:
            batch = open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            _try_each(seeder, scratch, start, picks, batch, gains, code)


@routine
def _try_together(
    seeder: CpuSeeder, scratch: Scratch, start: int, picks: U16, batch: int, gains: F64
) -> None:
    rows = seeder.codes.rows
    for j in range(0, seeder.panels.k, 8):
        gain = load(gains + j, 8)
        for i in range(batch):
            row, at, gaps = scratch.rows + i * rows.pitch, start + picks[i], splat(0, float64, 8)
            for f in range(rows.d):
                step = load(seeder.columns + (f * _TRIALS + j), 8) - row[f]
                gaps = gaps + absolute(step) if rows.manhattan else multiply_add(step, step, gaps)
            gain += maximum(seeder.gaps[at] - gaps, 0) * (rows.weights[at] if rows.weighted else 1.0)
            # These sums are in another order than the exact ones, so a close call earns a mark too.
            seeder.marks[at] |= bits(gaps <= seeder.gaps[at] * (1 + 1e-12)) << j
        store(gains + j, gain)
    for i in range(batch):
        scratch.counts[REREAD] += seeder.marks[start + picks[i]] == 0  # as in `_try_each`


@routine
def _try_each(
    seeder: CpuSeeder, scratch: Scratch, start: int, picks: U16, batch: int, gains: F64, code: Code
) -> None:
    rows, panels, keys = seeder.codes.rows, seeder.panels, view(scratch.keys, float32)
    for i in range(batch):
        at, row, todo = start + picks[i], scratch.rows + i * rows.pitch, 0
        find_row_keys(panels, 0, panels.k, code, int64(picks[i]), keys)
        for slot in range(0, panels.k, LANES):
            todo |= (
                bits(panel_floors(panels, slot, keys + slot, code, int64(picks[i])) <= seeder.reach[at])
                << slot
            )
        todo &= (1 << panels.k) - 1
        while todo:
            j, todo = lowest_bit(todo), todo & (todo - 1)
            saved = seeder.gaps[at] - row_gap(rows, at, row, panels.exact + j * rows.pitch)
            if saved > 0:
                gains[j] += saved * (rows.weights[at] if rows.weighted else 1.0)
                seeder.marks[at] |= 1 << j
        if not seeder.marks[at]:  # a finer filter would have spared this row
            scratch.counts[REREAD] += 1
            scratch.counts[GAPS] += 1


@task
def _add_to_tile(seeder: CpuSeeder, scratch: Scratch, index: int) -> None:
    rows, start, listed = seeder.codes.rows, index * seeder.codes.tile, 0
    count = min(seeder.codes.tile, rows.n - start)
    for r in range(0, count, STEP):
        if seeder.chosen:
            listed = enlist(
                scratch, scratch.picks, listed, r, load(seeder.marks + (start + r), STEP) & seeder.chosen != 0
            )
        else:
            listed = enlist(scratch, scratch.picks, listed, r, load(seeder.gaps + (start + r), STEP) > 0)
    for first in range(0, listed, rows.batch):
        batch = open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
        for i in range(batch):
            at = start + scratch.picks[first + i]
            new = row_gap(rows, at, scratch.rows + i * rows.pitch, seeder.center)
            seeder.gaps[at] = new = new if seeder.first else min(new, seeder.gaps[at])
            seeder.reach[at] = length(rows, new) * seeder.codes.gain * GROW + FLOOR if new else 0.0
    if listed:
        _weigh(seeder, index, start, count)


@Entry
def _draw(seeder: CpuSeeder, count: int) -> None:
    rows, size, mass = seeder.codes.rows, seeder.codes.tile, 0.0
    tiles = (rows.n + size - 1) // size
    for index in range(tiles):
        mass += seeder.masses[index]
    for i in range(count):
        # Rounding may leave a target past the end, where it falls to the last row that has mass.
        left, start = seeder.targets[i] * mass, 0
        for index in range(tiles):
            if seeder.masses[index] > 0:
                start, left = index * size, left - seeder.masses[index]
                if left < 0:
                    break
        left += seeder.masses[start // size]
        for row in range(start, min(start + size, rows.n)):
            share = seeder.gaps[row] * (rows.weights[row] if rows.weighted else 1.0)
            if share > 0:
                seeder.drawn[i], left = row, left - share
                if left < 0:
                    break
