"""Reading rows on the device in float64, and the direct gaps that define the nearest centre."""

import importlib
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import HOST, Array, to_host
from ..._core.block import Block
from . import launch as device
from .launch import Config

AREA = tl.constexpr(512)  # values that a program works on at once: `AREA // WIDTH` rows by `WIDTH` columns
INF = tl.constexpr(float("inf"))

# The type of X is a value at run time, so each program is compiled once for all of them.
_KINDS = ("f4", "f8", "f2", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")


class Rows(NamedTuple):
    """A matrix of any type and strides, as programs take it. Its owner must keep it alive."""

    address: Any
    kind: Any  # its place in `_KINDS`
    n: Any
    d: Any
    row_step: Any  # in bytes
    column_step: Any
    absolute: Any  # gaps are Manhattan
    unit: Any  # a row is seen as `row * 2**(640 * shift) / length`; a blank row's length is zero
    shifts: Any
    lengths: Any


class Column(NamedTuple):
    """A float64 for each row. With a step of zero, all rows share one."""

    first: Any
    step: Any


def address_of(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def tiles(count: int, size: Any) -> int:
    return -(-count // int(getattr(size, "value", size)))


@triton.jit
def tile_rows(SIZE: tl.constexpr) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def _as(at: tl.tensor, mask: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    return tl.load(at.to(tl.pointer_type(TYPE)), mask, other=0).to(tl.float64)


@triton.jit
def load_raw(rows: Rows, i: tl.tensor, f: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Rows `i` by columns `f`, with zeros outside the mask."""
    at = rows.address + i[:, None] * rows.row_step + f[None, :] * rows.column_step
    # Flattened, neighbouring threads take neighbouring columns. Left alone, each would take a row.
    at, mask = tl.ravel(at), tl.ravel(mask)
    if rows.kind == 0:
        x = _as(at, mask, tl.float32)
    elif rows.kind == 1:
        x = _as(at, mask, tl.float64)
    elif rows.kind == 2:
        x = _as(at, mask, tl.float16)
    elif rows.kind == 3:
        x = _as(at, mask, tl.uint8)
    elif rows.kind == 4:
        x = _as(at, mask, tl.int8)
    elif rows.kind == 5:
        x = _as(at, mask, tl.uint16)
    elif rows.kind == 6:
        x = _as(at, mask, tl.int16)
    elif rows.kind == 7:
        x = _as(at, mask, tl.uint32)
    elif rows.kind == 8:
        x = _as(at, mask, tl.int32)
    elif rows.kind == 9:
        x = _as(at, mask, tl.uint64)
    else:
        x = _as(at, mask, tl.int64)
    return tl.reshape(x, (i.shape[0], f.shape[0]))


@triton.jit
def _boost(shifts: tl.tensor) -> tl.tensor:
    return ((1023 + 640 * shifts.to(tl.int64)) << 52).to(tl.float64, bitcast=True)[:, None]


@triton.jit
def load_seen(rows: Rows, i: tl.tensor, live: tl.tensor, f: tl.tensor) -> tl.tensor:
    """The `live` ones of rows `i` by columns `f` as the metric sees them, with zeros elsewhere."""
    x = load_raw(rows, i, f, live[:, None] & (f < rows.d)[None, :])
    if rows.unit != 0:
        lengths = tl.load(rows.lengths + i, live, other=0)
        x = x * _boost(tl.load(rows.shifts + i, live, other=0)) / tl.where(lengths > 0, lengths, 1)[:, None]
    return x


@triton.jit
def load_column(column: Column, i: tl.tensor, live: tl.tensor) -> tl.tensor:
    return tl.load(column.first + i * column.step, live, other=0)


@triton.jit
def direct_gaps(
    rows: Rows, i: tl.tensor, live: tl.tensor, centers: tl.tensor, j: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """The gap from each `live` row of `i` to its own centre of `j`."""
    # Few columns are added in turn, as NumPy adds them: there short decimals often tie but for rounding.
    STEP: tl.constexpr = 1 if WIDTH < 8 else WIDTH
    total = tl.zeros((i.shape[0], STEP), tl.float64)
    for first in range(0, rows.d, STEP):
        f = first + tl.arange(0, STEP)
        c = tl.load(
            centers + j[:, None] * rows.d + f[None, :], live[:, None] & (f < rows.d)[None, :], other=0
        )
        difference = load_seen(rows, i, live, f) - c
        total += tl.abs(difference) * tl.where(rows.absolute != 0, 1, tl.abs(difference))
    return tl.sum(total, 1)


@triton.jit
def place_of_bit(bit: tl.tensor) -> tl.tensor:
    """The logarithm of a power of two. It is negative for zero."""
    return (bit.to(tl.uint32, bitcast=True).to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 127


@triton.jit
def list_run(todo: tl.tensor, i: tl.tensor, chosen: tl.tensor) -> tl.tensor:
    """List the `chosen` rows in order, for this program alone, and count them."""
    ones = chosen.to(tl.int32)
    tl.store(todo + tl.cumsum(ones, 0) - 1, i.to(tl.int32), chosen)
    tl.debug_barrier()
    return tl.sum(ones, 0)


@triton.jit
def listed(
    todo: tl.tensor, size: tl.tensor, first: tl.tensor, TILE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A tile of a list's rows, and which of them exist."""
    at = first + tl.arange(0, TILE)
    return tl.load(todo + at, at < size, other=0).to(tl.int64), at < size


@triton.jit
def _survey(rows: Rows, origin: tl.tensor, found: tl.tensor, WIDTH: tl.constexpr) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    i = tile_rows(TILE)
    live = i < rows.n
    peaks = tl.zeros((TILE, WIDTH), tl.float64)
    spreads = tl.zeros((TILE, WIDTH), tl.float64)
    for first in range(0, rows.d, WIDTH):
        f = first + tl.arange(0, WIDTH)
        mask = live[:, None] & (f < rows.d)[None, :]
        x = load_raw(rows, i, f, mask)
        peaks = tl.maximum(peaks, tl.where(tl.abs(x) < INF, tl.abs(x), INF))
        shifted = x - tl.load(origin + f, f < rows.d, other=0)[None, :]
        spreads = tl.maximum(spreads, tl.where(mask, tl.abs(shifted), 0))
    peak = tl.max(peaks, 1)
    tl.store(found + tl.program_id(0), tl.max(peak, 0))
    tl.store(found + tl.num_programs(0) + tl.program_id(0), tl.max(tl.max(spreads, 1), 0))

    if rows.unit != 0:
        # A power of two brings the squares into range and changes no digit.
        shifts = (peak < 2.0**-320).to(tl.int8) - (peak > 2.0**320).to(tl.int8)
        squares = tl.zeros((TILE, WIDTH), tl.float64)
        for first in range(0, rows.d, WIDTH):
            f = first + tl.arange(0, WIDTH)
            x = load_raw(rows, i, f, live[:, None] & (f < rows.d)[None, :]) * _boost(shifts)
            squares += x * x
        tl.store(rows.shifts + i, shifts, live)
        tl.store(rows.lengths + i, tl.sqrt(tl.sum(squares, 1)), live)


@triton.jit
def _gaps_to(rows: Rows, centers: tl.tensor, labels: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    i = tile_rows(AREA // WIDTH)
    live = i < rows.n
    tl.store(out + i, direct_gaps(rows, i, live, centers, tl.load(labels + i, live, other=0), WIDTH), live)


@triton.jit
def _scan(
    rows: Rows,
    centers: tl.tensor,
    k: tl.tensor,
    barred: tl.tensor,
    barring: tl.tensor,
    labels: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    i = tile_rows(TILE)
    live = i < rows.n
    own = tl.load(barred + i, live & (barring != 0), other=-1)
    best = tl.full((TILE,), INF, tl.float64)
    label = (own == 0).to(tl.int32)
    j = tl.zeros((TILE,), tl.int32)
    for _ in range(k):
        gaps = direct_gaps(rows, i, live, centers, j, WIDTH)
        better = (gaps < best) & (j != own)
        best, label = tl.where(better, gaps, best), tl.where(better, j, label)
        j += 1
    blank = tl.load(rows.lengths + i, live & (rows.unit != 0), other=1) == 0
    tl.store(labels + i, tl.where(blank, (own == 0).to(tl.int32), label), live)


def _library(block: Block) -> Any:
    """Without the Array API's wrappers, which take longer than the calls."""
    return np if block.place is HOST else importlib.import_module("cupy")


class Reader:
    """A block as programs see it. Making one reads the rows once, and refuses bad values."""

    def __init__(self, block: Block) -> None:
        self.block, xp = block, _library(block)
        self.xp, X, unit = xp, block.X, block.metric.unit
        self.width = 4 if block.d < 8 else 16 if block.d <= 48 else 64
        self.tile, self.config = AREA.value // self.width, Config((self.width,))
        size = block.n if unit else 1
        self.rows = Rows(
            address_of(X),
            _KINDS.index(X.dtype.str[1:].replace("b", "u")),
            block.n,
            block.d,
            X.strides[0],
            X.strides[1],
            int(not block.metric.additive),
            int(unit),
            xp.empty(size, dtype=xp.int8),
            xp.empty(size, dtype=xp.float64),
        )
        # A typical row. The sample is as large as is cheap, since centres far from it blur the sieve.
        step = -(-block.n // min(255, 2**20 // block.d + 1))
        with np.errstate(all="ignore"):
            sample = xp.sort(block.rows(slice(0, block.n, step)), axis=0)
        self.origin = xp.ascontiguousarray(sample[sample.shape[0] // 2])
        found = xp.empty((2, tiles(block.n, self.tile)), dtype=xp.float64)
        self.on_tiles(_survey, self.rows, self.origin, found)
        peak, spread = to_host(xp.max(found, axis=1)).tolist()
        block.check(peak)
        block.peak = 1.0 if unit else peak
        self.spread = 2.0 if unit else spread or peak  # no value is further from the origin
        self._one = xp.ones(1, dtype=xp.float64)

    def on_tiles(self, program: Any, *args: Any) -> None:
        device.launch(program, tiles(self.block.n, self.tile), *args, config=self.config)

    def see(self, centers: Array) -> Array:
        """Centres as programs take them."""
        return self.xp.ascontiguousarray(self.block.see(centers))

    def rows_of(self, seen: Array) -> Rows:
        k, d = seen.shape
        return self.rows._replace(
            address=address_of(seen), kind=1, n=k, row_step=8 * d, column_step=8, unit=0
        )

    def column(self, values: Array | None) -> Column:
        """None stands for all ones."""
        return Column(self._one, 0) if values is None else Column(values, values.strides[0] // 8)

    def gaps_to(self, seen: Array, labels: Array) -> Array:
        out = self.xp.empty(self.block.n, dtype=self.xp.float64)
        self.on_tiles(_gaps_to, self.rows, seen, labels, out)
        return out

    def nearest(self, seen: Array, barred: Array | None = None) -> Array:
        """Labels from every direct gap, for what the sieve cannot take."""
        labels = self.xp.empty(self.block.n, dtype=self.xp.int32)
        bars = (labels, 0) if barred is None else (barred, 1)
        self.on_tiles(_scan, self.rows, seen, seen.shape[0], *bars, labels)
        return labels
