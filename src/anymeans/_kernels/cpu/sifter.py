"""k-means++ through the filter. Only the candidates that could be the best are measured, on the rows that
they might win.
"""

import numpy as np
from numba import float64

from .codes import BLANK, Codes
from .encoding import open_tile, tiles_of
from .jit import inline, task
from .lots import TRIALS, Lots
from .rows import open_batch, row_gap
from .scratch import REREAD, STEP, Scratch, enlist
from .screen import PLANE, Screen
from .structs import F64, I64, U16, Struct, aligned
from .sweeper import Sweeper
from .vectors import iota, load, prefetch, select, splat, store

_CLOSE = 1e-6  # of a gain: far more than its rounding, or what counts as a tie
_NOTED_FROM = 29  # columns; a shorter row is as soon measured again, and leaves no room for notes


class Sifter(Struct):
    codes: Codes
    lots: Lots
    screen: Screen
    gaps: F64
    added: int  # centres so far
    # The candidates in hand, by their places among those screened.
    places: I64
    count: int
    tile_gains: F64  # (count, tiles)
    noting: bool  # `found` is for the first of them
    found: F64  # by row: the gap to a candidate that wins it
    screened: bool  # the centre being added is the first of them
    center: F64  # or else this

    def __init__(self, sweeper: Sweeper, gaps: np.ndarray, added: int) -> None:
        """`gaps` are to the centres `added` so far, if there are any."""
        codes = sweeper.codes
        super().__init__(codes=codes, screen=Screen(sweeper, gaps), gaps=gaps, added=added)
        self.lots, self.center = Lots(codes.rows, codes.tile, gaps), aligned(codes.rows.pitch, np.float64)
        self.places, self.tile_gains = np.zeros(TRIALS, np.int64), np.zeros((1, codes.tiles))
        self.found = np.empty(len(gaps) if codes.rows.d >= _NOTED_FROM else 0)
        self._sweeper, self._noted, self.lots.stale = sweeper, -1, True
        sweeper.stay()
        if not added:
            sweeper.run(_start_tile, self, codes.tiles, 10 * codes.rows.n)

    def gaps_of(self, rows: np.ndarray) -> np.ndarray:
        return self.gaps[rows]

    def take_on(self, candidates: np.ndarray) -> None:
        """Screen candidates, for any number of rounds."""
        self._hopes = self.screen.run(candidates)

    def gains(self, places: np.ndarray) -> np.ndarray:
        """For some of the candidates taken on. Those that are sure to lose are given zero."""
        hopes, gains, self._tried = self._hopes[places], np.zeros(len(places)), places
        best = hopes.argmax()
        self._noted = int(places[best]) if len(self.found) else -1
        gains[best] = self._measure(places[best : best + 1], noting=self._noted >= 0)[0]
        whole = self.codes.block.fraction == 1  # a part of X cannot tell which will lose
        beaten = hopes < (gains[best] * (1 - _CLOSE) if whole else 0)
        beaten[best] = True
        if len(rivals := (~beaten).nonzero()[0]):
            gains[rivals] = self._measure(places[rivals], noting=False)
        return gains

    def _measure(self, places: np.ndarray, *, noting: bool) -> np.ndarray:
        count = self.count = len(places)
        if count > len(self.tile_gains):
            self.tile_gains = np.zeros((count, self.codes.tiles))
        self.places[:count], self.noting = places, noting
        self._sweeper.run(_try_tiles, self, self._runs(), count * self._cycles(2 / self.added))
        return np.add.reduce(self.tile_gains[:count], axis=1)

    def add(self, candidates: np.ndarray, index: int, tried: bool) -> None:
        self.screened = tried
        if tried:
            self.places[0] = self._tried[index]
            self.noting = int(self._tried[index]) == self._noted
        else:
            self.center[: self.codes.rows.d] = self.codes.block.see(candidates[index : index + 1])[0]
        share = 1 / self.added if tried else 1
        self._sweeper.team.run(_add_to_tiles, self, self._runs(), self._cycles(share))
        self.added, self.lots.stale = self.added + 1, True

    def _runs(self) -> int:
        return self.codes.share_out(1)

    def _cycles(self, share: float) -> float:
        """For measuring this share of the rows."""
        return self.codes.rows.n * (0.5 + share * (self.codes.rows.d + 40))


@task
def _start_tile(job: Sifter, scratch: Scratch, index: int) -> None:
    start, count, code = open_tile(job.codes, scratch, index)
    for r in range(0, count, STEP):
        counts = (load(code.error + r, STEP) != BLANK) & (iota(STEP) < count - r)
        store(job.gaps + (start + r), select(counts, splat(1, float64, STEP), 0))


@inline
def _marks_of(job: Sifter, place: int, start: int) -> tuple[U16, int]:
    """A candidate's words for the rows from `start`, and its bit in them."""
    return job.screen.marks + (place // PLANE * job.codes.tiles * job.codes.tile + start), 1 << place % PLANE


@inline
def _list_marked(job: Sifter, scratch: Scratch, place: int, start: int, stop: int) -> int:
    (marks, bit), listed = _marks_of(job, place, start), 0
    for r in range(0, stop - start, STEP):
        listed = enlist(scratch, scratch.picks, listed, r, load(marks + r, STEP) & bit != 0)
    for i in range(listed):
        prefetch(job.gaps + (start + scratch.picks[i]))
    return listed


@task
def _try_tiles(job: Sifter, scratch: Scratch, run: int) -> None:
    codes, rows = job.codes, job.codes.rows
    for index in range(*tiles_of(codes, run)):
        start = index * codes.tile
        for j in range(job.count):
            place, gain = job.places[j], 0.0
            (marks, bit), center = _marks_of(job, place, start), job.screen.panels.exact + place * rows.pitch
            listed = _list_marked(job, scratch, place, start, min(start + codes.tile, rows.n))
            for first in range(0, listed, rows.batch):
                for i in range(
                    open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
                ):
                    r = scratch.picks[first + i]
                    at = start + r
                    found = row_gap(rows, at, scratch.rows + i * rows.pitch, center)
                    gain += max(job.gaps[at] - found, 0.0) * (rows.weights[at] if rows.weighted else 1.0)
                    if job.noting:
                        job.found[at] = found
                    lost = found >= job.gaps[at]  # a finer filter might have spared this row
                    marks[r] ^= bit * lost
                    scratch.counts[REREAD] += lost
            job.tile_gains[j * codes.tiles + index] = gain


@task
def _add_to_tiles(job: Sifter, scratch: Scratch, run: int) -> None:
    codes, rows, place = job.codes, job.codes.rows, job.places[0]
    for index in range(*tiles_of(codes, run)):
        start, listed, center = index * codes.tile, 0, job.center
        stop = min(start + codes.tile, rows.n)
        if job.screened:
            listed, center = (
                _list_marked(job, scratch, place, start, stop),
                job.screen.panels.exact + place * rows.pitch,
            )
        for r in range(0, 0 if job.screened else stop - start, STEP):
            listed = enlist(scratch, scratch.picks, listed, r, load(job.gaps + (start + r), STEP) > 0)
        if job.screened and job.noting:
            for i in range(listed):
                job.gaps[start + scratch.picks[i]] = job.found[start + scratch.picks[i]]
            continue
        for first in range(0, listed, rows.batch):
            for i in range(
                open_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            ):
                at = start + scratch.picks[first + i]
                new = row_gap(rows, at, scratch.rows + i * rows.pitch, center)
                job.gaps[at] = min(new, job.gaps[at]) if job.added else new
