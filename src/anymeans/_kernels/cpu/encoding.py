"""Making the codes that `codes` describes.

Adding up a vector's lanes takes longer than encoding a short row, so each row leaves a vector of partial
sums, and those of eight rows are folded together.
"""

import math
from functools import cache
from typing import Any

from numba import float32, float64, int16, int32, uint8

from .codes import BLANK, FAR, FLOOR, ROUNDOFF, WILD, Code, Codes
from .jit import Entry, call_address, inline, renamed, routine
from .processor import ROW_BIAS
from .rows import read_rows, row_at
from .scratch import STEP, Scratch
from .structs import F32, I32, U8
from .vectors import (
    absolute,
    bits,
    convert,
    greatest,
    iota,
    load,
    load_first,
    maximum,
    multiply_add,
    prefetch,
    select,
    splat,
    sqrt,
    store,
    totals,
    view,
)

_RANGE = 2.0**100  # of a squared norm
_LONGEST_CODE = 32700.0  # keeps every column in an int16, and every dot product in an int32
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
_WIDE = 16  # columns at a time. Rows that fit in 4 or 8 lanes are done in one step of those.
_LEAD = 8192  # bytes past the next batch at which rows are sent for


@inline
def _send_for(codes: Codes, row: U8, f: int) -> None:
    """Ask for 16 values of a row that is coming. The loops that do so would leave the memory idle."""
    prefetch(row + f * codes.rows.value_bytes)
    if codes.rows.value_bytes == 8:
        prefetch(row + (f * 8 + 64))


def _shifter(lanes: int) -> Any:
    @routine
    @renamed(f"shift_{lanes}")
    def shift(codes: Codes, scratch: Scratch, first: Any, stride: int, origin: Any, count: int) -> None:
        """Write `y` to `scratch.narrow`, for rows of the origin's type that are `stride` values apart."""
        d, pitch = codes.rows.d, codes.rows.pitch
        last = (d - 1) & -lanes if lanes == _WIDE else 0
        for i in range(count):
            row, to = first + i * stride, scratch.narrow + i * pitch
            offset = load_first(row + last, lanes, d - last) - load(origin + last, lanes)
            y = convert(offset * codes.gain, float32)
            store(to + last, y)
            top, square = absolute(y), y * y
            for f in range(0, last, lanes):
                y = convert((load(row + f, lanes) - load(origin + f, lanes)) * codes.gain, float32)
                store(to + f, y)
                top, square = maximum(top, absolute(y)), square + y * y
            store(scratch.partials + lanes * i, square)
            if codes.narrow:
                scratch.floats[i] = greatest(top)

    return shift


def _float_coder(lanes: int) -> Any:
    block = 8 * lanes

    @routine
    @renamed(f"as_floats_{lanes}")
    def as_floats(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code, coming: U8) -> None:
        rows, limit = codes.rows, math.sqrt(_RANGE)
        for i in range(count):
            sums, words = splat(0, float32, lanes), view(out.words, float32) + i * codes.width
            for f in range(0, rows.d if lanes == _WIDE else 1, lanes):
                _send_for(codes, coming + i * rows.row_stride, f)
                y = load(scratch.narrow + (i * rows.pitch + f), lanes)
                store(words + f, select(absolute(y) < limit, y, 0))
                sums += absolute(y)
            if rows.manhattan:
                store(scratch.partials + lanes * i, sums)
        for i in range(0, count, 8):
            sizes = totals(load(scratch.partials + lanes * i, block), 8)
            norm = sizes if rows.manhattan else sqrt(sizes)
            store(out.norm + i, select(norm < limit, norm, 0))
            store(out.error + i, select(norm < limit, norm * (4 * ROUNDOFF) + FLOOR, FAR))

    return as_floats


def _integer_coder(lanes: int) -> Any:
    block = 8 * lanes

    @routine
    @renamed(f"as_integers_{lanes}")
    def as_integers(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code, coming: U8) -> None:
        d, pitch, room = codes.rows.d, codes.rows.pitch, codes.rows.batch + STEP
        scales, squares, inverses = scratch.floats, scratch.floats + room, scratch.floats + 2 * room
        misses, lengths = scratch.partials, view(scratch.partials + lanes * room, int32)
        for i in range(0, count, 8):
            square = totals(load(scratch.partials + lanes * i, block), 8)
            scale = sqrt(square) * (1 / _LONGEST_CODE) + 2.0**-60
            if codes.narrow:
                scale = maximum(load(scales + i, 8) * (1 / 127), scale)
            store(squares + i, square)
            store(scales + i, scale)
            store(inverses + i, 1 / scale)

        rounder = splat(_ROUNDER + bias * codes.narrow, float32, lanes)
        for i in range(count):
            inverse, step = splat(inverses[i], float32, lanes), splat(-scales[i], float32, lanes)
            miss, length = splat(0, float32, lanes), splat(0, int32, lanes)
            row, words = scratch.narrow + i * pitch, out.words + i * codes.width
            for f in range(0, d if lanes == _WIDE else 1, lanes):
                _send_for(codes, coming + i * codes.rows.row_stride, f)
                y = load(row + f, lanes)
                shifted = multiply_add(y, inverse, rounder)
                code = view(shifted, int32) - view(rounder, int32)
                rest = multiply_add(shifted - rounder, step, y)
                miss, length = miss + rest * rest, length + code * code
                if codes.narrow:
                    store(view(words, uint8) + f, convert(view(shifted, int32), uint8))
                else:
                    store(view(words, int16) + f, convert(code, int16))
            store(misses + lanes * i, miss)
            store(lengths + lanes * i, length)

        growth = 1 + (d + 64) * ROUNDOFF
        for i in range(0, count, 8):
            square, scale = load(squares + i, 8), load(scales + i, 8)
            tame, missed = square < _RANGE, sqrt(totals(load(misses + lanes * i, block), 8))
            error = missed * growth + sqrt(square) * (4 * ROUNDOFF) + FLOOR
            norm = sqrt(convert(totals(load(lengths + lanes * i, block), 8), float32)) * scale
            store(out.scale + i, select(tame, scale, 0))
            store(out.norm + i, select(tame, norm, 0))
            store(out.error + i, select(tame, error, FAR))

    return as_integers


@cache
def _encoder(floating: bool, lanes: int) -> Entry:
    """The loop that encodes rows of float32 or float64, `lanes` columns at a time."""
    shift, finish = _shifter(lanes), (_float_coder if floating else _integer_coder)(lanes)

    @renamed(f"encode_{'floats' if floating else 'integers'}_{lanes}")
    def encode_rows(
        codes: Codes,
        scratch: Scratch,
        first: U8,
        size: int,
        stride: int,
        count: int,
        bias: int,
        coming: U8,
        words: I32,
        scale: F32,
        norm: F32,
        error: F32,
    ) -> None:
        if size == 4:
            shift(codes, scratch, view(first, float32), stride // 4, codes.narrow_origin, count)
        else:
            shift(codes, scratch, view(first, float64), stride // 8, codes.origin, count)
        finish(codes, scratch, count, bias, Code(words, scale, norm, error), coming)

    return Entry(encode_rows)


def encoder_for(codes: Codes) -> Entry:
    d = codes.rows.d
    return _encoder(codes.floating, _WIDE if codes.narrow or d > 8 else 8 if d > 4 else 4)


@inline
def encode(codes: Codes, scratch: Scratch, bias: int, out: Code) -> None:
    """Encode the first row of `scratch.rows`. Each output needs 64 bytes to spare."""
    row = view(scratch.rows, uint8)
    call_address(
        codes.encoder, (codes, scratch, row, 8, 0, 1, bias, row, out.words, out.scale, out.norm, out.error)
    )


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
        source = first, codes.plain, rows.row_stride
        if not codes.plain:
            read_rows(rows, start + r, scratch.counting, size, scratch.rows, scratch.blank)
            source = view(scratch.rows, uint8), 8, 8 * rows.pitch
        out = code.words + r * codes.width, code.scale + r, code.norm + r, code.error + r
        call_address(codes.encoder, (codes, scratch, *source, size, ROW_BIAS, coming, *out))
        for i in range(size if rows.unit else 0):
            if scratch.blank[i]:
                code.error[r + i] = BLANK
    for r in range(0, 0 if codes.checked else count, STEP):
        if bits((load(code.error + r, STEP) == FAR) & (iota(STEP) < count - r)):
            codes.alarm[0] = WILD


@inline
def tiles_of(codes: Codes, run: int) -> tuple[int, int]:
    """The range of tiles in one of the runs that `Codes.share_out` cut."""
    return run * codes.run, min((run + 1) * codes.run, codes.tiles)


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
