"""Float16 copies of rows and centres, and how far their squared distances can be from the true ones.

Points are moved to a typical row and scaled by a power of two, so that no row is longer than 2**12. A
*score* is `|x|^2 + |c|^2 - 2 x.c` for the copies, summed in float32 on the tensor cores.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import Array
from . import launch as device
from .rows import AREA, INF, Reader, Rows, load_seen, tile_rows, tiles

SIDE = tl.constexpr(128)  # centres are padded to whole tiles of this many,
PIECE = tl.constexpr(64)  # by this many columns, so that the innermost loops need no masks
NEVER = tl.constexpr(2.0**120)  # the score of a centre that does not exist
MARGIN = tl.constexpr(1 + 2.0**-15)  # covers float32 arithmetic, and a score's last five bits


class Halves(NamedTuple):
    """The copies of `n` points with `d` columns."""

    points: Any  # float16, each padded with zeros to whole octets, which are loaded at once
    norms: Any  # float32: each copy's squared length
    errors: Any  # float16: at least the distance to the point it stands for; negative for a blank row
    tops: Any  # float32, for centres: at least the length of every point and copy, then the largest error
    n: Any
    d: Any
    room: Any  # `n` with the padding
    octets: Any


@triton.jit
def _narrow(
    rows: Rows, origin: tl.tensor, scale: tl.tensor, out: Halves, topping: tl.tensor, WIDTH: tl.constexpr
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    i = tile_rows(TILE)
    live = i < rows.n
    norms = tl.zeros((TILE, WIDTH), tl.float64)
    errors = tl.zeros((TILE, WIDTH), tl.float64)
    pitch, kept = out.octets * 8, i < out.room
    for first in range(0, pitch, WIDTH):
        f = first + tl.arange(0, WIDTH)
        x = load_seen(rows, i, live, f) - tl.load(origin + f, f < rows.d, other=0)[None, :]
        x = tl.where(live[:, None], x * scale, 0)
        # Only a remote centre is clipped, which brings it nearer to every row: it is never wrongly ruled out.
        x = tl.minimum(tl.maximum(x, -(2.0**15)), 2.0**15)
        copy = x.to(tl.float32).to(tl.float16)
        tl.store(out.points + i[:, None] * pitch + f[None, :], copy, kept[:, None] & (f < pitch)[None, :])
        back = copy.to(tl.float32).to(tl.float64)
        norms += back * back
        errors += (x - back) * (x - back)
    norm = tl.sum(norms, 1).to(tl.float32)
    error = (tl.sqrt(tl.sum(errors, 1).to(tl.float32)) * (1 + 2.0**-9) + 2.0**-23).to(tl.float16)
    blank = tl.load(rows.lengths + i, live & (rows.unit != 0), other=1) == 0
    tl.store(out.norms + i, tl.where(live, norm, NEVER), kept)
    tl.store(out.errors + i, tl.where(blank, -error, error), kept)
    if topping != 0:
        wide = error.to(tl.float32)
        tl.atomic_max(out.tops, tl.max(tl.sqrt(norm) * MARGIN + wide, 0), sem="relaxed")
        tl.atomic_max(out.tops + 1, tl.max(wide, 0), sem="relaxed")


@triton.jit
def load_halves(
    halves: Halves, i: tl.tensor, live: tl.tensor, first: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    f = first + tl.arange(0, DEPTH)
    pitch = halves.octets * 8
    return tl.load(
        halves.points + i[:, None] * pitch + f[None, :], live[:, None] & (f < pitch)[None, :], other=0
    )


@triton.jit
def load_centers(
    cs: Halves, start: tl.tensor, COUNT: tl.constexpr, first: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    pitch = cs.octets.to(tl.int32) * 8
    corner = cs.points + start * (cs.octets * 8) + first
    return tl.trans(tl.load(corner + (tl.arange(0, COUNT)[:, None] * pitch + tl.arange(0, DEPTH)[None, :])))


@triton.jit
def products(
    xs: Halves, i: tl.tensor, live: tl.tensor, cs: Halves, start: tl.tensor, COUNT: tl.constexpr
) -> tl.tensor:
    """Dot products of rows `i` with `COUNT` centres from `start` on."""
    total = tl.zeros((i.shape[0], COUNT), tl.float32)
    for first in range(0, xs.d.to(tl.int32), PIECE):
        total = tl.dot(
            load_halves(xs, i, live, first, PIECE), load_centers(cs, start, COUNT, first, PIECE), total
        )
    return total


@triton.jit
def scores_from(dots: tl.tensor, norms: tl.tensor, cs: Halves, start: tl.tensor) -> tl.tensor:
    terms = tl.load(cs.norms + start + tl.arange(0, dots.shape[1]))
    return tl.fma(dots, -2.0, terms[None, :]) + norms[:, None]


@triton.jit
def _drift(d: tl.tensor) -> tl.tensor:
    """The relative error of a dot product. Tensor cores multiply exactly but truncate each addend."""
    return (1.5 * d.to(tl.float32) + 16) * 2.0**-23


@triton.jit
def blur_of(x: tl.tensor, c: tl.tensor, d: tl.tensor) -> tl.tensor:
    """How far a score can be from the squared distance between copies of lengths up to `x` and `c`."""
    return 2 * _drift(d) * x * c + 2.0**-22 * (x + c) * (x + c)


@triton.jit
def limit_of(best: tl.tensor, norms: tl.tensor, x_error: tl.tensor, cs: Halves) -> tl.tensor:
    """No centre with a score above this is as near to a row as the one that scored `best`."""
    best = tl.maximum(best, 0) * MARGIN
    x = tl.sqrt(norms)
    underflow = tl.sqrt(cs.d.to(tl.float32)) * 2.0**-24
    # Any rival lies close to the row, which bounds its length and error however remote other centres are.
    c = tl.minimum(tl.load(cs.tops), 1.1 * (x + tl.sqrt(best + 8 * _drift(cs.d) * norms)) + 8 * underflow)
    c_error = tl.minimum(tl.load(cs.tops + 1), 1.01 * 2.0**-11 * c + underflow)
    blur = blur_of(x, c, cs.d)
    reach = tl.sqrt(best + blur) + c_error  # from the row's copy to the winner itself
    # Rounding the row moves two squared distances apart by at most 2 |x - x'| |a - b|.
    reach = tl.sqrt(reach * reach + 4 * x_error * tl.minimum(reach + x_error, c)) + c_error
    return tl.where(
        best < 2.0**28, (reach * reach + blur) * MARGIN, INF
    )  # beyond it, the winner may be clipped


class Copier:
    """Makes the copies of a block's rows, and of centres for them."""

    WIDEST = 2**16  # the bounds hold for this many columns

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        exponent = 12 - math.frexp(reader.spread * math.sqrt(reader.block.d))[1]
        # Gaps that underflow in float64 are ties, so the copies must not tell them apart either.
        self.scale = math.ldexp(1, min(exponent, 450))
        self.rows = self._fill(self._room(reader.block.n, tiles(reader.block.d, 8)), reader.rows, False)
        self._centers: Halves | None = None

    def centers(self, seen: Array) -> Halves:
        """The copies last until the next call."""
        k, d = seen.shape
        room = tiles(k, SIDE) * SIDE.value
        if self._centers is None or self._centers.room != room:
            self._centers = self._room(room, tiles(d, PIECE) * PIECE.value // 8)
        tops = self._reader.xp.zeros(2, dtype=np.float32)
        return self._fill(self._centers._replace(tops=tops, n=k), self._reader.rows_of(seen), True)

    def _room(self, room: int, octets: int) -> Halves:
        empty = self._reader.xp.empty
        points, norms = empty((room, 8 * octets), dtype=np.float16), empty(room, dtype=np.float32)
        return Halves(
            points, norms, empty(room, dtype=np.float16), norms, room, self._reader.block.d, room, octets
        )

    def _fill(self, out: Halves, rows: Rows, topping: bool) -> Halves:
        reader = self._reader
        args = rows, reader.origin, self.scale, out, int(topping)
        device.launch(_narrow, tiles(out.room, reader.tile), *args, config=reader.config)
        return out
