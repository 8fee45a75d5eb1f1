"""One pass over narrow rows with few centres, where measuring every pair is quicker than encoding a row."""

import math
from typing import Any

from numba import float32, float64, int32

from .codes import WILD
from .jit import routine, task
from .rows import read_rows, row_at
from .scratch import Scratch
from .search import Search, run_sequel
from .structs import I32
from .vectors import absolute, bits, convert, load, load_apart, local, select, splat, store, view

_COLUMNS = 7  # with more, NumPy no longer adds a gap's terms from left to right
_TERMS = 192


def suits(k: int, d: int) -> bool:
    return d <= _COLUMNS and k * (d + 1) <= _TERMS


@task
def label_tiles(search: Search, scratch: Scratch, run: int) -> None:
    codes, rows = search.codes, search.codes.rows
    for index in range(run * codes.run, min((run + 1) * codes.run, codes.tiles)):
        start = index * codes.tile
        count, first, labels = min(codes.tile, rows.n - start), row_at(rows, start), search.labels + start
        if rows.plain == 4 and not count & 15:
            _label(search, scratch, view(first, float32), 4, rows.row_stride // 4, count, labels)
        elif rows.plain == 8 and not count & 15:
            _label(search, scratch, view(first, float64), 8, rows.row_stride // 8, count, labels)
        else:
            for r in range(0, count, rows.batch):
                size = min(rows.batch, count - r)
                read_rows(rows, start + r, scratch.counting, size, scratch.rows, scratch.blank)
                _label(search, scratch, scratch.rows, 8, rows.pitch, size, labels + r)
        run_sequel(search, scratch, index)


@routine
def _label(
    search: Search, scratch: Scratch, first: Any, size: int, stride: int, count: int, labels: I32
) -> None:
    """Sixteen rows at a time, one a lane. They are `stride` values of `size` bytes apart."""
    rows, panels, columns, tame = search.codes.rows, search.panels, local(float64, 112), 0xFFFF
    for r in range(0, count, 16):
        for f in range(rows.d):
            values = convert(load_apart(first + (r * stride + f), 16, stride * size), float64)
            store(columns + 16 * f, values)
            tame &= bits(absolute(values) < 1e30)
        best, label = splat(math.inf, float64, 16), splat(0, int32, 16)
        for j in range(panels.k):
            center, gaps = panels.exact + j * rows.pitch, splat(0, float64, 16)
            for f in range(rows.d):
                step = load(columns + 16 * f, 16) - center[f]
                gaps += absolute(step) if rows.manhattan else step * step
            best, label = select(gaps < best, gaps, best), select(gaps < best, j, label)
        store(labels + r, label)
    if tame != 0xFFFF and not search.codes.checked:
        search.codes.alarm[0] = WILD
