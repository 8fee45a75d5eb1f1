"""Rows as small integers, each with a proven limit on how far rounding has moved it.

A row `x` is shifted and scaled to `y = (x - origin) * gain`, and stored as `scale * code`, where the code
has one or two bytes a column. Where that is too coarse, and under Manhattan, the code is `y` in float32.
All bounds in this package are distances in the units of `y`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.block import Block
from . import PULL_BYTES, SLACK
from .origin import locate
from .processor import INT8_SPAN
from .rows import Rows
from .scratch import STEP
from .structs import F32, F64, I32, U8, Struct, aligned

ROUNDOFF = 2.0**-24
FAR = 1e30  # the error of a point too remote to encode: no bound then excludes anything
BLANK = math.inf  # the error that marks an all-zero row under cosine
FLOOR = 2.0**-40  # part of every error, so that underflow needs no other care
WILD, COARSE = 1, 2  # alarms: a row is out of range; these codes leave too much in doubt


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
    narrow_origin: F32  # the same, if the rows are float32
    gain: float
    plain: int  # as in `Rows`, if the gain suits that type
    floating: bool  # float32 rather than integers
    narrow: bool  # int8 rather than int16
    encoder: int  # the address of the loop that makes them
    width: int  # 32-bit words in a code
    tile: int  # rows
    tiles: int
    run: int  # tiles that one thread takes at a time
    kept: bool
    ready: bool
    checked: bool  # the rows are known to be valid, even those out of range
    alarm: U8  # once it is raised, every thread skips the rest of the pass
    words: I32
    stats: F32

    def __init__(self, block: Block, rows: Rows, tile: int) -> None:
        super().__init__(rows=rows, tile=tile, kept=False, ready=False, checked=False)
        self.block, self.tiles = block, -(-rows.n // tile)
        self.origin, self.alarm = np.zeros(rows.pitch), np.zeros(1, np.uint8)
        peak, typical = locate(block, self.origin)
        if not 1e-30 < peak < 1e30 or block.heaviest < 1e-100:
            self.check()
        if block.X.dtype == np.float32 and not rows.unit:
            self.narrow_origin = self.origin.astype(np.float32)
            self.origin[:] = self.narrow_origin
        self.gain = 2.0 ** min(-math.frexp(typical or peak or block.peak)[1], 400)
        self.read_from(block.X)

    def read_from(self, array: np.ndarray, *, remember_norms: bool = False) -> None:
        """Take the rows from the block's array, or from a copy with the same values."""
        rows = self.rows
        rows.point_at(array)
        rows.remembers = remember_norms
        rows.replace(norms=np.zeros(rows.n) if remember_norms else None)
        self._spare = (0 if array is self.block.X else rows.row_bytes) + 8 * remember_norms
        usable = 2.0**-100 < self.gain < 2.0**100 and (rows.plain == 8 or self.narrow_origin is not None)
        self.plain = rows.plain * usable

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
        self.drop()

    def drop(self) -> None:
        self.kept = self.ready = False
        self.replace(words=None, stats=None)

    def blank(self) -> np.ndarray | None:
        """`Block.blank`, from codes that are ready."""
        mask = self.stats.reshape(self.tiles, 3, -1)[:, 2, : self.tile] == BLANK
        return mask.ravel()[: self.rows.n] if mask.any() else None

    def room(self, share: float, wanted: float = 0) -> float:
        """The bytes a row left for its code and its lower bounds, within this share of the rows' own size.

        A copy of the rows and their norms are let go if they are in the way of the bytes `wanted`.
        """
        block = self.block
        room = share * block.resident * block.d * max(4, block.X.itemsize) + 8
        room += SLACK * block.fraction / block.n
        if vars(block).get("blank") is not None:  # asking for it would take a pass over the rows
            room -= PULL_BYTES
        if self._spare and wanted > room - self._spare:
            self.read_from(block.X)
        return room - self._spare

    def _fits(self, size: int) -> bool:
        return 4 * self.width + size <= self.room(0.5, 4 * self.width + size)

    def keep(self) -> None:
        """Hold the codes from the next pass on, if the memory allows."""
        if not self.kept and self._fits(4 if self.block.resident else 8):
            self.words = aligned(self.tiles * (self.tile * self.width + STEP), np.int32, zeroed=False)
            self.stats = aligned(3 * self.tiles * (self.tile + STEP), np.float32)
            self.kept = True

    def make_room(self, size: int) -> None:
        """Let the codes go, to be made again, if `size` more bytes a row would break the memory promise."""
        if not self._fits(4 + size) and self.kept:
            self.drop()
