"""One pass over narrow rows with few centres, where measuring every pair is quicker than encoding a row."""

import math
from typing import Any

from numba import float32, float64, int32

from .codes import WILD
from .jit import inline, routine, task
from .rows import Rows, read_rows, row_at
from .scratch import Scratch
from .search import Search, run_sequel
from .structs import F64, I32
from .vectors import (
    Vec,
    absolute,
    bits,
    convert,
    load,
    load_apart,
    local,
    prefetch_span,
    repeat,
    select,
    splat,
    store,
    view,
)

_COLUMNS = 28  # with more, a batch of rows is no longer a multiple of sixteen
_TERMS = 160
_ROOM = 16 * _COLUMNS


def suits(k: int, d: int) -> bool:
    return d <= _COLUMNS and k * (d + 1) <= _TERMS


@task
def label_tiles(search: Search, scratch: Scratch, run: int) -> None:
    """Each tile's gaps are left in `scratch.floats`, for any sequel."""
    codes, rows = search.codes, search.codes.rows
    for index in range(run * codes.run, min((run + 1) * codes.run, codes.tiles)):
        if codes.alarm[0]:
            return
        start = index * codes.tile
        count, first = min(codes.tile, rows.n - start), row_at(rows, start)
        labels, gaps = search.labels + start, view(scratch.floats, float64)
        if rows.plain == 4 and not count & 15:
            _label(search, view(first, float32), 4, rows.row_stride // 4, count, labels, gaps)
        elif rows.plain == 8 and not count & 15:
            _label(search, view(first, float64), 8, rows.row_stride // 8, count, labels, gaps)
        else:
            for r in range(0, count, rows.batch):
                size = min(rows.batch, count - r)
                read_rows(rows, start + r, scratch.counting, size, scratch.rows, scratch.blank)
                _label(search, scratch.rows, 8, rows.pitch, size, labels + r, gaps + r)
        run_sequel(search, scratch, index)


@inline
def _term(rows: Rows, step: Vec) -> Vec:
    return absolute(step) if rows.manhattan else step * step


@inline
def _gaps(rows: Rows, columns: F64, center: F64) -> Vec:
    """From sixteen rows, added up in NumPy's order: eight running sums, their tree, and then the rest."""
    gaps, whole = splat(0, float64, 16), rows.d & ~7
    if whole:
        sums, parts = splat(0, float64, 128), local(float64, 128)
        for f in range(0, whole, 8):
            sums += _term(rows, load(columns + 16 * f, 128) - repeat(load(center + f, 8), 16))
        store(parts, sums)
        low = (load(parts, 16) + load(parts + 16, 16)) + (load(parts + 32, 16) + load(parts + 48, 16))
        high = (load(parts + 64, 16) + load(parts + 80, 16)) + (load(parts + 96, 16) + load(parts + 112, 16))
        gaps = low + high
    for f in range(whole, rows.d):
        gaps += _term(rows, load(columns + 16 * f, 16) - center[f])
    return gaps


@routine
def _label(search: Search, first: Any, size: int, stride: int, count: int, labels: I32, out: F64) -> None:
    """Sixteen rows at a time, one a lane. They are `stride` values of `size` bytes apart."""
    rows, panels, columns, tame = search.codes.rows, search.panels, local(float64, _ROOM), 0xFFFF
    for r in range(0, count, 16):
        prefetch_span(first + (r + 64) * stride, 16 * stride * size * (rows.d > 7))
        for f in range(rows.d):
            values = convert(load_apart(first + (r * stride + f), 16, stride * size), float64)
            store(columns + 16 * f, values)
            tame &= bits(absolute(values) < 1e30)
        best, label = splat(math.inf, float64, 16), splat(0, int32, 16)
        for j in range(panels.k):
            gaps = _gaps(rows, columns, panels.exact + j * rows.pitch)
            best, label = select(gaps < best, gaps, best), select(gaps < best, j, label)
        store(labels + r, label)
        store(out + r, best)
    if tame != 0xFFFF and not search.codes.checked:
        search.codes.alarm[0] = WILD
