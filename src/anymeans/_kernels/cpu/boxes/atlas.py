"""The rows in spatial order and by columns, with a bounding box for each leaf and each tile."""

import numpy as np
from numba import float32, float64

from ...._core.arrays import spans
from ..columns import DEPTH, column_picker
from ..jit import call_address, inline, task
from ..processor import LANES
from ..rows import Rows
from ..scratch import Scratch
from ..structs import F64, I32, U8, Struct, aligned
from ..sweeper import Sweeper
from ..vectors import Vec, convert, greatest, least, load, local, maximum, minimum, prefetch, store, view
from . import WIDEST, stored_as
from .curve import INDEX_BITS, Curve

LEAF = 32  # rows
FAN = 16  # leaves in a tile, and tiles in a task: their boxes are tested together, one a lane
TILE, TASK = LEAF * FAN, LEAF * FAN * FAN
STRIP = 2 * LANES  # rows of a leaf that are measured at a time
_SHARED_FROM = 2**19  # rows
_ROOM = WIDEST * DEPTH
type Strips = tuple[Vec, Vec, Vec, Vec]


class Atlas(Struct):
    rows: Rows  # the copy, with its weights
    given: Rows
    picker: int
    n: int
    order: I32  # each one's number in the block
    columns: U8  # (d, padded)
    padded: int  # to whole tasks, with copies of the last row that weigh nothing
    tasks: int
    narrow: bool  # the copy is float32
    # (boxes / FAN, d, 2, FAN): the least and the greatest value.
    leaves: F64
    tiles: F64

    def __init__(self, sweeper: Sweeper) -> None:
        block = self._block = sweeper.codes.block
        sweeper.codes.check()
        tasks = -(-block.n // TASK)
        super().__init__(
            rows=None,
            given=sweeper.rows,
            n=block.n,
            tasks=tasks,
            padded=tasks * TASK,
            narrow=stored_as(block) == np.float32,
        )
        self._sweeper, self.order = sweeper, np.empty(self.padded, np.int32)
        self.allocate({"leaves": 2 * block.d * self.padded // LEAF, "tiles": 2 * block.d * tasks * FAN})
        # Parts are sorted apart, to share the work. Their number must not depend on the threads.
        count = max(2 if block.n >= _SHARED_FROM else 1, 2 ** ((self.padded - 1) >> INDEX_BITS).bit_length())
        parts = spans(self.padded, -(-tasks // count) * TASK)
        list(block.by_runs(self._sort, parts))
        self.order[block.n :] = self.order[block.n - 1]

    def _sort(self, part: slice) -> None:
        stop = min(part.stop, self._block.n)
        self.order[part.start : stop] = np.arange(part.start, stop, dtype=np.int32)
        Curve(self._block, self._sweeper.rows, part).sort(self.order[part.start : stop])

    def open(self) -> None:
        """Make the copy, unless it is there."""
        if self.columns is not None:
            return
        block, given = self._block, self.given
        columns = aligned(block.d * self.padded, stored_as(block), zeroed=False).reshape(block.d, -1)
        weights = None if block.weights is None else np.empty(self.padded)
        self.columns, self.rows = columns, Rows(columns.T[: block.n], "euclidean", weights)
        self.rows.batch = given.longest_batch  # all that a scratch holds
        self.picker = column_picker(given.array.dtype).address
        self._sweeper.team.run(_fill, self, self.tasks, self.n * (10 + 5 * block.d))

    def close(self) -> None:
        """Let the copy go. The order stays, so that `open` is quick."""
        self.replace(columns=None)
        self.rows = None  # type: ignore[assignment]


@inline
def box_of(atlas: Atlas, boxes: F64, fan: int) -> F64:
    """The boxes of a tile's leaves, or of a task's tiles."""
    return boxes + fan * 2 * FAN * atlas.rows.d


@inline
def sides(boxes: F64, f: int) -> tuple[Vec, Vec]:
    return load(boxes + 2 * FAN * f, FAN), load(boxes + (2 * FAN * f + FAN), FAN)


@inline
def strip(atlas: Atlas, f: int, row: int) -> Vec:
    at = f * atlas.padded + row
    if atlas.narrow:
        return convert(load(view(atlas.columns, float32) + at, STRIP), float64)
    return load(view(atlas.columns, float64) + at, STRIP)


@inline
def send_for(atlas: Atlas, row: int) -> None:
    """Ask for the leaf from `row` ahead of its use."""
    size = 4 if atlas.narrow else 8
    for f in range(atlas.rows.d):
        for line in range(0, LEAF * size, 64):
            prefetch(atlas.columns + ((f * atlas.padded + row) * size + line))


@inline
def strips(atlas: Atlas, row: int) -> Strips:
    """A strip of each column. Past the last column, the first stands in."""
    first, d = strip(atlas, 0, row), atlas.rows.d
    second = strip(atlas, 1, row) if d > 1 else first
    return first, second, strip(atlas, 2, row) if d > 2 else first, strip(atlas, 3, row) if d > 3 else first


@inline
def gaps_to(columns: Strips, point: F64, d: int) -> Vec:
    """Summed in NumPy's order. A loop would keep no column in registers."""
    gaps = _square(columns[0] - point[0])
    if d > 1:
        gaps += _square(columns[1] - point[1])
    if d > 2:
        gaps += _square(columns[2] - point[2])
    if d > 3:
        gaps += _square(columns[3] - point[3])
    return gaps


@inline
def _square(values: Vec) -> Vec:
    return values * values


@task
def _fill(atlas: Atlas, _: Scratch, index: int) -> None:
    given, room = atlas.given, local(float64, _ROOM)
    for start in range(index * TASK, (index + 1) * TASK, DEPTH):
        call_address(atlas.picker, (given, atlas.order + start, atlas.padded - start, room))
        for f in range(given.d):
            values, at = load(room + f * DEPTH, DEPTH), f * atlas.padded + start
            if atlas.narrow:
                store(view(atlas.columns, float32) + at, convert(values, float32))
            else:
                store(view(atlas.columns, float64) + at, values)
        for row in range(start, start + DEPTH if given.weighted else start):
            atlas.rows.weights[row] = given.weights[atlas.order[row]] if row < atlas.n else 0.0
    for tile in range(index * FAN, (index + 1) * FAN):
        leaves, tiles = box_of(atlas, atlas.leaves, tile), box_of(atlas, atlas.tiles, tile // FAN)
        for f in range(given.d):
            for leaf in range(FAN):
                row = tile * TILE + leaf * LEAF
                low = high = strip(atlas, f, row)
                for r in range(STRIP, LEAF, STRIP):
                    low, high = (
                        minimum(low, strip(atlas, f, row + r)),
                        maximum(high, strip(atlas, f, row + r)),
                    )
                leaves[2 * FAN * f + leaf], leaves[2 * FAN * f + FAN + leaf] = least(low), greatest(high)
            lows, highs = sides(leaves, f)
            at = 2 * FAN * f + tile % FAN
            tiles[at], tiles[at + FAN] = least(lows), greatest(highs)
