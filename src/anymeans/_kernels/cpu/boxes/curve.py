"""Sorting rows along a Z-order curve, so that those close in the order are close in space.

The order affects speed only. It is a radix sort, since NumPy's would leave all threads but one idle.
"""

from functools import cache

import numpy as np
from numba import float64, int32, int64

from ..columns import DEPTH, column_picker
from ..jit import call_address, inline, task
from ..rows import Rows
from ..scratch import Scratch
from ..structs import F64, I32, I64, Struct
from ..sweeper import Sweeper
from ..vectors import convert, load, load_first, local, maximum, minimum, splat, store_first
from . import WIDEST
from .quartets import STRIP, store_quartet, to_unit

# A key is a cell's place on the curve above a row's number.
_ROW_BITS, _DIGIT_BITS, _DIGITS = 32, 10, 3
_RADIX = 2**_DIGIT_BITS
_MOST_SLABS, _SHORTEST_SLAB, _LONGEST_SLAB = 128, 2**14, 2**21  # the last is for Ctrl-C
_SAMPLE = np.arange(256) * (5**0.5 - 1) / 2 % 1  # places spread evenly, but with no period
_CROWDS = 64  # a cell with more than one part in so many of the rows is sorted again, on a finer grid
_SMALLEST_CROWD, _MOST_GRIDS = 256, 6
_ROOM = WIDEST * DEPTH


class Curve(Struct):
    rows: Rows
    picker: int
    masks: I64
    last: float  # cell along a column
    # The rows being sorted, and their grid.
    picks: I32
    count: int
    corner: F64
    scale: float  # cells to a unit of length, the same along every column
    # A pass over one digit.
    slab: int  # keys a task
    shift: int
    keys: I64
    places: I32  # (slabs, _RADIX): counts, and then where the next key goes
    out: I64

    def __init__(self, sweeper: Sweeper) -> None:
        rows, bits = sweeper.rows, _DIGITS * _DIGIT_BITS // sweeper.rows.d
        super().__init__(rows=rows, masks=_masks(rows.d, bits), last=2**bits - 1)
        self.picker, self._sweeper = column_picker(rows.array.dtype).address, sweeper
        self._crowd = max(_SMALLEST_CROWD, rows.n // _CROWDS)

    def sort(self, picks: np.ndarray, grids: int = _MOST_GRIDS) -> None:
        """Put these row numbers in order."""
        sample = self._sweeper.codes.block.rows(picks[(_SAMPLE * len(picks)).astype(np.intp)]).T.copy()
        low, high = sample.min(axis=1), sample.max(axis=1)
        side = 2 * float((high - low).max())  # rows beyond the grid go in its outer cells
        if side > 1e-290:
            self.corner, self.scale = (low + high - side) / 2, self.last / side
            self._sort_on_grid(picks)
            for crowd in self._crowds() if grids > 1 else ():
                self.sort(picks[crowd], grids - 1)

    def _sort_on_grid(self, picks: np.ndarray) -> None:
        count, run = len(picks), self._sweeper.team.run
        self.slab = min(max(_SHORTEST_SLAB, count // _MOST_SLABS), _LONGEST_SLAB)
        self.picks, self.count, slabs = picks, count, -(-count // self.slab)
        self.replace(keys=None)  # let go before allocating
        self.keys, self.out = np.empty(count, np.int64), np.empty(count, np.int64)
        run(_find_keys, self, slabs, count * (4 + 4 * self.rows.d))
        for digit in range(_DIGITS):
            self.shift, self.places = _ROW_BITS + digit * _DIGIT_BITS, np.zeros((slabs, _RADIX), np.int32)
            run(_count_digits, self, slabs, 3 * count)
            totals = self.places.sum(axis=0, dtype=np.int32)
            earlier = self.places.cumsum(axis=0, dtype=np.int32) - self.places
            self.places = earlier + (totals.cumsum(dtype=np.int32) - totals)
            run(_move_keys, self, slabs, 8 * count)
            self.keys, self.out = self.out, self.keys
        run(_read_keys, self, slabs, count)
        self.replace(out=None)

    def _crowds(self) -> list[slice]:
        keys, cells = self.keys, self.keys[:: self._crowd] >> _ROW_BITS
        full = sorted(set(cells[1:][cells[1:] == cells[:-1]].tolist()))
        return [slice(*keys.searchsorted([cell << _ROW_BITS, cell + 1 << _ROW_BITS])) for cell in full]


@cache
def _masks(d: int, bits: int) -> np.ndarray:
    """Where a number's bits lie as it is spread out to every `d`th place: in runs of 8, of 4, and so on."""
    runs = (8, 4, 2, 1)
    return np.array([sum(1 << i // run * run * d + i % run for i in range(bits)) for run in runs], np.int64)


@inline
def _slab(job: Curve, index: int) -> tuple[int, int]:
    return index * job.slab, min((index + 1) * job.slab, job.count)


@task
def _find_keys(job: Curve, _: Scratch, index: int) -> None:
    rows, columns, (start, stop) = job.rows, local(float64, _ROOM), _slab(job, index)
    for first in range(start, stop, DEPTH):
        size = min(DEPTH, stop - first)
        call_address(job.picker, (rows, job.picks + first, stop - first, columns))
        for r in range(0, DEPTH if rows.unit else 0, STRIP):
            a, b = load(columns + r, STRIP), load(columns + (DEPTH + r), STRIP)
            c, e = load(columns + (2 * DEPTH + r), STRIP), load(columns + (3 * DEPTH + r), STRIP)
            store_quartet(columns + r, DEPTH, to_unit((a, b, c, e), rows.d)[0])
        cells = splat(0, int32, DEPTH)
        for f in range(rows.d):
            place = (load(columns + f * DEPTH, DEPTH) - job.corner[f]) * job.scale
            cell = convert(minimum(maximum(place, 0), job.last), int32)
            for step in range(4):
                cell = (cell | cell << (8 >> step) * (rows.d - 1)) & job.masks[step]
            cells |= cell << f
        numbers = convert(load_first(job.picks + first, DEPTH, size), int64)
        store_first(job.keys + first, convert(cells, int64) << _ROW_BITS | numbers, size)


@task
def _count_digits(job: Curve, _: Scratch, index: int) -> None:
    keys, counts = job.keys, job.places + index * _RADIX
    for i in range(*_slab(job, index)):
        counts[keys[i] >> job.shift & _RADIX - 1] += 1


@task
def _move_keys(job: Curve, _: Scratch, index: int) -> None:
    keys, out, places = job.keys, job.out, job.places + index * _RADIX
    for i in range(*_slab(job, index)):
        key = keys[i]
        digit = key >> job.shift & _RADIX - 1
        place = places[digit]
        out[place], places[digit] = key, place + 1


@task
def _read_keys(job: Curve, _: Scratch, index: int) -> None:
    start, stop = _slab(job, index)
    for first in range(start, stop, 8):
        store_first(
            job.picks + first, convert(load_first(job.keys + first, 8, stop - first), int32), stop - first
        )
