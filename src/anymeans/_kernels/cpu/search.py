"""Exact labels for a tile of rows: bounds rule out groups, keys rule out centres, float64 decides the rest.

Each row has an upper bound on the distance to its centre, and for each group a lower bound on the distance
to the group's other centres (Ding et al. 2015, Yinyang k-means; with one group, Hamerly 2010).
"""

import math
from typing import Any

from numba import float32, int32, int64

from .codes import BLANK, COARSE, Code, Codes
from .encoding import open_tile, tiles_of
from .jit import call_address, inline, routine, task
from .keys import ROWS
from .limits import ceiling, floor
from .neighbours import Neighbours
from .panels import GROW, SHRINK, Panels
from .processor import LANES
from .rows import read_batch
from .scratch import CHANGED, DOTS, GAPS, MOST_ROWS, REREAD, STEP, Scratch, enlist
from .settle import settle
from .structs import F32, I32, U16, Struct
from .trail import Trail
from .vectors import (
    Vec,
    at_address,
    bits,
    convert,
    iota,
    load,
    local,
    lowest_bit,
    maximum,
    minimum,
    offsets,
    prefetch,
    prefetch_span,
    put,
    repeat,
    select,
    splat,
    store,
    take,
    take_fours,
    view,
)


class Stakes(Struct):
    """In cycles: what a first search pays for coarse codes, what they save, and the loss to put up with."""

    reading: float  # a row again
    measuring: float  # a gap
    saving: float  # on a product, with its share of the cost of widening
    allowance: float


class Search(Struct):
    codes: Codes
    panels: Panels
    labels: I32  # padded to whole tiles
    fresh: bool  # the bounds say nothing yet
    first: bool  # nor do the labels
    tracked: bool  # bounds and moves are kept
    bounds: F32  # for each tile: the upper bounds, then each group's lower bounds
    trail: Trail
    neighbourly: bool
    neighbours: Neighbours
    on_trial: bool  # the codes are given up if they pass their `stakes`
    stakes: Stakes
    barring: bool
    barred: I32  # for each row, a centre that it may not choose
    column_reader: int  # for `direct`
    sequel: int  # the address of a task to run on each tile while its rows are still cached, or zero
    sequel_job: int


@task
def search_tiles(search: Search, scratch: Scratch, run: int) -> None:
    codes = search.codes
    for index in range(*tiles_of(codes, run)):
        _search_tile(search, scratch, index)
        run_sequel(search, scratch, index)


@inline
def run_sequel(search: Search, scratch: Scratch, index: int) -> None:
    if search.sequel and not search.codes.alarm[0]:
        call_address(search.sequel, (at_address(search.sequel_job), scratch, index))


@inline
def _search_tile(search: Search, scratch: Scratch, index: int) -> None:
    panels = search.panels
    start, count, code = open_tile(search.codes, scratch, index)
    labels = search.labels + start
    # Reading untouched memory before writing it would cost two page faults, and interrupt every thread.
    for r in range(0, search.codes.tile if search.first else 0, STEP):
        store(labels + r, splat(0, int32, STEP))
    upper = search.bounds + start * (panels.groups + 1) if search.tracked else scratch.bounds
    active = (
        _forget(panels, scratch, count, upper)
        if search.fresh
        else _loosen(search, scratch, count, labels, upper)
    )
    if active:
        _pad(scratch.active, active)
        if panels.groups == 1:
            _scan_all(search, scratch, start, code, active)
        else:
            _scan_groups(search, scratch, start, count, code, active, upper)
        doubtful = _crown(panels, scratch, code, active, labels, upper)
        if panels.groups > 1:
            doubtful = _list_overlaps(panels, scratch, count, upper)
        _reread(search, scratch, start, code, doubtful, upper)
    if search.tracked:
        _record_moves(search, scratch, index, active)


@inline
def _pad(rows: U16, listed: int) -> None:
    store(rows + listed, repeat(load(rows + (listed - 1), 1), ROWS))


@routine
def _forget(panels: Panels, scratch: Scratch, count: int, upper: F32) -> int:
    """Reset the bounds, and list every row as active."""
    zeros = splat(0, float32, STEP)
    for r in range(0, count, STEP):
        store(upper + r, select(iota(STEP) < count - r, zeros + math.inf, -math.inf))
        store(scratch.active + r, load(scratch.counting + r, STEP))
    for group in range(panels.groups):
        for r in range(0, count, STEP):
            store(upper + ((group + 1) * panels.codes.tile + r), zeros)
    return count


@routine
def _loosen(search: Search, scratch: Scratch, count: int, labels: I32, upper: F32) -> int:
    """Widen the bounds by the centres' drift, and list as active the rows whose bounds then overlap."""
    panels, size, active = search.panels, search.codes.tile, 0
    lowest, drifts = scratch.floats, scratch.floats + (size + STEP)
    far, every = drifts + (size + STEP), drifts + 2 * (size + STEP)
    following, alone, drift = upper + (panels.groups + 1) * size, panels.groups == 1, panels.group_drift[0]
    for r in range(0, count, STEP):
        prefetch(labels + (size + r))
        prefetch(following + r), prefetch(following + (size + r))
        if search.neighbourly:
            own, near, edge, nearest = take_fours(search.neighbours.records, offsets(labels + r, STEP, 4))
        else:
            own = near = edge = nearest = take(panels.drift, offsets(labels + r, STEP, 1))
        bound = (load(upper + r, STEP) + own) * GROW
        store(upper + r, bound)
        if alone:
            lower = _lowered(search, upper + (size + r), drift, near, edge - bound, nearest - bound)
            active = enlist(scratch, scratch.active, active, r, lower <= bound)
        elif search.neighbourly:
            store(drifts + r, near), store(far + r, edge - bound), store(every + r, nearest - bound)
    if alone:
        return active
    for group in range(panels.groups):
        lowers, drift = upper + (group + 1) * size, panels.group_drift[group]
        for r in range(0, count, STEP):
            limits = load(drifts + r, STEP), load(far + r, STEP), load(every + r, STEP)
            lower = _lowered(search, lowers + r, drift, limits[0], limits[1], limits[2])
            store(lowest + r, minimum(load(lowest + r, STEP), lower) if group else lower)
    for r in range(0, count, STEP):
        active = enlist(scratch, scratch.active, active, r, load(lowest + r, STEP) <= load(upper + r, STEP))
    return active


@inline
def _lowered(search: Search, lowers: F32, drift: float, near: Vec, far: Vec, every: Vec) -> Vec:
    """Loosen a step of one group's bounds. The last three arguments count only with neighbours."""
    bound = load(lowers, STEP)
    if drift:
        loosened = bound - drift
        if search.neighbourly:
            loosened = maximum(maximum(minimum(bound - near, far), every), loosened)
        bound = loosened * SHRINK
        store(lowers, bound)
    return bound


@inline
def _find_keys(
    search: Search, scratch: Scratch, start: int, code: Code, group: int, rows: U16, listed: int, out: I32
) -> None:
    panels = search.panels
    slots = min(panels.size, panels.k - group * panels.size)
    width, fetched = panels.codes.width, panels.codes.width if panels.groups == 1 else 0
    scratch.counts[DOTS] += listed * ((slots + LANES - 1) // LANES * (width + 8) + fetched)
    barred = search.barred + start
    call_address(
        panels.least_keys, (panels, group, code.words, code.scale, code.norm, barred, rows, listed, out)
    )


@inline
def _send_for_codes(codes: Codes, code: Code, rows: U16, listed: int, most: int) -> None:
    for i in range(listed):
        r = rows[i]
        prefetch(code.scale + r)
        prefetch(code.norm + r)
        prefetch(code.error + r)
        prefetch_span(code.words + r * codes.width, min(4 * codes.width, most))


@routine
def _scan_all(search: Search, scratch: Scratch, start: int, code: Code, active: int) -> None:
    """With one group: the active rows' two least keys. There is little arithmetic, so memory must keep up."""
    codes, rows = search.codes, scratch.active
    ahead, fetched = codes.ready and 12 * active > codes.tile, 0
    if codes.ready and not ahead:
        _send_for_codes(codes, code, rows, active, 64)
    chunk = 16 * ROWS if ahead and codes.width <= 4 else MOST_ROWS
    for i in range(0, active, chunk):
        listed = min(chunk, active - i)
        if ahead:  # a matching share of the next tile
            first, fetched = fetched, rows[i + listed - 1] + 1
            prefetch_span(code.scale + 3 * (codes.tile + STEP + first), 12 * (fetched - first))
            if codes.width <= 4:
                words = code.words + ((codes.tile + first) * codes.width + STEP)
                prefetch_span(words, 4 * codes.width * (fetched - first))
        _find_keys(search, scratch, start, code, 0, rows + i, listed, scratch.keys + i)


@routine
def _scan_groups(
    search: Search, scratch: Scratch, start: int, count: int, code: Code, active: int, upper: F32
) -> None:
    """The active rows' best groups, and their two least keys there."""
    panels, size, rows, picks = search.panels, search.codes.tile, scratch.active, scratch.picks
    if 2 * active < count:
        _send_for_codes(search.codes, code, rows, active, 256)
    # A row's own group comes first, since that tightens its upper bound for the others.
    heads, links = scratch.heads, scratch.before
    for group in range(panels.groups):
        heads[group] = -1
    for i in range(active - 1, -1, -1):
        r = rows[i]
        group = scratch.home[r] = panels.group_of[search.labels[start + r]]
        links[r], heads[group] = heads[group], r
    for own in range(1, -1, -1):
        for group in range(panels.groups):
            lower, listed, r = upper + (group + 1) * size, 0, int64(heads[group])
            while own and r >= 0:
                picks[listed], listed, r = r, listed + 1, int64(links[r])
            for r in range(0, 0 if own else count, STEP):
                reachable = load(lower + r, STEP) <= load(upper + r, STEP)
                listed = enlist(
                    scratch, picks, listed, r, reachable & (load(scratch.home + r, STEP) != group)
                )
            if listed:
                _pad(picks, listed)
                _find_keys(search, scratch, start, code, group, picks, listed, scratch.keys)
                _compare(panels, scratch, code, listed, upper, group, own)
    for i in range(0, active, ROWS):
        at = offsets(rows + i, ROWS, 1)
        store(scratch.keys + i, take(scratch.best, at))
        store(scratch.keys + (MOST_ROWS + i), take(scratch.runner, at))


@inline
def _compare(
    panels: Panels, scratch: Scratch, code: Code, listed: int, upper: F32, group: int, own: int
) -> None:
    """Keep a group's keys for the rows where it is the best so far, and bound it for the others."""
    size, picks, firsts, seconds = panels.codes.tile, scratch.picks, scratch.keys, scratch.keys + MOST_ROWS
    lower, held = upper + (group + 1) * size, scratch.floats  # the best group's bound, should it lose
    errors = panels.group_error[group], panels.group_ratio[group]
    for i in range(0, listed, ROWS):
        at, first = offsets(picks + i, ROWS, 1), load(firsts + i, ROWS)
        norm, error = take(code.norm, at), take(code.error, at)
        bound = floor(panels, view(first, float32), norm, error, errors[0], errors[1])
        if own:
            put(held, at, bound)
            put(scratch.best, at, first)
            put(scratch.runner, at, load(seconds + i, ROWS))
            reach = ceiling(panels, view(first, float32), norm, error, errors[0], errors[1])
            put(upper, at, minimum(take(upper, at), reach))
            continue
        put(lower, at, bound)
        wins = bits((first < take(scratch.best, at)) & (iota(ROWS) < listed - i))
        while wins:
            j, wins = i + lowest_bit(wins), wins & (wins - 1)
            r = picks[j]
            upper[(scratch.home[r] + 1) * size + r], held[r] = held[r], lower[r]
            scratch.best[r], scratch.runner[r], scratch.home[r] = firsts[j], seconds[j], group


@routine
def _crown(panels: Panels, scratch: Scratch, code: Code, active: int, labels: I32, upper: F32) -> int:
    """Label the active rows by their least keys, and list those whose best group leaves that in doubt."""
    size, rows, doubtful = panels.codes.tile, scratch.active, 0
    group_error, ratio = (
        splat(panels.group_error[0], float32, ROWS),
        splat(panels.group_ratio[0], float32, ROWS),
    )
    spare, run = local(int32, ROWS), active % ROWS == 0 and rows[active - 1] == active - 1
    for i in range(0, active, ROWS):
        at = lower_at = offsets(rows + i, ROWS, 1)
        first, second = load(scratch.keys + i, ROWS), load(scratch.keys + (MOST_ROWS + i), ROWS)
        label, old = first & panels.index_mask, _take(labels, at, run)
        if panels.groups > 1:
            home = take(scratch.home, at)
            groups = _indices(spare, home)
            group_error, ratio = take(panels.group_error, groups), take(panels.group_ratio, groups)
            label = take(panels.order, _indices(spare, home * panels.size + label))
            lower_at = _indices(spare, home * size + convert(load(rows + i, ROWS), int32))
        norm, error = _take(code.norm, at, run), _take(code.error, at, run)
        high = ceiling(panels, view(first, float32), norm, error, group_error, ratio)
        low = floor(panels, view(second, float32), norm, error, group_error, ratio)
        if panels.codes.narrow:  # bounds left by an exact measure stay the tighter for many iterations
            high = select(label == old, minimum(high, take(upper, at)), high)
            low = select(label == old, maximum(low, take(upper + size, lower_at)), low)
        _put(upper, at, high, run)
        _put(upper + size, lower_at, low, run and panels.groups == 1)
        if bits(label != old):
            _put(labels, at, label, run)
        store(scratch.before + i, old)
        doubtful = enlist(scratch, scratch.picks, doubtful, i, (low <= high) & (iota(ROWS) < active - i))
    for i in range(doubtful):
        scratch.picks[i] = rows[scratch.picks[i]]
    return doubtful


@inline
def _take(values: Any, at: Any, run: bool) -> Vec:
    """`run` says that the indices are consecutive."""
    return load(values + at[0], ROWS) if run else take(values, at)


@inline
def _put(values: Any, at: Any, vector: Vec, run: bool) -> None:
    if run:
        store(values + at[0], vector)
    else:
        put(values, at, vector)


@inline
def _indices(spare: I32, vector: Vec) -> Any:
    store(spare, vector)
    return offsets(spare, ROWS, 1)


@routine
def _list_overlaps(panels: Panels, scratch: Scratch, count: int, upper: F32) -> int:
    size, listed = panels.codes.tile, 0
    for r in range(0, count, STEP):
        lowest = load(upper + (size + r), STEP)
        for group in range(1, panels.groups):
            lowest = minimum(lowest, load(upper + ((group + 1) * size + r), STEP))
        listed = enlist(scratch, scratch.picks, listed, r, lowest <= load(upper + r, STEP))
    return listed


@inline
def _has_lost(stakes: Stakes, scratch: Scratch) -> bool:
    paid = scratch.counts[REREAD] * stakes.reading + scratch.counts[GAPS] * stakes.measuring
    return bool(paid > scratch.counts[DOTS] * stakes.saving + stakes.allowance)


@routine
def _reread(search: Search, scratch: Scratch, start: int, code: Code, listed: int, upper: F32) -> None:
    rows, labels = search.codes.rows, search.labels + start
    for first in range(0, listed, rows.batch):
        scratch.counts[REREAD] += min(rows.batch, listed - first)
        if search.on_trial and _has_lost(search.stakes, scratch):
            search.codes.alarm[0] = COARSE
            return
        for i in range(read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)):
            r = int64(scratch.picks[first + i])
            barred = search.barred[start + r] if search.barring else -1
            if code.error[r] == BLANK:
                labels[r], upper[r] = barred + 1, math.nan  # which no bound overlaps
            else:
                row = scratch.rows + i * rows.pitch
                labels[r] = settle(search.panels, scratch, row, code, r, upper + r, labels[r], barred)


@routine
def _record_moves(search: Search, scratch: Scratch, index: int, active: int) -> None:
    start, moved = index * search.codes.tile, 0
    for i in range(0, active, ROWS):
        differs = take(search.labels + start, offsets(scratch.active + i, ROWS, 1)) != load(
            scratch.before + i, ROWS
        )
        moved = enlist(scratch, scratch.picks, moved, i, differs & (iota(ROWS) < active - i))
    for j in range(moved):
        i = scratch.picks[j]
        search.trail.moves[start + j] = scratch.before[i] * MOST_ROWS + scratch.active[i]
    search.trail.move_counts[index] = moved
    scratch.counts[CHANGED] += moved
