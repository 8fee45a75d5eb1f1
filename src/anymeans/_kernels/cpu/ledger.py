"""Tallies from labels, visiting only the rows that changed cluster."""

import math

import numpy as np
from numba import int64

from ..._core.contract import Tally
from ..portable.anchors import CANCELLED, LOST, PIVOT
from .anchors import add_gaps, close_gaps, move_gap, set_anchor
from .book import FADED, Book, Part, add, clear, cost_of, holds, merged, pull_of, saved, slab_of, sums_of
from .codes import Codes
from .jit import Entry, inline, task
from .rows import IDLE, ONE, PULL, SQUARE, dot, read_batch
from .scratch import DOUBTFUL, MOST_ROWS, Scratch
from .team import Team
from .trail import Trail
from .vectors import load, prefetch, prefetch_span, store, store_first


class Ledger:
    def __init__(self, trail: Trail, k: int, *, watchful: bool) -> None:
        self.book = Book(trail, k, watchful=watchful)
        self.doubtful = False  # the last tally may differ from the exact sums'

    def move_runs(self, team: Team[Scratch], codes: Codes, start: int, stop: int) -> None:
        """Bring up to date the slabs that end within these runs of tiles."""
        book = self.book
        first, last = (
            book.slabs if run * codes.run >= codes.tiles else run * codes.run // book.slab_tiles
            for run in (start, stop)
        )
        book.parts = team.size
        cycles = (last - first) * book.slab_tiles * book.trail.tile * (2 * book.trail.rows.d + 40)
        team.run(_move_rows, book, last * book.parts, cycles, first * book.parts)

    def tally(self, team: Team[Scratch], changed: int, *, moved: bool = False) -> Tally:
        """`moved` says that `move_runs` has seen every run."""
        book, rows, k = self.book, self.book.trail.rows, self.book.k
        book.fresh = book.fresh or (2 * changed > rows.n and not moved)
        if book.fresh:
            book.peaks[:] = book.anchored[:] = 0
        if (book.fresh or changed) and not moved:
            self._over_slabs(team, _move_rows, rows.n if book.fresh else 2 * changed)
        book.sums, book.totals = np.empty((k, rows.d)), np.empty((4, k))
        self._over_clusters(team, _close_clusters, book.width)
        if anew := book.flags.tobytes().count(1, 0, k):
            self._over_slabs(team, add_gaps, rows.n // 8 + rows.n * anew // k)
        if 1 in book.anchored.tobytes():
            self._over_clusters(team, close_gaps, 8)
        self.doubtful = False
        for scratch in team.scratches if book.watchful else ():
            self.doubtful, scratch.counts[DOUBTFUL] = self.doubtful or bool(scratch.counts[DOUBTFUL]), 0
        # Doubt mostly comes from large rows that have left, and a rebuild knows nothing of those.
        book.fresh = 1 in book.flags.tobytes()[k:] or (self.doubtful and not book.fresh)
        if book.fresh:
            return self.tally(team, changed)
        totals = book.totals
        return Tally(None if rows.manhattan else book.sums, totals[0], totals[1], totals[2], changed)

    def _over_slabs(self, team: Team[Scratch], entry: Entry, visits: int) -> None:
        book = self.book
        cycles = visits * (2 * book.trail.rows.d + 40)
        hands = team.hands(cycles)
        book.parts = -(-hands // book.slabs)
        team.run(entry, book, book.slabs * book.parts, cycles)

    def _over_clusters(self, team: Team[Scratch], entry: Entry, width: int) -> None:
        book = self.book
        team.run(entry, book, -(-book.k // book.span), 2 * book.k * book.slabs * (width + 20))


@task
def _move_rows(book: Book, scratch: Scratch, index: int) -> None:
    width, size = book.width, book.trail.tile
    slab, part, begin, end = slab_of(book, index)
    picks, olds = scratch.picks, scratch.keys
    if book.fresh:
        clear(book, sums_of(book, book.table, width, slab * book.k), width, part)
    # Moves gather over several tiles, so that their scattered rows can be fetched together.
    base, listed = begin, 0
    for start in range(begin, end, size):
        count = min(size, end - start) if book.fresh else book.trail.move_counts[start // size]
        prefetch_span(book.trail.moves + (start + 2 * size), 4 * count + 64)
        for i in range(count):
            move = i - MOST_ROWS if book.fresh else book.trail.moves[start + i]
            row, old = start + (move & (MOST_ROWS - 1)), move // MOST_ROWS
            picks[listed], olds[listed] = row - base, old if holds(part, old) else -1
            prefetch(book.trail.labels + row)
            listed += book.parts == 1 or holds(part, book.trail.labels[row]) | (olds[listed] >= 0)
        if listed >= size // 2 or start + size >= end or start + 2 * size - base > 2**16:
            _move_listed(book, scratch, slab, part, base, listed)
            base, listed = start + size, 0


@inline
def _move_listed(book: Book, scratch: Scratch, slab: int, part: Part, start: int, listed: int) -> None:
    rows, width = book.trail.rows, book.width
    table = sums_of(book, book.table, width, slab * book.k)
    for first in range(0, listed, rows.batch):
        batch = read_batch(rows, start, scratch.picks, first, listed, scratch.values, scratch.blank)
        picks, olds = scratch.picks + first, scratch.keys + first
        for i in range(batch):
            values = scratch.values + i * rows.pitch
            pull, idle = pull_of(rows, scratch, start + picks[i], i)
            square = 1.0 if rows.unit else dot(rows, values, values)
            if not book.fresh:
                new, old = int64(book.trail.labels[start + picks[i]]), int64(olds[i])
                if book.anchored[new] and holds(part, new):
                    move_gap(book, scratch, slab, new, values, pull)
                if old >= 0 and book.anchored[old]:
                    move_gap(book, scratch, slab, old, values, -pull)
            if pull != 1:
                for f in range(0, rows.d, 8):
                    store(values + f, load(values + f, 8) * pull)
            extra = values + rows.d
            extra[SQUARE], extra[PULL], extra[IDLE], extra[ONE] = square * pull, pull, idle, 1.0
        for i in range(batch):
            values, new = scratch.values + i * rows.pitch, book.trail.labels[start + picks[i]]
            if holds(part, new):
                add(book, sums_of(book, table, width, new), values, 1.0, width)
            if olds[i] >= 0:
                add(book, sums_of(book, table, width, int64(olds[i])), values, -1.0, width)


@task
def _close_clusters(book: Book, scratch: Scratch, index: int) -> None:
    rows, k, d = book.trail.rows, book.k, book.trail.rows.d
    for j in range(index * book.span, min((index + 1) * book.span, k)):
        sums = merged(book, scratch, book.table, book.width, j)
        center = book.trail.centers + j * rows.pitch
        squares, weight, idle, count = sums[d + SQUARE], sums[d + PULL], sums[d + IDLE], sums[d + ONE]
        for f in range(0, d, 8):
            store_first(book.sums + (j * d + f), load(sums + f, 8), d - f)
        gaps = squares - saved(rows, center, sums, weight)
        tight = rows.manhattan or gaps <= CANCELLED * squares
        book.flags[j] = False
        if tight:
            size = math.sqrt(squares) * math.sqrt(weight * d)
            gridded = gaps > LOST * squares and size > 0 and not rows.manhattan
            gaps = -set_anchor(book, scratch, j, gaps / size * PIVOT if gridded else 0.0, weight)
        book.anchored[j] = tight

        peaks, totals = book.peaks + 3 * j, book.totals + j
        peaks[0], peaks[1] = max(peaks[0], squares), max(peaks[1], weight)
        book.flags[k + j] = squares < FADED * peaks[0] or weight < FADED * peaks[1]
        totals[0], totals[2 * k], totals[3 * k] = weight, count, idle
        totals[k] = gaps if tight else cost_of(rows, gaps, idle)  # `close_gaps` adds those to the anchor
