"""One pass over narrow rows with few centres, where measuring every pair is quicker than encoding a row."""

import math

from numba import float64, int32

from .codes import WILD
from .columns import DEPTH
from .encoding import tiles_of
from .jit import call_address, inline, task
from .rows import Rows, row_at
from .scratch import Scratch
from .search import Search, run_sequel
from .structs import F64
from .vectors import (
    Vec,
    absolute,
    bits,
    load,
    local,
    prefetch_span,
    select,
    splat,
    store,
    view,
)

_COLUMNS, _TERMS = 28, 160
_ROOM = DEPTH * _COLUMNS


def suits(k: int, d: int) -> bool:
    return d <= _COLUMNS and k * (d + 1) <= _TERMS


@task
def label_tiles(search: Search, scratch: Scratch, run: int) -> None:
    """Each tile's gaps are left in `scratch.floats`, for any sequel."""
    codes = search.codes
    for index in range(*tiles_of(codes, run)):
        if codes.alarm[0]:
            return
        start = index * codes.tile
        _label(search, start, min(codes.tile, codes.rows.n - start), view(scratch.floats, float64))
        run_sequel(search, scratch, index)


@inline
def _term(rows: Rows, step: Vec) -> Vec:
    return absolute(step) if rows.manhattan else step * step


@inline
def _two_sums(rows: Rows, columns: F64, center: F64, first: int) -> Vec:
    left = right = splat(0, float64, 16)
    for f in range(first, rows.d & ~7, 8):
        left += _term(rows, load(columns + DEPTH * f, 16) - center[f])
        right += _term(rows, load(columns + DEPTH * (f + 1), 16) - center[f + 1])
    return left + right


@inline
def _gaps(rows: Rows, columns: F64, center: F64) -> Vec:
    """From sixteen rows, added up in NumPy's order: eight running sums, their tree, and then the rest."""
    gaps, whole = splat(0, float64, 16), rows.d & ~7
    if whole:
        low = _two_sums(rows, columns, center, 0) + _two_sums(rows, columns, center, 2)
        gaps = low + (_two_sums(rows, columns, center, 4) + _two_sums(rows, columns, center, 6))
    for f in range(whole, rows.d):
        gaps += _term(rows, load(columns + DEPTH * f, 16) - center[f])
    return gaps


@inline
def _label(search: Search, start: int, count: int, out: F64) -> None:
    """Sixteen rows at a time, one a lane."""
    rows, panels, room, tame = search.codes.rows, search.panels, local(float64, _ROOM), 0xFFFF
    for r in range(0, count, 16):
        if not r % DEPTH:
            call_address(search.column_reader, (rows, start + r, room))
        prefetch_span(row_at(rows, start + r + 2 * DEPTH), 16 * rows.row_bytes * (rows.d > 7))
        columns = room + r % DEPTH
        for f in range(rows.d):
            tame &= bits(absolute(load(columns + DEPTH * f, 16)) < 1e30)
        best, label = splat(math.inf, float64, 16), splat(0, int32, 16)
        for j in range(panels.k):
            gaps = _gaps(rows, columns, panels.exact + j * rows.pitch)
            best, label = select(gaps < best, gaps, best), select(gaps < best, j, label)
        store(search.labels + (start + r), label)
        store(out + r, best)
    if tame != 0xFFFF and not search.codes.checked:
        search.codes.alarm[0] = WILD
