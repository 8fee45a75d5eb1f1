"""Float64 gaps and dot products from rows to a strip of points that lies across the lanes."""

from typing import Any

from numba import float64, int32

from .jit import inline
from .processor import LANES
from .structs import F64
from .vectors import (
    Vec,
    absolute,
    iota,
    load,
    local,
    minimum,
    multiply_add,
    offsets,
    repeat,
    splat,
    store,
    take,
    tile,
)

STRIP = 8 if LANES == 8 else 2 * LANES  # four registers of float64, or two where there are only sixteen
MEETING = 4  # rows that meet a strip at once
GAPS_AT_ONCE = MEETING * STRIP


@inline
def strip_gaps(strip: F64, rows: F64, pitch: int, count: int, d: int, manhattan: bool, out: F64) -> int:
    """Write the gaps from a (d, STRIP) strip to the first few of `count` rows, and say how many that was."""
    starts, gaps = _starts(pitch, count), splat(0, float64, GAPS_AT_ONCE)
    if manhattan:
        for f in range(d):
            gaps += absolute(_differences(strip, rows, starts, f))
    else:
        for f in range(d):
            step = _differences(strip, rows, starts, f)
            gaps = multiply_add(step, step, gaps)
    store(out, gaps)
    return min(count, MEETING)


@inline
def strip_dots(strip: F64, rows: F64, pitch: int, count: int, d: int) -> Vec:
    """In the order of `strip_gaps`. The last of too few rows is repeated."""
    starts, dots = _starts(pitch, count), splat(0, float64, GAPS_AT_ONCE)
    for f in range(d):
        dots = multiply_add(_points(strip, f), repeat(take(rows + f, starts), STRIP), dots)
    return dots


@inline
def _starts(pitch: int, count: int) -> Any:
    picks = local(int32, MEETING)
    store(picks, minimum(iota(MEETING), count - 1))
    return offsets(picks, MEETING, pitch)


@inline
def _points(strip: F64, f: int) -> Vec:
    return tile(load(strip + f * STRIP, STRIP), MEETING)


@inline
def _differences(strip: F64, rows: F64, starts: Any, f: int) -> Vec:
    return _points(strip, f) - repeat(take(rows + f, starts), STRIP)
