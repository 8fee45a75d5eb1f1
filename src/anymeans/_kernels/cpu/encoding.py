"""Making the codes that `codes` describes.

Adding up a vector's lanes takes longer than encoding a short row, so each row leaves a vector of partial
sums, and those of eight rows are folded together.
"""

import math
from typing import Any

from numba import float32, float64, int16, int32, uint8

from .codes import BLANK, FAR, FLOOR, ROUNDOFF, WILD, Code, Codes
from .jit import inline, routine
from .processor import ROW_BIAS
from .rows import read_rows, row_at
from .scratch import STEP, Scratch
from .structs import F32, I32, U8
from .vectors import (
    Vec,
    absolute,
    bits,
    convert,
    evens,
    greatest,
    iota,
    load,
    load_first,
    maximum,
    multiply_add,
    odds,
    prefetch,
    select,
    splat,
    sqrt,
    store,
    view,
)

_RANGE = 2.0**100  # of a squared norm
_LONGEST_CODE = 32700.0  # keeps every column in an int16, and every dot product in an int32
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_LEAD = 8192  # bytes past the next batch at which rows are sent for


@inline
def _totals(partials: Any) -> Vec:
    """The sums of eight runs of 16 values."""
    a = load(partials, 128)
    b = evens(a) + odds(a)
    c = evens(b) + odds(b)
    d = evens(c) + odds(c)
    return evens(d) + odds(d)


@routine
def _shift(codes: Codes, scratch: Scratch, first: Any, stride: int, origin: Any, count: int) -> None:
    """Write `y` to `scratch.narrow`, for rows of the origin's type that are `stride` values apart."""
    d, pitch = codes.rows.d, codes.rows.pitch
    last = (d - 1) & ~15
    for i in range(count):
        row, to = first + i * stride, scratch.narrow + i * pitch
        y = convert((load_first(row + last, 16, d - last) - load(origin + last, 16)) * codes.gain, float32)
        store(to + last, y)
        top, square = absolute(y), y * y
        for f in range(0, last, 16):
            y = convert((load(row + f, 16) - load(origin + f, 16)) * codes.gain, float32)
            store(to + f, y)
            top, square = maximum(top, absolute(y)), square + y * y
        store(scratch.partials + 16 * i, square)
        if codes.narrow:
            scratch.floats[i] = greatest(top)


@inline
def encode(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code) -> None:
    """Encode the first `count` rows of `scratch.rows`. Each output needs 64 bytes to spare."""
    _shift(codes, scratch, scratch.rows, codes.rows.pitch, codes.origin, count)
    _finish(codes, scratch, count, bias, out, view(scratch.rows, uint8))


@inline
def _finish(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code, coming: U8) -> None:
    if codes.floating:
        _as_floats(codes, scratch, count, out, coming)
    else:
        _as_integers(codes, scratch, count, bias, out, coming)


@inline
def _send_for(codes: Codes, row: U8, f: int) -> None:
    """Ask for 16 values of a row that is coming. The loops that do so would leave the memory idle."""
    prefetch(row + f * codes.rows.value_bytes)
    if codes.rows.value_bytes == 8:
        prefetch(row + (f * 8 + 64))


@routine
def _as_floats(codes: Codes, scratch: Scratch, count: int, out: Code, coming: U8) -> None:
    rows, limit = codes.rows, math.sqrt(_RANGE)
    for i in range(count):
        sums, words = splat(0, float32, 16), view(out.words, float32) + i * codes.width
        for f in range(0, rows.d, 16):
            _send_for(codes, coming + i * rows.row_stride, f)
            y = load(scratch.narrow + (i * rows.pitch + f), 16)
            store(words + f, select(absolute(y) < limit, y, 0))
            sums += absolute(y)
        if rows.manhattan:
            store(scratch.partials + 16 * i, sums)
    for i in range(0, count, 8):
        sizes = _totals(scratch.partials + 16 * i)
        norm = sizes if rows.manhattan else sqrt(sizes)
        store(out.norm + i, select(norm < limit, norm, 0))
        store(out.error + i, select(norm < limit, norm * (4 * ROUNDOFF) + FLOOR, FAR))


@routine
def _as_integers(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code, coming: U8) -> None:
    d, pitch, room = codes.rows.d, codes.rows.pitch, codes.rows.batch + STEP
    scales, squares, inverses = scratch.floats, scratch.floats + room, scratch.floats + 2 * room
    misses, lengths = scratch.partials, view(scratch.partials + 16 * room, int32)
    for i in range(0, count, 8):
        square = _totals(scratch.partials + 16 * i)
        scale = sqrt(square) * (1 / _LONGEST_CODE) + 2.0**-60
        if codes.narrow:
            scale = maximum(load(scales + i, 8) * (1 / 127), scale)
        store(squares + i, square)
        store(scales + i, scale)
        store(inverses + i, 1 / scale)

    rounder = splat(_ROUNDER + bias * codes.narrow, float32, 16)
    for i in range(count):
        inverse, step = splat(inverses[i], float32, 16), splat(-scales[i], float32, 16)
        miss, length, words = splat(0, float32, 16), splat(0, int32, 16), out.words + i * codes.width
        row, ahead = scratch.narrow + i * pitch, coming + i * codes.rows.row_stride
        for f in range(0, d, 16):
            _send_for(codes, ahead, f)
            y = load(row + f, 16)
            shifted = multiply_add(y, inverse, rounder)
            code = view(shifted, int32) - view(rounder, int32)
            rest = multiply_add(shifted - rounder, step, y)
            miss, length = miss + rest * rest, length + code * code
            if codes.narrow:
                store(view(words, uint8) + f, convert(view(shifted, int32), uint8))
            else:
                store(view(words, int16) + f, convert(code, int16))
        store(misses + 16 * i, miss)
        store(lengths + 16 * i, length)

    growth = 1 + (d + 64) * ROUNDOFF
    for i in range(0, count, 8):
        square, scale = load(squares + i, 8), load(scales + i, 8)
        tame = square < _RANGE
        error = sqrt(_totals(misses + 16 * i)) * growth + sqrt(square) * (4 * ROUNDOFF) + FLOOR
        store(out.scale + i, select(tame, scale, 0))
        store(out.norm + i, select(tame, sqrt(convert(_totals(lengths + 16 * i), float32)) * scale, 0))
        store(out.error + i, select(tame, error, FAR))


@inline
def code_at(words: I32, stats: F32, tile: int) -> Code:
    return Code(words, stats, stats + (tile + STEP), stats + 2 * (tile + STEP))


@routine
def _encode_tile(codes: Codes, scratch: Scratch, start: int, count: int, code: Code) -> None:
    rows = codes.rows
    lead = rows.batch + _LEAD // (rows.row_bytes + 1)
    for r in range(0, count, rows.batch):
        size, first = min(rows.batch, count - r), row_at(rows, start + r)
        coming = row_at(rows, start + r + lead) if rows.row_bytes else view(scratch.rows, uint8)
        if codes.plain == 4:
            _shift(codes, scratch, view(first, float32), rows.row_stride // 4, codes.narrow_origin, size)
        elif codes.plain == 8:
            _shift(codes, scratch, view(first, float64), rows.row_stride // 8, codes.origin, size)
        else:
            read_rows(rows, start + r, scratch.counting, size, scratch.rows, scratch.blank)
            _shift(codes, scratch, scratch.rows, rows.pitch, codes.origin, size)
        out = Code(code.words + r * codes.width, code.scale + r, code.norm + r, code.error + r)
        _finish(codes, scratch, size, ROW_BIAS, out, coming)
        for i in range(size if rows.unit else 0):
            if scratch.blank[i]:
                code.error[r + i] = BLANK
    for r in range(0, 0 if codes.checked else count, STEP):
        if bits((load(code.error + r, STEP) == FAR) & (iota(STEP) < count - r)):
            codes.alarm[0] = WILD


@inline
def open_tile(codes: Codes, scratch: Scratch, index: int) -> tuple[int, int, Code]:
    """A tile's first row, its number of rows, and their codes. No rows, once the alarm is raised."""
    start = index * codes.tile
    count = min(codes.tile, codes.rows.n - start)
    code = code_at(scratch.words, scratch.stats, codes.tile)
    if codes.kept:
        code = code_at(
            codes.words + (start * codes.width + index * STEP),
            codes.stats + 3 * (start + index * STEP),
            codes.tile,
        )
    if not codes.ready and not codes.alarm[0]:
        _encode_tile(codes, scratch, start, count, code)
    return start, 0 if codes.alarm[0] else count, code
