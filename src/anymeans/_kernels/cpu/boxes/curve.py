"""Sorting rows along a Z-order curve, so that those close in the order are close in space.

The order affects speed only.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numba import float64, int32, int64

from ...._core.block import Block
from ..columns import DEPTH, column_picker
from ..jit import Entry, call_address
from ..rows import Rows
from ..structs import F64, I32, I64, Struct
from ..vectors import convert, load, load_first, local, maximum, minimum, store_first
from . import WIDEST
from .quartets import STRIP, store_quartet, to_unit

INDEX_BITS = 20  # the low ones of a key, which tell its row
_INDEX = 2**INDEX_BITS - 1
_SAMPLE = np.arange(256) * (5**0.5 - 1) / 2 % 1  # places spread evenly, but with no period
_CROWDS = 64  # a cell with more than one part in so many of the rows is sorted again, on a finer grid
_SMALLEST_CROWD, _MOST_GRIDS = 256, 6
_ROOM = WIDEST * DEPTH


class Curve(Struct):
    """For one part of a block, of up to `2 ** INDEX_BITS` rows."""

    rows: Rows
    picker: int
    start: int  # of the part
    masks: I64
    last: float  # cell along a column
    # The rows being sorted, and their grid.
    picks: I32
    keys: I64
    corner: F64
    scale: float  # cells to a unit of length, the same along every column

    def __init__(self, block: Block, rows: Rows, part: slice) -> None:
        bits = min(30, (63 - INDEX_BITS) // block.d)
        super().__init__(rows=rows, start=part.start, masks=_masks(block.d, bits), last=2**bits - 1)
        self.picker, self._block = column_picker(rows.array.dtype).address, block
        self._crowd = max(_SMALLEST_CROWD, (part.stop - part.start) // _CROWDS)

    def sort(self, picks: np.ndarray, grids: int = _MOST_GRIDS) -> None:
        """Put these row numbers in order."""
        sample = self._block.rows(picks[(_SAMPLE * len(picks)).astype(np.intp)]).T.copy()
        low, high = sample.min(axis=1), sample.max(axis=1)
        side = 2 * float((high - low).max())  # rows beyond the grid go in its outer cells
        if side > 1e-290:
            self.corner, self.scale = (low + high - side) / 2, self.last / side
            for start, stop in self._sort_on_grid(picks):
                if grids > 1:
                    self.sort(picks[start:stop], grids - 1)

    def _sort_on_grid(self, picks: np.ndarray) -> Iterable[tuple[int, int]]:
        """Returns where the crowded cells start and stop."""
        self.picks, self.keys = picks, (keys := np.empty(len(picks), np.int64))
        _find_keys.call(self.address, len(picks))
        keys.sort()
        _read_keys.call(self.address, len(picks))
        cells = keys[:: self._crowd] & ~_INDEX
        full = sorted(set(cells[1:][cells[1:] == cells[:-1]].tolist()))
        return [
            (int(keys.searchsorted(cell)), int(keys.searchsorted(cell | _INDEX, "right"))) for cell in full
        ]


@cache
def _masks(d: int, bits: int) -> np.ndarray:
    """Where a number's bits lie as it is spread out to every `d`th place: in runs of 16, of 8, and so on."""
    runs = (16, 8, 4, 2, 1)
    return np.array([sum(1 << i // run * run * d + i % run for i in range(bits)) for run in runs], np.int64)


@Entry
def _find_keys(job: Curve, count: int) -> None:
    rows, columns = job.rows, local(float64, _ROOM)
    for first in range(0, count, DEPTH):
        size = min(DEPTH, count - first)
        call_address(job.picker, (rows, job.picks + first, count - first, columns))
        for r in range(0, DEPTH if rows.unit else 0, STRIP):
            a, b = load(columns + r, STRIP), load(columns + (DEPTH + r), STRIP)
            c, e = load(columns + (2 * DEPTH + r), STRIP), load(columns + (3 * DEPTH + r), STRIP)
            store_quartet(columns + r, DEPTH, to_unit((a, b, c, e), rows.d)[0])
        keys = convert(load_first(job.picks + first, DEPTH, size) - job.start, int64)
        for f in range(rows.d):
            place = (load(columns + f * DEPTH, DEPTH) - job.corner[f]) * job.scale
            cell = convert(convert(minimum(maximum(place, 0), job.last), int32), int64)
            for step in range(5):
                cell = (cell | cell << (16 >> step) * (rows.d - 1)) & job.masks[step]
            keys |= cell << INDEX_BITS + f
        store_first(job.keys + first, keys, size)


@Entry
def _read_keys(job: Curve, count: int) -> None:
    for first in range(0, count, 8):
        keys = load_first(job.keys + first, 8, count - first)
        store_first(job.picks + first, convert(keys & _INDEX, int32) + job.start, count - first)
