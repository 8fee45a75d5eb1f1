"""The rows in spatial order and by columns, with a bounding box for each leaf and each tile."""

import numpy as np
from numba import float32, float64

from ..columns import DEPTH, column_picker
from ..jit import call_address, inline, task
from ..rows import Rows
from ..scratch import Scratch
from ..structs import F64, I32, U8, Struct, aligned
from ..sweeper import Sweeper
from ..vectors import (
    Vec,
    convert,
    greatest,
    least,
    load,
    local,
    lowest_bit,
    prefetch,
    store,
    view,
)
from . import WIDEST, stored_as
from .curve import Curve
from .quartets import STRIP, Quartet, store_quartet, to_unit

LEAF = 32  # rows
FAN = 16  # leaves in a tile, and tiles in a task: their boxes are tested together, one a lane
TILE, TASK = LEAF * FAN, LEAF * FAN * FAN
_ROOM = WIDEST * max(DEPTH, LEAF)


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
    blank: U8  # under cosine, while the copy is made: by the block's row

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
        self._sweeper, self.order = sweeper, np.arange(self.padded, dtype=np.int32)
        self.allocate({"leaves": 2 * block.d * self.padded // LEAF, "tiles": 2 * block.d * tasks * FAN})
        Curve(sweeper).sort(self.order[: block.n])
        self.order[block.n :] = self.order[block.n - 1]

    def open(self) -> None:
        """Make the copy, unless it is there."""
        if self.columns is not None:
            return
        block, given = self._block, self.given
        self._sweeper.codes.drop()  # there is no room for both
        columns = aligned(block.d * self.padded, stored_as(block), zeroed=False).reshape(block.d, -1)
        weights = None if block.weights is None else np.empty(self.padded)
        self.columns, self.rows = columns, Rows(columns.T[: block.n], block.metric.name, weights)
        self.rows.batch = given.longest_batch  # all that a scratch holds
        self.picker = column_picker(given.array.dtype).address
        self.blank = blank = np.zeros(block.n * given.unit, bool)
        self._sweeper.team.run(_fill, self, self.tasks, self.n * (10 + 5 * block.d))
        self.replace(blank=None)
        vars(block).setdefault("blank", blank if blank.any() else None)  # which spares a pass on one thread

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
def _strip(atlas: Atlas, f: int, row: int) -> Vec:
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
def quartet(atlas: Atlas, row: int) -> tuple[Quartet, int]:
    """The strip from `row` as the metric sees it, and the bits of its blank rows."""
    first, d = _strip(atlas, 0, row), atlas.rows.d
    second = _strip(atlas, 1, row) if d > 1 else first
    columns = (
        first,
        second,
        _strip(atlas, 2, row) if d > 2 else first,
        _strip(atlas, 3, row) if d > 3 else first,
    )
    return to_unit(columns, d) if atlas.rows.unit else (columns, 0)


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
        leaves, tiles = box_of(atlas, atlas.leaves, tile), box_of(atlas, atlas.tiles, index)
        for leaf in range(FAN):
            _enclose(atlas, tile * TILE + leaf * LEAF, leaves + leaf, room)
        for f in range(given.d):
            (lows, highs), at = sides(leaves, f), 2 * FAN * f + tile % FAN
            tiles[at], tiles[at + FAN] = least(lows), greatest(highs)


@inline
def _enclose(atlas: Atlas, start: int, box: F64, room: F64) -> None:
    for r in range(0, LEAF, STRIP):
        columns, blank = quartet(atlas, start + r)
        store_quartet(room + r, LEAF, columns)
        while blank:
            atlas.blank[atlas.order[start + r + lowest_bit(blank)]], blank = True, blank & (blank - 1)
    for f in range(atlas.rows.d):
        values = load(room + f * LEAF, LEAF)
        box[2 * FAN * f], box[2 * FAN * f + FAN] = least(values), greatest(values)
