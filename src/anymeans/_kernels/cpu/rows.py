"""Reading rows of any type and layout into float64, and the exact arithmetic on them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import float32, float64, from_dtype, int64, uint8, uint32

from ..._core.block import BFLOAT16
from ..._core.metrics import unit_limit
from .jit import Entry, call_address, inline, renamed, routine
from .processor import HAS_FMA
from .structs import F64, I32, U8, U16, Struct
from .vectors import (
    Vec,
    absolute,
    bits,
    convert,
    lane,
    load,
    load_apart,
    load_first,
    local,
    multiply_add,
    prefetch,
    prefetch_apart,
    prefetch_span,
    select,
    splat,
    sqrt,
    store,
    swap_bytes,
    total,
    view,
)

# After a row's values, a buffer has room for: its squared norm, its pull, its weight if blank, and a one.
SQUARE, PULL, IDLE, ONE = range(4)
_COLUMNS_AHEAD = 16
_PLAIN = {np.dtype(np.float32), np.dtype(np.float64)}
UNIT_LIMIT = unit_limit(np.finfo(np.float64).max)


class Rows(Struct):
    array: U8
    row_stride: int
    column_stride: int
    row_bytes: int  # zero unless a row is contiguous
    value_bytes: int  # likewise
    plain: int  # 4 or 8 if the metric sees the rows as the contiguous floats that they are, and else zero
    reader: int
    n: int
    d: int
    pitch: int  # values from one row of a buffer to the next
    batch: int  # rows in a buffer
    unit: bool
    multiplies: bool  # rather than divides, to normalise
    remembers: bool  # for contiguous unit rows
    norms: F64  # zero until known
    manhattan: bool
    weighted: bool
    weights: F64
    leaves: I32  # the order of a sum over the columns; see `_leaves`

    def __init__(self, array: np.ndarray, metric: str, weights: np.ndarray | None = None) -> None:
        d = array.shape[1]
        pitch = (d + 4 + 15) // 16 * 16
        super().__init__(d=d, pitch=pitch, unit=metric == "cosine", manhattan=metric == "manhattan")
        self.leaves = _leaves(d)
        self.weighted = weights is not None
        self.weights = None if weights is None else np.require(weights, np.float64, ["C", "A"])
        self._layout: Any = None
        self.longest_batch = 256
        self.point_at(array)
        self.longest_batch = self.batch

    def point_at(self, array: np.ndarray) -> None:
        self.array, layout = array, (array.shape, array.strides, array.dtype)
        if layout == self._layout:
            return
        self._layout = layout
        self.n = len(array)
        self.row_stride, self.column_stride = array.strides
        self.value_bytes = array.itemsize * (self.d == 1 or self.column_stride == array.itemsize)
        self.row_bytes = self.d * self.value_bytes
        in_place = self.row_bytes and not self.unit and self.row_stride % array.itemsize == 0
        self.plain = array.itemsize if in_place and array.dtype in _PLAIN else 0
        self.multiplies = HAS_FMA and self.unit and self.d > 16 and array.itemsize <= 4
        self.reader = _reader(array.dtype).address
        # Column by column, only many rows at once use whole cache lines.
        by_columns = min(2**19 // self.pitch, max(64, min(2**14 // self.pitch, self.n // 1024) & -64))
        batch = min(32, 1024 // self.pitch) if self.row_bytes else by_columns
        self.batch = max(1, min(batch, self.longest_batch))


@cache
def _leaves(d: int) -> np.ndarray:
    """NumPy's pairwise summation as pairs: a run's length, and how many partial sums merge after it.

    Keeping to NumPy's order gives the portable kernel's bits, so near-ties fall the same way in both.
    """

    def split(count: int) -> list[int]:
        if count <= 128:
            return [count, 0]
        half = count // 16 * 8
        *runs, merges = split(half) + split(count - half)
        return [*runs, merges + 1]

    return np.array(split(d), np.int32)


def _column_sum(name: str, term: Callable[[Any, Any], Any]) -> Callable[[Rows, F64, F64], float]:
    step = inline(renamed(f"{name}_term")(term))

    @inline
    @renamed(f"{name}_run")
    def run(a: Any, b: F64, count: int) -> float:
        result, whole = 0.0, count & ~7
        if whole:
            sums = step(convert(load(a, 8), float64), load(b, 8))
            for f in range(8, whole, 8):
                sums += step(convert(load(a + f, 8), float64), load(b + f, 8))
            result = total(sums)
        for f in range(whole, count):
            result += lane(step(convert(load(a + f, 1), float64), load(b + f, 1)), 0)
        return result

    @routine
    @renamed(f"{name}_runs")
    def runs(rows: Rows, a: Any, b: F64) -> float:
        stack, depth, f, leaf = local(float64, 32), 0, 0, rows.leaves
        while f < rows.d:
            value = run(a + f, b + f, int64(leaf[0]))
            for _ in range(leaf[1]):
                depth -= 1
                value += stack[depth]
            stack[depth] = value
            depth, f, leaf = depth + 1, f + leaf[0], leaf + 2
        return stack[0]

    @inline
    @renamed(name)
    def summed(rows: Rows, a: Any, b: F64) -> float:
        return run(a, b, rows.d) if rows.d <= 128 else runs(rows, a, b)

    return summed


dot = _column_sum("dot", lambda a, b: a * b)
squared_gap = _column_sum("squared_gap", lambda a, b: (a - b) * (a - b))
absolute_gap = _column_sum("absolute_gap", lambda a, b: absolute(a - b))


@inline
def gap(rows: Rows, a: Any, b: F64) -> float:
    """`a` may point at float32 values too."""
    return absolute_gap(rows, a, b) if rows.manhattan else squared_gap(rows, a, b)


@inline
def length(rows: Rows, gap: float) -> float:
    """The distance that goes with a gap, which obeys the triangle inequality."""
    return gap if rows.manhattan else math.sqrt(gap)


@inline
def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    grown = a + b
    seen = grown - a
    return grown, (a - (grown - seen)) + (b - seen)


@inline
def row_at(rows: Rows, row: int) -> U8:
    return rows.array + row * rows.row_stride


@inline
def row_gap(rows: Rows, row: int, copy: F64, b: F64) -> float:
    """The gap from a row: in place if the rows are plain, and otherwise from the `copy` that was read."""
    if rows.plain == 4:
        return gap(rows, view(row_at(rows, row), float32), b)
    return gap(rows, view(row_at(rows, row), float64) if rows.plain else copy, b)


@inline
def _from_half(raw: Vec) -> Vec:
    # By bits, since not every processor has the instruction.
    wide = convert(raw, uint32)
    magnitude = (wide & 0x7FFF) << 13
    value = select(
        magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, view(view(magnitude, float32) * 2.0**112, uint32)
    )
    return convert(view(value | ((wide & 0x8000) << 16), float32), float64)


@inline
def _from_bfloat(raw: Vec) -> Vec:
    return convert(view(convert(raw, uint32) << 16, float32), float64)


@inline
def _from_plain(raw: Vec) -> Vec:
    return convert(raw, float64)


@inline
def _divided(rows: Rows, values: Vec, norm: float) -> Vec:
    if not rows.multiplies:
        return values / norm
    # This gives the very bits of a division, barring underflow (Brisebarre, Muller and Raina 2004).
    inverse = splat(1 / norm, float64, 8)
    guess = values * inverse
    return multiply_add(multiply_add(guess, splat(-norm, float64, 8), values), inverse, guess)


@cache
def decoder(dtype: np.dtype) -> tuple[str, Any, Any]:
    """A name for this type, the unsigned one to load it as, and the function that widens what was loaded."""
    size, name = dtype.itemsize, dtype.name + "_swapped" * (not dtype.isnative)
    widen = _from_bfloat if dtype == BFLOAT16 else _from_half if dtype.name == "float16" else _from_plain
    stored = from_dtype(np.dtype(f"u{size}"))
    kind = from_dtype(dtype.newbyteorder("=")) if widen is _from_plain and dtype.kind != "b" else stored
    order = inline(
        renamed(f"order_{name}")((lambda raw: raw) if dtype.isnative else (lambda raw: swap_bytes(raw)))
    )
    return name, stored, inline(renamed(f"decode_{name}")(lambda raw: widen(view(order(raw), kind))))


@cache
def _reader(dtype: np.dtype) -> Entry:
    """The loop that widens picked rows into a buffer, dividing contiguous ones by any `norm` but zero."""
    size, (name, stored, decode) = dtype.itemsize, decoder(dtype)

    @renamed(f"read_{name}")
    def read(rows: Rows, first: U8, picks: U16, count: int, out: F64, norm: float) -> None:
        d, pitch, whole = rows.d, rows.pitch, rows.d & ~7
        if not rows.row_bytes:
            # A run's coming columns are sent for one at a time, and a scattered row's eight at once.
            run = rows.row_stride == size and count > 1 and picks[count - 1] - picks[0] == count - 1
            for f in range(0, whole, 8):
                column = first + f * rows.column_stride
                sent = 0 if run and f + _COLUMNS_AHEAD < whole else 8
                for i in range(count):
                    if sent * count <= 8 * i:
                        coming = column + (_COLUMNS_AHEAD + sent) * rows.column_stride
                        prefetch_span(coming + picks[0] * size, count * size)
                        sent += 1
                    at = view(column + picks[i] * rows.row_stride, stored)
                    if not run and f + 8 < whole:
                        prefetch_apart(view(at, uint8) + 8 * rows.column_stride, 8, rows.column_stride)
                    store(out + (i * pitch + f), decode(load_apart(at, 8, rows.column_stride)))
            for f in range(whole, d):
                column = first + f * rows.column_stride
                for i in range(count):
                    store(
                        out + (i * pitch + f),
                        decode(load(view(column + picks[i] * rows.row_stride, stored), 1)),
                    )
            return
        for i in range(count):
            row, to = view(first + picks[i] * rows.row_stride, stored), out + i * pitch
            if norm:
                for f in range(0, whole, 8):
                    store(to + f, _divided(rows, decode(load(row + f, 8)), norm))
            else:
                for f in range(0, whole, 8):
                    store(to + f, decode(load(row + f, 8)))
            if whole < d:
                rest = decode(load_first(row + whole, 8, d - whole))
                store(to + whole, _divided(rows, rest, norm) if norm else rest)

    return Entry(read)


@routine
def normalise(rows: Rows, row: F64) -> float:
    """Scale a row to unit length. Returns its norm, or -1 if that is out of range."""
    squares, d = dot(rows, row, row), rows.d
    extreme = squares > UNIT_LIMIT or squares < 1 / UNIT_LIMIT
    if extreme:
        factor = 1 / UNIT_LIMIT if squares > 1 else UNIT_LIMIT
        for f in range(0, d, 8):
            store(row + f, load(row + f, 8) * factor)
        squares = dot(rows, row, row)
    if squares == 0:
        return 0.0
    norm = math.sqrt(squares)
    for f in range(0, d, 8):
        store(row + f, _divided(rows, load(row + f, 8), norm))
    return -1.0 if extreme else norm


@inline
def _normalise_eight(rows: Rows, first: F64) -> bool:
    """`normalise` for rows of under eight columns, one a lane. It declines if any norm is out of range."""
    squares, norms = splat(0, float64, 8), local(float64, 8)
    for f in range(rows.d):
        column = load_apart(first + f, 8, 8 * rows.pitch)
        squares += column * column
    if bits((squares <= UNIT_LIMIT) & (squares >= 1 / UNIT_LIMIT)) != 0xFF:
        return False
    store(norms, sqrt(squares))
    for i in range(8):
        store(first + i * rows.pitch, load(first + i * rows.pitch, 8) / norms[i])
    return True


@routine
def read_rows(rows: Rows, start: int, picks: U16, count: int, out: F64, blank: U8) -> None:
    """Rows `start + picks[i]` as the metric sees them. A buffer's padding stays zero."""
    if rows.remembers:
        for i in range(count):
            row, norms = out + i * rows.pitch, rows.norms + (start + picks[i])
            norm = norms[0]  # read once, as another thread may be finding it
            call_address(rows.reader, (rows, row_at(rows, start), picks + i, 1, row, norm))
            if not norm:
                norm = normalise(rows, row)
                norms[0] = max(norm, 0.0)
            blank[i] = norm == 0
        return
    call_address(rows.reader, (rows, row_at(rows, start), picks, count, out, 0.0))
    for first in range(0, count if rows.unit else 0, 8):
        if rows.d < 8 and first + 8 <= count and _normalise_eight(rows, out + first * rows.pitch):
            store(blank + first, splat(0, uint8, 8))
            continue
        for i in range(first, min(first + 8, count)):
            blank[i] = normalise(rows, out + i * rows.pitch) == 0


@inline
def read_batch(rows: Rows, start: int, picks: U16, first: int, listed: int, out: F64, blank: U8) -> int:
    """Read the batch at `first` of `listed` picks, and send for the next. Returns its size."""
    size = _look_ahead(rows, start, picks, first, listed)
    read_rows(rows, start, picks + first, size, out, blank)
    return size


@inline
def open_batch(rows: Rows, start: int, picks: U16, first: int, listed: int, out: F64, blank: U8) -> int:
    """`read_batch` for `row_gap`, which needs no copy of plain rows."""
    if rows.plain:
        return _look_ahead(rows, start, picks, first, listed)
    return read_batch(rows, start, picks, first, listed, out, blank)


@inline
def _look_ahead(rows: Rows, start: int, picks: U16, first: int, listed: int) -> int:
    """Send for the batch after the one at `first`, and return this one's size."""
    stop = min(first + rows.batch, listed)
    _send_for(rows, start, picks, stop if first else 0, min(stop + rows.batch, listed))
    return stop - first


@routine
def _send_for(rows: Rows, start: int, picks: U16, first: int, stop: int) -> None:
    for i in range(first, stop if rows.row_bytes else first):
        prefetch_span(row_at(rows, start + picks[i]), min(rows.row_bytes, 4096))
        if rows.remembers:
            prefetch(rows.norms + (start + picks[i]))
