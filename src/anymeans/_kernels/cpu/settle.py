"""One row's label by direct float64 differences, against the centres that its bounds leave in reach."""

from typing import Any

from numba import float32, int64

from .codes import FAR, FLOOR, Code
from .jit import inline
from .limits import find_row_keys, panel_floors
from .panels import GROW, SHRINK, Panels
from .processor import LANES
from .rows import gap, length
from .scratch import GAPS, Scratch
from .structs import F32, F64
from .vectors import bits, least, load, lowest_bit, minimum, select, splat, view

_SLOTS = 256  # whose keys are found at a time


@inline
def _below(panels: Panels, gap: float) -> Any:
    return float32(min(length(panels.centers, gap) * panels.codes.gain * SHRINK - FLOOR, FAR))


@inline
def _above(panels: Panels, gap: float) -> Any:
    return float32(length(panels.centers, gap) * panels.codes.gain * GROW + FLOOR)


@inline
def settle(
    panels: Panels, scratch: Scratch, row: F64, code: Code, r: int, upper: F32, guess: int, barred: int
) -> int:
    """The label of the tile's row `r`. `upper` points at that row's bounds, which are tightened."""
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
    return int(label)
