"""k-means++ over an atlas: a candidate is measured only in boxes that are nearer than their largest gap."""

import numpy as np
from numba import float64

from ..jit import inline, task
from ..lots import TRIALS, Lots
from ..scratch import Scratch
from ..structs import F64, Struct, aligned
from ..sweeper import Sweeper
from ..vectors import Vec, bits, greatest, load, lowest_bit, maximum, minimum, splat, store, total
from . import WIDEST
from .atlas import FAN, LEAF, TASK, TILE, Atlas, box_of, quartet, sides
from .quartets import STRIP, gaps_to


class Prospector(Struct):
    atlas: Atlas
    lots: Lots  # whose gaps are in the block's order, for the draws
    gaps: F64  # in the atlas's order
    # The largest in each box.
    leaf_gaps: F64
    tile_gaps: F64
    points: F64  # (count, WIDEST)
    count: int
    adding: bool  # rather than trying
    task_gains: F64  # (TRIALS, tasks)

    def __init__(self, sweeper: Sweeper, atlas: Atlas, lots: Lots, added: int) -> None:
        """`lots` are up to date with the centres `added` so far, of which there must be some."""
        atlas.open()
        super().__init__(atlas=atlas, lots=lots, gaps=aligned(atlas.padded, np.float64, zeroed=False))
        self.allocate({"leaf_gaps": atlas.padded // LEAF, "tile_gaps": atlas.padded // TILE})
        self.points, self.task_gains = np.zeros((TRIALS, WIDEST)), np.zeros((TRIALS, atlas.tasks))
        self._team, self._block, self._added = sweeper.team, sweeper.codes.block, added
        self._team.run(_gather, self, atlas.tasks, 4 * atlas.n)

    def gaps_of(self, rows: np.ndarray) -> np.ndarray:
        return self.lots.gaps[rows]

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        self._visit(candidates, adding=False)
        return np.add.reduce(self.task_gains[: len(candidates)], axis=1)

    def add(self, candidates: np.ndarray, index: int, tried: bool) -> None:
        self._visit(candidates[index : index + 1], adding=True)
        self._added, self.lots.stale = self._added + 1, True

    def _visit(self, points: np.ndarray, *, adding: bool) -> None:
        count = self.count = len(points)
        self.points[:count, : self._block.d], self.adding = self._block.see(points), adding
        cycles = self.atlas.n * (count + 3 * adding) * (0.02 + 4 / self._added)
        self._team.run(_visit_tiles, self, self.atlas.tasks, cycles)


@task
def _gather(job: Prospector, _: Scratch, index: int) -> None:
    atlas, gaps, given = job.atlas, job.gaps, job.lots.gaps
    for row in range(index * TASK, (index + 1) * TASK):
        gaps[row] = given[atlas.order[row]] if row < atlas.n else 0.0
    for leaf in range(index * FAN * FAN, (index + 1) * FAN * FAN):
        job.leaf_gaps[leaf] = greatest(load(gaps + leaf * LEAF, LEAF))
    for tile in range(index * FAN, (index + 1) * FAN):
        job.tile_gaps[tile] = greatest(load(job.leaf_gaps + tile * FAN, FAN))


@inline
def _within_reach(atlas: Atlas, boxes: F64, gaps: F64, point: F64) -> int:
    """The bits of the boxes where `point` may win a row. Rounding as `gaps_to` does, it needs no margin."""
    least = splat(0, float64, FAN)
    for f in range(atlas.rows.d):
        low, high = sides(boxes, f)
        step = maximum(maximum(low - point[f], point[f] - high), 0)
        least += step * step
    return bits(least < load(gaps, FAN))


@task
def _visit_tiles(job: Prospector, _: Scratch, index: int) -> None:
    atlas = job.atlas
    for j in range(job.count):
        point, gain = job.points + j * WIDEST, splat(0, float64, STRIP)
        tiles = _within_reach(atlas, box_of(atlas, atlas.tiles, index), job.tile_gaps + index * FAN, point)
        while tiles:
            tile, tiles = index * FAN + lowest_bit(tiles), tiles & (tiles - 1)
            leaves = _within_reach(
                atlas, box_of(atlas, atlas.leaves, tile), job.leaf_gaps + tile * FAN, point
            )
            while leaves:
                leaf, leaves = tile * FAN + lowest_bit(leaves), leaves & (leaves - 1)
                for row in range(leaf * LEAF, (leaf + 1) * LEAF, STRIP):
                    gain += _visit_strip(job, row, point)
                if job.adding:
                    job.leaf_gaps[leaf] = greatest(load(job.gaps + leaf * LEAF, LEAF))
            if job.adding:
                job.tile_gaps[tile] = greatest(load(job.leaf_gaps + tile * FAN, FAN))
        job.task_gains[j * atlas.tasks + index] = total(gain)


@inline
def _visit_strip(job: Prospector, row: int, point: F64) -> Vec:
    """What `point` saves each row."""
    atlas, before = job.atlas, load(job.gaps + row, STRIP)
    after = minimum(gaps_to(quartet(atlas, row)[0], point, atlas.rows.d), before)
    if job.adding:
        store(job.gaps + row, after)
        won = bits(after < before)
        while won:
            at, won = row + lowest_bit(won), won & (won - 1)
            job.lots.gaps[atlas.order[at]] = job.gaps[at]
    return (before - after) * load(atlas.rows.weights + row, STRIP) if atlas.rows.weighted else before - after
