"""Exact labels from boxes: a centre is dropped where another is nearer throughout (Kanungo et al. 2002)."""

import math

import numpy as np
from numba import float64, int32, int64, uint16

from ..jit import inline, routine, task
from ..scratch import CHANGED, GAPS, MOST_ROWS, Scratch
from ..structs import F64, I32, U16, Struct
from ..sweeper import Behind, Sweeper
from ..trail import Trail
from ..vectors import (
    Vec,
    bits,
    convert,
    iota,
    load,
    local,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    offsets,
    prefetch,
    prefetch_span,
    select,
    splat,
    store,
    take_fours,
    view,
)
from . import MOST_CENTERS, WIDEST
from .atlas import FAN, LEAF, TASK, TILE, Atlas, box_of, quartet, send_for, sides
from .quartets import STRIP, gaps_to, store_quartet

_MARGIN, _TINY = 2.0**-40, 1e-300  # far more than a gap's rounding and underflow
_POINTS, _CORNERS = WIDEST * FAN, 2 * WIDEST * FAN


class Finder(Struct):
    """Like a `Tracker`, but it keeps no bounds, so the centres may move as they like."""

    atlas: Atlas
    trail: Trail  # in the atlas's order
    k: int
    first: bool  # the labels say nothing yet
    everyone: I32  # 0, 1, 2, ...
    # The one centre of each box, or -1. Blank rows do not count.
    leaf_owners: I32
    tile_owners: I32
    out: I32

    def __init__(self, sweeper: Sweeper, atlas: Atlas, k: int) -> None:
        atlas.open()
        super().__init__(atlas=atlas, k=k, first=True, everyone=np.arange(k, dtype=np.int32))
        self.trail = Trail(tile=TILE, labels=np.empty(atlas.padded, np.int32), rows=atlas.rows)
        self.leaf_owners, self.tile_owners = (
            np.full(atlas.padded // size, -1, np.int32) for size in (LEAF, TILE)
        )
        self._sweeper, self._cycles = sweeper, (4.0 + k) * atlas.padded  # the worst case, for Ctrl-C

    def follow(self, centers: np.ndarray, behind: Behind = None) -> int:
        """Label the rows, and count those whose label changed."""
        atlas, trail, team = self.atlas, self.trail, self._sweeper.team
        if trail.moves is None:
            atlas.open()
            trail.rows, trail.centers = atlas.rows, np.zeros((self.k, atlas.rows.pitch))
            trail.make_room(atlas.tasks * FAN)
        trail.centers[:, : atlas.rows.d] = self._sweeper.codes.block.see(centers)
        team.run(_label_boxes, self, atlas.tasks, self._cycles)
        counts = self._sweeper.collect()
        self._cycles, self.first = atlas.tasks * (30 * self.k + 2000) + 25 * counts[GAPS], False
        return counts[CHANGED]

    @property
    def labels(self) -> np.ndarray:
        """A copy, in the block's order."""
        atlas, n = self.atlas, self._sweeper.rows.n
        self.out = out = np.empty(n, np.int32)
        self._sweeper.team.run(_scatter, self, atlas.tasks, 2 * n)
        self.replace(out=None)
        return out

    def copy_labels(self) -> np.ndarray:
        return self.labels

    def keep_groups(self) -> None:
        """There are none."""

    def forget(self) -> None:
        """Let go of all but the labels."""
        self.trail.forget()
        self.trail.rows = None  # type: ignore[assignment]


@task
def _scatter(job: Finder, _: Scratch, index: int) -> None:
    order, labels, out = job.atlas.order, job.trail.labels, job.out
    for row in range(index * TASK, min((index + 1) * TASK, job.atlas.n)):
        out[order[row]] = labels[row]


@inline
def _pivots(job: Finder, boxes: F64, centers: I32, count: int) -> tuple[Vec, Vec]:
    """For each box, the centre whose furthest corner is the nearest, and about the gap to that corner."""
    rows, reach = job.atlas.rows, splat(math.inf, float64, FAN)
    for i in range(count):
        center, furthest = job.trail.centers + centers[i] * rows.pitch, splat(_TINY, float64, FAN)
        for f in range(rows.d):
            low, high = sides(boxes, f)
            step = maximum(center[f] - low, high - center[f])
            furthest = multiply_add(step, step, furthest)
        # The centre's number goes in the last digits.
        reach = minimum(view(view(furthest, int64) & -MOST_CENTERS | centers[i], float64), reach)
    return convert(view(reach, int64) & MOST_CENTERS - 1, int32), reach


@routine
def _prune(job: Finder, boxes: F64, owners: I32, centers: I32, count: int, alive: U16) -> int:
    """Give each of the `centers` a bit in `alive` for each box where it may be the nearest to some row.

    Returns the bits of the boxes whose labels may have changed.
    """
    rows, (pivot, reach) = job.atlas.rows, _pivots(job, boxes, centers, count)
    points, corners, before = local(float64, _POINTS), local(float64, _CORNERS), load(owners, FAN)
    store(owners, pivot)
    store_quartet(points, FAN, take_fours(job.trail.centers, offsets(owners, FAN, rows.pitch)))
    for f in range(rows.d):
        (low, high), point = sides(boxes, f), load(points + f * FAN, FAN)
        store(corners + 2 * FAN * f, (low - point) * 2)
        store(corners + (2 * f + 1) * FAN, (high - point) * 2)

    # Counted from the pivot, a centre `c` is further than it from a row `x` by `c.c - 2 c.x`.
    margin, taken, shared = reach * _MARGIN + _TINY, int64(0), int64(0)
    for i in range(count):
        center, square, product = job.trail.centers + centers[i] * rows.pitch, splat(0, float64, FAN), margin
        for f in range(rows.d):
            (low, high), step = sides(corners, f), center[f] - load(points + f * FAN, FAN)
            square, product = multiply_add(step, step, square), product + maximum(step * low, step * high)
        stays = bits(square * (1 - _MARGIN) <= product)
        twins = bits(square == 0) & bits(pivot < centers[i])  # which would lose every tie
        if twins:
            for f in range(rows.d):
                twins &= bits(load(points + f * FAN, FAN) == center[f])
            stays &= ~twins
        alive[i], taken, shared = stays, taken | stays, shared | taken & stays
    store(owners, select(splat(shared, int32, FAN) >> iota(FAN) & 1 != 0, -1, pivot))
    return shared | bits(pivot != before)


@inline
def _survivors(centers: I32, count: int, alive: U16, box: int, out: I32) -> int:
    """List the centres that are alive in one box, still in rising order."""
    listed = 0
    for first in range(0, count, FAN):
        found = bits(load(alive + first, FAN) & (1 << box) != 0) & (1 << min(FAN, count - first)) - 1
        while found:
            out[listed], listed, found = centers[first + lowest_bit(found)], listed + 1, found & (found - 1)
    return listed


@task
def _label_boxes(job: Finder, scratch: Scratch, index: int) -> None:
    atlas, trail, room = job.atlas, job.trail, job.k + FAN
    near = view(scratch.bounds, int32)
    nearer, in_tiles = near + room, view(near + 2 * room, uint16)
    in_leaves, boxes = in_tiles + room, box_of(atlas, atlas.tiles, index)
    tiles = _prune(job, boxes, job.tile_owners + index * FAN, job.everyone, job.k, in_tiles)
    store(trail.move_counts + index * FAN, splat(0, int32, FAN))
    while tiles:
        tile, tiles = index * FAN + lowest_bit(tiles), tiles & (tiles - 1)
        prefetch_span(box_of(atlas, atlas.leaves, index * FAN + lowest_bit(tiles)), 16 * FAN * atlas.rows.d)
        count, moved = _survivors(job.everyone, job.k, in_tiles, tile % FAN, near), 0
        boxes = box_of(atlas, atlas.leaves, tile)
        leaves = _prune(job, boxes, job.leaf_owners + tile * FAN, near, count, in_leaves)
        scratch.counts[GAPS] += count
        coming = leaves
        while coming:
            row, coming = tile * TILE + lowest_bit(coming) * LEAF, coming & (coming - 1)
            send_for(atlas, row)
            prefetch(trail.labels + row), prefetch(trail.labels + (row + 16))
        while leaves:
            leaf, leaves = lowest_bit(leaves), leaves & (leaves - 1)
            listed = _survivors(near, count, in_leaves, leaf, nearer)
            scratch.counts[GAPS] += listed
            for r in range(leaf * LEAF, (leaf + 1) * LEAF, STRIP):
                moved = _label_strip(job, tile * TILE, r, nearer, listed, moved)
        trail.move_counts[tile] = moved
        scratch.counts[CHANGED] += moved


@inline
def _label_strip(job: Finder, start: int, r: int, centers: I32, count: int, moved: int) -> int:
    """Label the strip at `r` in the tile from `start`, and add to the tile's `moved` moves."""
    atlas, trail, row = job.atlas, job.trail, start + r
    label, best = splat(centers[0], int32, STRIP), splat(math.inf, float64, STRIP)
    columns, blank = quartet(atlas, row)
    for i in range(count):
        gaps = gaps_to(columns, trail.centers + centers[i] * atlas.rows.pitch, atlas.rows.d)
        label, best = select(gaps < best, centers[i], label), minimum(gaps, best)
    if blank:
        label = select(splat(blank, int32, STRIP) >> iota(STRIP) & 1 != 0, 0, label)
    changed = 0 if job.first else bits(label != load(trail.labels + row, STRIP))
    while changed:
        i, changed = lowest_bit(changed), changed & (changed - 1)
        trail.moves[start + moved] = trail.labels[row + i] * MOST_ROWS + (r + i)
        moved += row + i < atlas.n
    store(trail.labels + row, label)
    return moved
