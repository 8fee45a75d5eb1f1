"""Rows as small integers, each with a proven limit on how far rounding has moved it.

A row `x` is shifted and scaled to `y = (x - origin) * gain`, and stored as `scale * code`, where the code
has one or two bytes a column. Where that is too coarse, and under Manhattan, the code is `y` in float32.
All bounds in this package are distances in the units of `y`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int16, int32, uint8

from ..._core.block import Block
from .jit import inline, routine
from .processor import INT8_SPAN, ROW_BIAS
from .rows import Rows, read_batch
from .scratch import STEP, WILD, Scratch
from .structs import F32, F64, I32, Struct, aligned
from .vectors import (
    Vec,
    absolute,
    convert,
    greatest,
    load,
    maximum,
    multiply_add,
    select,
    splat,
    sqrt,
    store,
    total,
    view,
)

ROUNDOFF = 2.0**-24
FAR = 1e30  # the error of a point too remote to encode: no bound then excludes anything
BLANK = math.inf  # the error that marks an all-zero row under cosine
FLOOR = 2.0**-40  # part of every error, so that underflow needs no other care
_RANGE = 2.0**100  # of a squared norm
_LONGEST_CODE = 32700.0  # keeps every column in an int16, and every dot product in an int32
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits
SLACK = 32 * 2**20  # bytes, of the fixed part of the memory promise


class Code(NamedTuple):
    """Where a run of encoded rows is."""

    words: Any
    scale: Any
    norm: Any  # of `scale * code`
    error: Any  # at least its distance from `y`


class Codes(Struct):
    """A block's rows, encoded a tile at a time on the first pass, or on every pass if they are not `kept`."""

    rows: Rows
    origin: F64
    gain: float
    floating: bool  # float32 rather than integers
    narrow: bool  # int8 rather than int16
    width: int  # 32-bit words in a code
    tile: int  # rows
    tiles: int
    run: int  # tiles that one thread takes at a time
    kept: bool
    ready: bool
    checked: bool  # the rows are known to be valid, even those out of range
    words: I32
    stats: F32

    def __init__(self, block: Block, rows: Rows, tile: int) -> None:
        super().__init__(rows=rows, tile=tile, kept=False, ready=False, checked=False)
        self.block, self.tiles = block, -(-rows.n // tile)
        sample = block.rows(slice(0, rows.n, rows.n // 64 + 1))
        if not 1e-30 < np.abs(sample).max() < 1e30 or block.heaviest < 1e-100:
            self.check()
        # Trimming keeps outliers from dragging the origin away from the rest.
        cut = (len(sample) + 5) // 8
        middle = np.sort(sample, axis=0)[cut : len(sample) - cut]
        self.origin = np.zeros(rows.pitch)
        self.origin[: rows.d] = middle.sum(axis=0) / len(middle)
        reaches = np.sort(np.abs(sample - self.origin[: rows.d]).max(axis=1))
        typical = reaches[len(reaches) // 2] or reaches[-1] or np.abs(sample).max() or block.peak
        self.gain = 2.0 ** min(-math.frexp(typical)[1], 400)

    def share_out(self, k: int) -> int:
        """Cut the tiles into runs, and count them. A run is never so long that Ctrl-C would have to wait."""
        self.run = max(1, min(8, self.tiles // 48, 2**27 // (self.tile * k * self.rows.d)))
        return -(-self.tiles // self.run)

    def check(self) -> None:
        _ = self.block.peak
        self.checked = True

    def use(self, kind: str) -> None:
        """Make codes of "int8", "int16", "float32" or "manhattan" (also float32) from now on."""
        self.kind, self.narrow, self.floating = kind, kind == "int8", not kind.startswith("int")
        size, span = (1, INT8_SPAN) if self.narrow else (4 if self.floating else 2, 1)
        self.width = -(-self.rows.d * size // (4 * span)) * span
        self.kept = self.ready = False
        self.words = self.stats = None

    def room(self, share: float) -> float:
        """The bytes a row left for its code and its lower bounds, within this share of the rows' own size."""
        block = self.block
        return share * block.resident * block.d * max(4, block.X.itemsize) + 8 + SLACK / block.n

    def keep(self) -> None:
        """Hold the codes from the next pass on, if the memory allows."""
        if not self.kept and 4 * self.width + (4 if self.block.resident else 8) <= self.room(0.5):
            self.words = aligned(self.tiles * (self.tile * self.width + STEP), np.int32, zeroed=False)
            self.stats = aligned(3 * self.tiles * (self.tile + STEP), np.float32)
            self.kept = True

    def make_room(self, size: int) -> None:
        """Let the codes go, to be made again, if `size` more bytes a row would break the memory promise."""
        if self.kept and 4 * self.width + 4 + size > self.room(0.5):
            self.use(self.kind)


@inline
def encode(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code) -> None:
    """Encode the first `count` rows of `scratch.rows`. Each output needs 64 bytes to spare."""
    if codes.floating:
        _as_floats(codes, scratch, count, out)
    else:
        _as_integers(codes, scratch, count, bias, out)


@inline
def _shifted(codes: Codes, scratch: Scratch, i: int, f: int) -> Vec:
    x = load(scratch.rows + (i * codes.rows.pitch + f), 16)
    return convert((x - load(codes.origin + f, 16)) * codes.gain, float32)


@routine
def _as_floats(codes: Codes, scratch: Scratch, count: int, out: Code) -> None:
    for i in range(count):
        sums = splat(0, float32, 16)
        for f in range(0, codes.rows.d, 16):
            y = _shifted(codes, scratch, i, f)
            store(
                view(out.words, float32) + (i * codes.width + f),
                select(absolute(y) < math.sqrt(_RANGE), y, 0),
            )
            sums += absolute(y) if codes.rows.manhattan else y * y
        norm = total(sums) if codes.rows.manhattan else math.sqrt(total(sums))
        tame = norm < math.sqrt(_RANGE)
        out.norm[i], out.error[i] = (norm, norm * (4 * ROUNDOFF) + FLOOR) if tame else (float32(0), FAR)


@routine
def _as_integers(codes: Codes, scratch: Scratch, count: int, bias: int, out: Code) -> None:
    d, pitch, room = codes.rows.d, codes.rows.pitch, codes.rows.batch + STEP
    squares, scales, inverses, misses = (
        scratch.floats,
        scratch.floats + room,
        scratch.floats + 2 * room,
        scratch.floats + 3 * room,
    )
    zeros = splat(0, float32, 16)
    for i in range(count):
        top, square = zeros, zeros
        for f in range(0, d, 16):
            y = _shifted(codes, scratch, i, f)
            store(scratch.narrow + (i * pitch + f), y)
            top, square = maximum(top, absolute(y)), multiply_add(y, y, square)
        squares[i], scales[i] = total(square), greatest(top) if codes.narrow else float32(0)

    for i in range(0, count, 8):
        scale = maximum(load(scales + i, 8) / 127, sqrt(load(squares + i, 8)) / _LONGEST_CODE + 2.0**-60)
        store(scales + i, scale)
        store(inverses + i, 1 / scale)

    lengths = view(inverses, int32)
    for i in range(count):
        inverse, step = splat(inverses[i], float32, 16), splat(-scales[i], float32, 16)
        miss, length, words = zeros, splat(0, int32, 16), out.words + i * codes.width
        for f in range(0, d, 16):
            y = load(scratch.narrow + (i * pitch + f), 16)
            shifted = y * inverse + _ROUNDER
            code = view(shifted, int32) - 0x4B400000
            rest = multiply_add(shifted - _ROUNDER, step, y)
            miss, length = multiply_add(rest, rest, miss), length + code * code
            if codes.narrow:
                store(view(words, uint8) + f, convert(code + bias, uint8))
            else:
                store(view(words, int16) + f, convert(code, int16))
        misses[i], lengths[i] = total(miss), total(length)

    growth = 1 + (d + 64) * ROUNDOFF
    for i in range(0, count, 8):
        square, scale = load(squares + i, 8), load(scales + i, 8)
        tame = square < _RANGE
        error = sqrt(load(misses + i, 8)) * growth + sqrt(square) * (4 * ROUNDOFF) + FLOOR
        store(out.scale + i, select(tame, scale, 0))
        store(out.norm + i, select(tame, sqrt(convert(load(lengths + i, 8), float32)) * scale, 0))
        store(out.error + i, select(tame, error, FAR))


@inline
def code_at(words: I32, stats: F32, tile: int) -> Code:
    return Code(words, stats, stats + (tile + STEP), stats + 2 * (tile + STEP))


@routine
def _encode_tile(codes: Codes, scratch: Scratch, start: int, count: int, code: Code) -> None:
    rows = codes.rows
    for r in range(0, count, rows.batch):
        size = read_batch(rows, start, scratch.counting, r, count, scratch.rows, scratch.blank)
        encode(
            codes,
            scratch,
            size,
            ROW_BIAS,
            Code(code.words + r * codes.width, code.scale + r, code.norm + r, code.error + r),
        )
        if rows.unit:
            for i in range(size):
                if scratch.blank[i]:
                    code.error[r + i] = BLANK
    if not codes.checked:
        wild = 0
        for r in range(count):
            wild |= code.error[r] == float32(FAR)
        scratch.counts[WILD] |= wild


@inline
def open_tile(codes: Codes, scratch: Scratch, index: int) -> tuple[int, int, Code]:
    """A tile's first row, its number of rows, and their codes. No rows, once one needs checking."""
    start = index * codes.tile
    count = min(codes.tile, codes.rows.n - start)
    code = code_at(scratch.words, scratch.stats, codes.tile)
    if codes.kept:
        code = code_at(
            codes.words + (start * codes.width + index * STEP),
            codes.stats + 3 * (start + index * STEP),
            codes.tile,
        )
    if not codes.ready and not scratch.counts[WILD]:
        _encode_tile(codes, scratch, start, count, code)
    return start, 0 if scratch.counts[WILD] else count, code
