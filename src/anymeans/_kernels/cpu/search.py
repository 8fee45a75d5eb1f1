"""Exact labels for a tile of rows: bounds rule out groups, keys rule out centres, float64 decides the rest.

Each row has an upper bound on the distance to its centre, and for each group a lower bound on the distance
to the group's other centres (Ding et al. 2015, Yinyang k-means; with one group, Hamerly 2010).
"""

import math
from typing import Any

from numba import float32, int32, int64

from .codes import BLANK, FAR, FLOOR, Code, Codes, open_tile
from .jit import call_address, inline, routine, task
from .keys import ROWS
from .limits import ceiling, find_row_keys, floor, panel_floors
from .panels import GROW, SHRINK, Panels
from .processor import LANES
from .rows import gap, length, read_batch
from .scratch import CHANGED, DOTS, GAPS, MOST_ROWS, REREAD, STEP, Scratch, enlist
from .structs import F32, F64, I32, Struct
from .vectors import (
    bits,
    iota,
    least,
    load,
    lowest_bit,
    maximum,
    minimum,
    offsets,
    prefetch_span,
    put,
    repeat,
    select,
    splat,
    store,
    take,
    view,
)

_SLOTS = 256  # whose keys are found at a time for one row


class Search(Struct):
    codes: Codes
    panels: Panels
    labels: I32  # padded to whole tiles
    fresh: bool  # the bounds say nothing yet
    tracked: bool  # bounds and moves are kept
    bounds: F32  # for each tile: the upper bounds, then each group's lower bounds
    moves: I32  # for each tile: old label * MOST_ROWS + row, for the rows that moved
    move_counts: I32
    barring: bool
    barred: I32  # for each row, a centre that it may not choose


@task
def search_tiles(search: Search, scratch: Scratch, run: int) -> None:
    codes = search.codes
    for index in range(run * codes.run, min((run + 1) * codes.run, codes.tiles)):
        _search_tile(search, scratch, index)


@inline
def _search_tile(search: Search, scratch: Scratch, index: int) -> None:
    panels, size = search.panels, search.codes.tile
    start, count, code = open_tile(search.codes, scratch, index)
    labels = search.labels + start
    upper = search.bounds + start * (panels.groups + 1) if search.tracked else scratch.bounds
    lower, lowest = upper + size, scratch.floats

    if search.fresh:
        _forget(panels, scratch, count, upper)
    else:
        _loosen(panels, scratch, count, labels, upper)
    active = 0
    for r in range(0, count, STEP):
        doubtful = load(lowest + r, STEP) <= load(upper + r, STEP)
        active |= bits(doubtful)
        store(scratch.home + r, select(doubtful, load(scratch.home + r, STEP), -1))
        store(scratch.before + r, load(labels + r, STEP))
    if active:
        # A row's own group comes first, since that tightens its upper bound for the others.
        for own in range(1, -1 if panels.groups > 1 else 0, -1):
            for group in range(1 if own and search.fresh else panels.groups):
                listed = _list_rows(scratch, count, upper, lower + group * size, group, own)
                if listed:
                    _scan(search, scratch, start, code, listed, lower + group * size, group, own)
            _crown(panels, scratch, count, code, labels, upper, own == 0 or panels.groups == 1)
        _settle_tile(search, scratch, start, count, code, upper)
    if search.tracked:
        _record_moves(search, scratch, index, count if active else 0)


@routine
def _forget(panels: Panels, scratch: Scratch, count: int, upper: F32) -> None:
    zeros = splat(0, float32, STEP)
    for r in range(0, count, STEP):
        store(upper + r, select(iota(STEP) < count - r, zeros + math.inf, -math.inf))
        store(scratch.floats + r, zeros)
        store(scratch.home + r, view(zeros, int32))
    for group in range(panels.groups):
        for r in range(0, count, STEP):
            store(upper + ((group + 1) * panels.codes.tile + r), zeros)


@routine
def _loosen(panels: Panels, scratch: Scratch, count: int, labels: I32, upper: F32) -> None:
    """Widen the bounds by the centres' drift. Note each row's group, and its least lower bound."""
    for r in range(0, count, STEP):
        own = offsets(labels + r, STEP, 1)
        store(upper + r, (load(upper + r, STEP) + take(panels.drift, own)) * GROW)
        store(scratch.home + r, take(panels.group_of, own) if panels.groups > 1 else splat(0, int32, STEP))
        store(scratch.floats + r, splat(FAR, float32, STEP))
    for group in range(panels.groups):
        lower, drift = upper + (group + 1) * panels.codes.tile, panels.group_drift[group]
        for r in range(0, count, STEP):
            bound = load(lower + r, STEP)
            if drift:
                bound = (bound - drift) * SHRINK
                store(lower + r, bound)
            store(scratch.floats + r, minimum(load(scratch.floats + r, STEP), bound))


@inline
def _list_rows(scratch: Scratch, count: int, upper: F32, lower: F32, group: int, own: int) -> int:
    listed = 0
    if own:
        for r in range(0, count, STEP):
            listed = enlist(scratch, listed, r, load(scratch.home + r, STEP) == group)
    else:
        for r in range(0, count, STEP):
            reachable = load(lower + r, STEP) <= load(upper + r, STEP)
            listed = enlist(scratch, listed, r, reachable & (load(scratch.home + r, STEP) != group))
    return listed


@routine
def _scan(
    search: Search, scratch: Scratch, start: int, code: Code, listed: int, lower: F32, group: int, own: int
) -> None:
    """Find the listed rows' two least keys in a group, and keep them where they beat the row's best."""
    panels, picks = search.panels, scratch.picks
    slots = min(panels.size, panels.k - group * panels.size)
    store(picks + listed, repeat(load(picks + (listed - 1), 1), ROWS))
    scratch.counts[DOTS] += listed * ((slots + LANES - 1) // LANES) * (panels.codes.width + 8)
    firsts, seconds, fetched = scratch.keys, scratch.keys + MOST_ROWS, 0
    # With one group there is little arithmetic a row, so memory should be sending the next tile meanwhile.
    chunk = 16 * ROWS if panels.groups == 1 and search.tracked and panels.codes.width <= 4 else MOST_ROWS
    for i in range(0, listed, chunk):
        size = min(chunk, listed - i)
        if panels.groups == 1 and search.tracked:
            fetched = _look_ahead(search, code, start, fetched, picks[i + size - 1] + 1)
        rows = (code.words, code.scale, code.norm, search.barred + start, picks + i, size)
        call_address(panels.least_keys, (panels, group, *rows, firsts + i))

    if own:
        for i in range(listed):
            scratch.best[picks[i]], scratch.runner[picks[i]] = firsts[i], seconds[i]
    for i in range(0, listed if panels.groups > 1 else 0, ROWS):
        at, first = offsets(picks + i, ROWS, 1), load(firsts + i, ROWS)
        error, ratio = panels.group_error[group], panels.group_ratio[group]
        put(
            lower,
            at,
            floor(panels, view(first, float32), take(code.norm, at), take(code.error, at), error, ratio),
        )
        wins = bits(first < take(scratch.best, at))
        while wins:
            j, wins = i + lowest_bit(wins), wins & (wins - 1)
            scratch.best[picks[j]], scratch.runner[picks[j]], scratch.home[picks[j]] = (
                firsts[j],
                seconds[j],
                group,
            )


@inline
def _look_ahead(search: Search, code: Code, start: int, first: int, stop: int) -> int:
    """Send for a share of the next tile's state: that of its rows from `first` to `stop`."""
    width, size, share = search.codes.width, search.codes.tile, 4 * (stop - first)
    prefetch_span(search.labels + (start + size + first), share)
    prefetch_span(search.bounds + 2 * (start + size + first), 2 * share)
    prefetch_span(code.scale + 3 * (size + STEP + first), 3 * share)
    if width <= 4:
        prefetch_span(code.words + ((size + first) * width + STEP), width * share)
    return stop


@routine
def _crown(
    panels: Panels, scratch: Scratch, count: int, code: Code, labels: I32, upper: F32, final: bool
) -> None:
    """Take the scanned rows' upper bounds from their best keys and, if `final`, their labels too."""
    lower = upper + panels.codes.tile
    group_error, ratio = (
        splat(panels.group_error[0], float32, STEP),
        splat(panels.group_ratio[0], float32, STEP),
    )
    for r in range(0, count, STEP):
        home = load(scratch.home + r, STEP)
        scanned = home >= 0
        todo = bits(scanned)
        if not todo:
            continue
        if panels.groups > 1:
            store(view(scratch.floats, int32), maximum(home, 0))
            groups = offsets(view(scratch.floats, int32), STEP, 1)
            group_error, ratio = take(panels.group_error, groups), take(panels.group_ratio, groups)
        best, norm, error = (
            load(scratch.best + r, STEP),
            load(code.norm + r, STEP),
            load(code.error + r, STEP),
        )
        bound = ceiling(panels, view(best, float32), norm, error, group_error, ratio)
        store(upper + r, select(scanned, bound, load(upper + r, STEP)))
        if not final:
            continue
        bound = floor(panels, view(load(scratch.runner + r, STEP), float32), norm, error, group_error, ratio)
        if panels.groups == 1:
            store(lower + r, select(scanned, bound, load(lower + r, STEP)))
            store(labels + r, select(scanned, best & panels.index_mask, load(labels + r, STEP)))
            continue
        store(scratch.floats, bound)
        while todo:
            j = lowest_bit(todo)
            group, todo = scratch.home[r + j], todo & (todo - 1)
            lower[group * panels.codes.tile + r + j] = scratch.floats[j]
            labels[r + j] = panels.order[group * panels.size + (scratch.best[r + j] & panels.index_mask)]


@routine
def _settle_tile(search: Search, scratch: Scratch, start: int, count: int, code: Code, upper: F32) -> None:
    """Read again the rows whose bounds still overlap."""
    rows, size, listed = search.codes.rows, search.codes.tile, 0
    for r in range(0, count, STEP):
        lowest = load(upper + (size + r), STEP)
        for group in range(1, search.panels.groups):
            lowest = minimum(lowest, load(upper + ((group + 1) * size + r), STEP))
        listed = enlist(scratch, listed, r, lowest <= load(upper + r, STEP))
    scratch.counts[REREAD] += listed
    for first in range(0, listed, rows.batch):
        for i in range(read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)):
            r = int64(scratch.picks[first + i])
            barred = search.barred[start + r] if search.barring else -1
            if code.error[r] == BLANK:
                search.labels[start + r], upper[r] = barred + 1, -math.inf
            else:
                row, label = scratch.rows + i * rows.pitch, search.labels[start + r]
                search.labels[start + r] = _settle(
                    search.panels, scratch, row, code, r, upper + r, label, barred
                )


@inline
def _below(panels: Panels, gap: float) -> Any:
    return float32(min(length(panels.centers, gap) * panels.codes.gain * SHRINK - FLOOR, FAR))


@inline
def _above(panels: Panels, gap: float) -> Any:
    return float32(length(panels.centers, gap) * panels.codes.gain * GROW + FLOOR)


@inline
def _settle(
    panels: Panels, scratch: Scratch, row: F64, code: Code, r: int, upper: F32, guess: int, barred: int
) -> int:
    """One row's label by direct differences, which also tighten its bounds."""
    rows, size = panels.codes.rows, panels.codes.tile
    lower, keys = upper + size, view(scratch.keys, float32)
    best = guess_gap = gap(rows, row, panels.exact + guess * rows.pitch)
    label, reach = int64(guess), _above(panels, best)
    for group in range(panels.groups):
        if lower[group * size] > reach:
            continue
        lower[group * size], rest = FAR, splat(FAR, float32, LANES)
        begin, end = group * panels.size, min((group + 1) * panels.size, panels.k)
        for slot in range(begin, end, LANES):
            if (slot - begin) % _SLOTS == 0:
                find_row_keys(panels, slot, min(slot + _SLOTS, end), code, r, keys)
            centers = load(panels.order + slot, LANES)
            rivals = (centers >= 0) & (centers != guess) & (centers != barred)
            floors = panel_floors(panels, slot, keys + (slot - begin) % _SLOTS, code, r)
            rest = minimum(rest, select(rivals & (floors > reach), floors, FAR))
            todo = bits(rivals & (floors <= reach))
            scratch.counts[GAPS] += 1
            while todo:
                j, todo = int64(panels.order[slot + lowest_bit(todo)]), todo & (todo - 1)
                found = gap(rows, row, panels.exact + j * rows.pitch)
                scratch.counts[GAPS] += 1
                if found < best or (found == best and j < label):
                    label, best, j, found = j, found, label, best
                    reach = _above(panels, best)
                at = panels.group_of[j] * size
                if j != guess:
                    lower[at] = min(lower[at], _below(panels, found))
        lower[group * size] = min(lower[group * size], least(rest))
    if label != guess:
        at = panels.group_of[guess] * size
        lower[at] = min(lower[at], _below(panels, guess_gap))
    upper[0] = reach
    return label


@routine
def _record_moves(search: Search, scratch: Scratch, index: int, count: int) -> None:
    start, listed = index * search.codes.tile, 0
    for r in range(0, count, STEP):
        listed = enlist(
            scratch, listed, r, load(search.labels + (start + r), STEP) != load(scratch.before + r, STEP)
        )
    for i in range(listed):
        search.moves[start + i] = scratch.before[scratch.picks[i]] * MOST_ROWS + scratch.picks[i]
    search.move_counts[index] = listed
    scratch.counts[CHANGED] += listed
