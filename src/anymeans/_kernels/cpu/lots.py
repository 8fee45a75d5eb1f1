"""Drawing rows by mass: a row's gap to the nearest centre so far, times its weight."""

from typing import Self

import numpy as np
from numba import float64

from .jit import Entry, call_address, inline, task
from .rows import Rows
from .scratch import STEP, Scratch
from .structs import F64, I64, Struct
from .team import Team
from .vectors import at_address, load, load_first, splat, total

TRIALS = 16  # candidates in one pass
_RUN = 16  # tiles a task


class Lots(Struct):
    rows: Rows
    tile: int
    tiles: int
    gaps: F64  # by row, padded with zeros
    masses: F64  # by tile
    refresh: int  # the address of `function(job, tile)` that brings a tile's gaps up to date, or zero
    refresh_job: int
    targets: F64
    drawn: I64

    def __init__(self, rows: Rows, tile: int, gaps: np.ndarray) -> None:
        tiles = -(-rows.n // tile)
        super().__init__(rows=rows, tile=tile, tiles=tiles, gaps=gaps, masses=np.zeros(tiles))
        self.stale = False  # the gaps have changed since the masses were found

    def weighed(self, team: Team[Scratch]) -> Self:
        if self.stale:
            team.run(_weigh_tiles, self, -(-self.tiles // _RUN), self.rows.n)
            self.stale = False
        return self

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        self.targets, self.drawn = np.array(fractions, np.float64), np.zeros(len(fractions), np.int64)
        _draw.call(self.address, len(fractions))
        return self.drawn


@inline
def weigh(lots: Lots, index: int) -> None:
    rows, start, mass = lots.rows, index * lots.tile, splat(0, float64, STEP)
    for r in range(start, min(start + lots.tile, rows.n), STEP):
        gaps = load(lots.gaps + r, STEP)
        mass += gaps * load_first(rows.weights + r, STEP, min(STEP, rows.n - r)) if rows.weighted else gaps
    lots.masses[index] = total(mass)


@task
def _weigh_tiles(lots: Lots, _: Scratch, run: int) -> None:
    for index in range(run * _RUN, min((run + 1) * _RUN, lots.tiles)):
        weigh(lots, index)


@Entry
def _draw(lots: Lots, count: int) -> None:
    rows, mass = lots.rows, 0.0
    for index in range(lots.tiles):
        mass += lots.masses[index]
    for i in range(count):
        # Rounding may leave a target past the end, where it falls to the last row that has mass.
        left, found = lots.targets[i] * mass, 0
        for index in range(lots.tiles):
            if lots.masses[index] > 0:
                found, left = index, left - lots.masses[index]
                if left < 0:
                    break
        left += lots.masses[found]
        if lots.refresh:
            call_address(lots.refresh, (at_address(lots.refresh_job), found))
        for row in range(found * lots.tile, min((found + 1) * lots.tile, rows.n)):
            share = lots.gaps[row] * (rows.weights[row] if rows.weighted else 1.0)
            if share > 0:
                lots.drawn[i], left = row, left - share
                if left < 0:
                    break
