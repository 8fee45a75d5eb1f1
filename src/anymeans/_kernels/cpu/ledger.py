"""Tallies from labels, visiting only the rows that changed cluster.

Each sum is a pair of float64 values, the second holding what the first lost to rounding. That is exact for
nearly all data, so the result is the portable ledger's, bit for bit, whatever came before. A watchful ledger
adds up in a third value what even the second lost, and says if that could show in a result.
"""

import math
from typing import TypeAlias

import numpy as np
from numba import float64, int64

from ..._core.contract import Tally
from ..portable.anchors import CANCELLED, LOST, PIVOT, SKEW
from .jit import Entry, inline, routine, task
from .rows import IDLE, ONE, PULL, SQUARE, Rows, dot, gap, read_batch, row_gap, two_sum
from .scratch import DOUBTFUL, MOST_ROWS, STEP, Scratch, enlist
from .search import Search
from .structs import F64, U8, Struct
from .team import Team
from .vectors import (
    absolute,
    bits,
    iota,
    load,
    load_first,
    offsets,
    prefetch,
    prefetch_span,
    splat,
    store,
    take,
    view,
)

# The sums are rebuilt once one falls this far below its peak, as when an outlier leaves.
_FADED = 2.0**-45
_SUMS_A_TASK = 2**13  # when the slabs are merged
Part: TypeAlias = tuple[int, int]  # a range of clusters


class Ledger(Struct):
    rows: Rows
    k: int
    tile: int
    search: Search  # its labels, moves and centres
    watchful: bool  # note in `doubtful` whether a result may differ from the exact sum's
    planes: int  # values for each sum
    fresh: bool  # the table is to be built from every row
    # Tasks never share a sum: each has a slab of the rows, and the clusters in one part.
    slabs: int
    slab_tiles: int
    parts: int
    span: int  # clusters that one task closes
    width: int
    table: F64  # (slabs, k, planes, width)
    # See `portable.anchors`.
    anchored: U8  # for each cluster
    anchors: F64  # (k, pitch)
    direct: F64  # (slabs, k, planes, 8): weighted gaps to them
    peaks: F64  # (k, 3): of the squares, the weight, and those gaps
    flags: U8  # (2, k): the anchor is new; the sums have faded
    sums: F64
    totals: F64  # (4, k): weights, costs, counts, and the sum in the `IDLE` place

    def __init__(self, search: Search, k: int, *, watchful: bool) -> None:
        rows, tile = search.codes.rows, search.codes.tile
        width, tiles = (rows.d + 4 + 7) // 8 * 8, -(-rows.n // tile)
        # Rows for each sum in a slab. Parts read a row twice, which costs more if it is stored by columns.
        depth = 256 if rows.row_bytes else 32
        slabs = max(1, min(32, rows.n // (depth * k), rows.n * rows.d // 50_000, 2**19 // (k * width)))
        super().__init__(
            rows=rows, search=search, k=k, tile=tile, width=width, fresh=True, slab_tiles=-(-tiles // slabs)
        )
        self.slabs = -(-tiles // self.slab_tiles)
        self.span = max(1, min(16, _SUMS_A_TASK // (self.slabs * width)))
        self.watchful, self.planes, self.doubtful = watchful, 2 + watchful, False
        sums = self.slabs * k * self.planes
        self.allocate({"table": sums * width, "anchors": k * rows.pitch, "direct": sums * 8}, zeroed=False)
        self.allocate({"anchored": k, "peaks": 3 * k, "flags": 2 * k})

    def move_runs(self, team: Team[Scratch], start: int, stop: int) -> None:
        """Bring up to date the slabs that end within these runs of tiles."""
        codes = self.search.codes
        first, last = (
            self.slabs if run * codes.run >= codes.tiles else run * codes.run // self.slab_tiles
            for run in (start, stop)
        )
        self.parts = team.size
        cycles = (last - first) * self.slab_tiles * self.tile * (2 * self.rows.d + 40)
        team.run(_move_rows, self, last * self.parts, cycles, first * self.parts)

    def tally(self, team: Team[Scratch], changed: int, *, moved: bool = False) -> Tally:
        """`moved` says that `move_runs` has seen every run."""
        rows, k = self.rows, self.k
        self.fresh = self.fresh or (2 * changed > rows.n and not moved)
        if self.fresh:
            self.peaks[:] = self.anchored[:] = 0
        if (self.fresh or changed) and not moved:
            self._over_slabs(team, _move_rows, rows.n if self.fresh else 2 * changed)
        self.sums, self.totals = np.empty((k, rows.d)), np.empty((4, k))
        self._over_clusters(team, _close_clusters, self.width)
        if anew := self.flags.tobytes().count(1, 0, k):
            self._over_slabs(team, _add_gaps, rows.n // 8 + rows.n * anew // k)
        if 1 in self.anchored.tobytes():
            self._over_clusters(team, _close_gaps, 8)
        self.doubtful = False
        for scratch in team.scratches if self.watchful else ():
            self.doubtful, scratch.counts[DOUBTFUL] = self.doubtful or bool(scratch.counts[DOUBTFUL]), 0
        # Doubt mostly comes from large rows that have left, and a rebuild knows nothing of those.
        self.fresh = 1 in self.flags.tobytes()[k:] or (self.doubtful and not self.fresh)
        if self.fresh:
            return self.tally(team, changed)
        totals = self.totals
        return Tally(None if rows.manhattan else self.sums, totals[0], totals[1], totals[2], changed)

    def _over_slabs(self, team: Team[Scratch], entry: Entry, visits: int) -> None:
        cycles = visits * (2 * self.rows.d + 40)
        hands = team.hands(cycles)
        self.parts = -(-hands // self.slabs)
        team.run(entry, self, self.slabs * self.parts, cycles)

    def _over_clusters(self, team: Team[Scratch], entry: Entry, width: int) -> None:
        team.run(entry, self, -(-self.k // self.span), 2 * self.k * self.slabs * (width + 20))


@inline
def _add(ledger: Ledger, pair: F64, values: F64, sign: float, width: int) -> None:
    """Add to a pair of sums, the second of which holds what the first lost."""
    for f in range(0, width, 8):
        low = load(pair + (width + f), 8)
        grown, error = two_sum(load(pair + f, 8), load(values + f, 8) * sign)
        rest = low + error
        store(pair + f, grown)
        store(pair + (width + f), rest)
        if ledger.watchful and bits((rest - low != error) | (rest - error != low)):
            lost = pair + (2 * width + f)
            store(lost, load(lost, 8) + absolute(two_sum(low, error)[1]))


@inline
def _sums_of(ledger: Ledger, table: F64, width: int, j: int) -> F64:
    """`j` counts on through the slabs."""
    return table + j * ledger.planes * width


@inline
def _clear(ledger: Ledger, table: F64, width: int, part: Part) -> None:
    for j in range(part[0], part[1]):
        for f in range(0, ledger.planes * width, 8):
            store(_sums_of(ledger, table, width, j) + f, splat(0, float64, 8))


@inline
def _holds(part: Part, j: int) -> bool:
    return (part[0] <= j) & (j < part[1])


@inline
def _slab_of(ledger: Ledger, index: int) -> tuple[int, Part, int, int]:
    """A task's slab and part, and its range of rows."""
    slab, span = index // ledger.parts, ledger.slab_tiles * ledger.tile
    first = index % ledger.parts * ledger.k
    part = first // ledger.parts, (first + ledger.k) // ledger.parts
    return slab, part, slab * span, min((slab + 1) * span, ledger.rows.n)


@inline
def _pull(rows: Rows, scratch: Scratch, row: int, i: int) -> tuple[float, float]:
    """The pull and the idle weight of a row, which was the `i`th of its batch."""
    weight = rows.weights[row] if rows.weighted else 1.0
    return (0.0, weight) if rows.unit and scratch.blank[i] else (weight, 0.0)


@task
def _move_rows(ledger: Ledger, scratch: Scratch, index: int) -> None:
    width, size = ledger.width, ledger.tile
    slab, part, begin, end = _slab_of(ledger, index)
    picks, olds = scratch.picks, scratch.keys
    if ledger.fresh:
        _clear(ledger, _sums_of(ledger, ledger.table, width, slab * ledger.k), width, part)
    # Moves gather over several tiles, so that their scattered rows can be fetched together.
    base, listed = begin, 0
    for start in range(begin, end, size):
        count = min(size, end - start) if ledger.fresh else ledger.search.move_counts[start // size]
        prefetch_span(ledger.search.moves + (start + 2 * size), 4 * count + 64)
        for i in range(count):
            move = i - MOST_ROWS if ledger.fresh else ledger.search.moves[start + i]
            row, old = start + (move & (MOST_ROWS - 1)), move // MOST_ROWS
            picks[listed], olds[listed] = row - base, old if _holds(part, old) else -1
            prefetch(ledger.search.labels + row)
            listed += ledger.parts == 1 or _holds(part, ledger.search.labels[row]) | (olds[listed] >= 0)
        if listed >= size // 2 or start + size >= end or start + 2 * size - base > 2**16:
            _move_listed(ledger, scratch, slab, part, base, listed)
            base, listed = start + size, 0


@inline
def _add_gap(ledger: Ledger, scratch: Scratch, slab: int, j: int, gap: float, factor: float) -> None:
    store(scratch.pair, splat(gap, float64, 8))
    _add(ledger, _sums_of(ledger, ledger.direct, 8, slab * ledger.k + j), scratch.pair, factor, 8)


@routine
def _move_gap(ledger: Ledger, scratch: Scratch, slab: int, j: int, row: F64, factor: float) -> None:
    _add_gap(ledger, scratch, slab, j, gap(ledger.rows, row, ledger.anchors + j * ledger.rows.pitch), factor)


@inline
def _move_listed(ledger: Ledger, scratch: Scratch, slab: int, part: Part, start: int, listed: int) -> None:
    rows, width = ledger.rows, ledger.width
    table = _sums_of(ledger, ledger.table, width, slab * ledger.k)
    for first in range(0, listed, rows.batch):
        batch = read_batch(rows, start, scratch.picks, first, listed, scratch.values, scratch.blank)
        picks, olds = scratch.picks + first, scratch.keys + first
        for i in range(batch):
            values = scratch.values + i * rows.pitch
            pull, idle = _pull(rows, scratch, start + picks[i], i)
            square = 1.0 if rows.unit else dot(rows, values, values)
            if not ledger.fresh:
                new, old = int64(ledger.search.labels[start + picks[i]]), int64(olds[i])
                if ledger.anchored[new] and _holds(part, new):
                    _move_gap(ledger, scratch, slab, new, values, pull)
                if old >= 0 and ledger.anchored[old]:
                    _move_gap(ledger, scratch, slab, old, values, -pull)
            if pull != 1:
                for f in range(0, rows.d, 8):
                    store(values + f, load(values + f, 8) * pull)
            extra = values + rows.d
            extra[SQUARE], extra[PULL], extra[IDLE], extra[ONE] = square * pull, pull, idle, 1.0
        for i in range(batch):
            values, new = scratch.values + i * rows.pitch, ledger.search.labels[start + picks[i]]
            if _holds(part, new):
                _add(ledger, _sums_of(ledger, table, width, new), values, 1.0, width)
            if olds[i] >= 0:
                _add(ledger, _sums_of(ledger, table, width, int64(olds[i])), values, -1.0, width)


@routine
def _merged(ledger: Ledger, scratch: Scratch, table: F64, width: int, j: int) -> F64:
    """Cluster `j`'s sums over all slabs, rounded once, in `scratch.pair`."""
    out, pair = scratch.pair, _sums_of(ledger, table, width, j)
    if ledger.slabs > 1:
        for f in range(0, ledger.planes * width, 8):
            store(out + f, load(pair + f, 8))
        for slab in range(1, ledger.slabs):
            other = _sums_of(ledger, pair, width, slab * ledger.k)
            for half in range(2):
                _add(ledger, out, other + half * width, 1.0, width)
            for f in range(2 * width, ledger.planes * width, 8):
                store(out + f, load(out + f, 8) + load(other + f, 8))
        pair = out
    for f in range(0, width, 8):
        high, low = load(pair + f, 8), load(pair + (width + f), 8)
        if ledger.watchful:
            lost = load(pair + (2 * width + f), 8)
            slack = 2 * lost + absolute(low) * 2.0**-51  # both terms outlast their own rounding
            if bits((lost > 0) & (high + (low - slack) != high + (low + slack))):
                scratch.counts[DOUBTFUL] = 1
        store(out + f, high + low)
    return out


@task
def _close_clusters(ledger: Ledger, scratch: Scratch, index: int) -> None:
    rows, k, d = ledger.rows, ledger.k, ledger.rows.d
    for j in range(index * ledger.span, min((index + 1) * ledger.span, k)):
        sums, center = (
            _merged(ledger, scratch, ledger.table, ledger.width, j),
            ledger.search.panels.exact + j * rows.pitch,
        )
        squares, weight, idle, count = sums[d + SQUARE], sums[d + PULL], sums[d + IDLE], sums[d + ONE]
        out = ledger.sums + j * d
        for f in range(d):
            out[f] = sums[f]
        gaps = squares - _saved(rows, center, sums, weight)
        tight = rows.manhattan or gaps <= CANCELLED * squares
        ledger.flags[j] = False
        if tight:
            size = math.sqrt(squares) * math.sqrt(weight * d)
            gridded = gaps > LOST * squares and size > 0 and not rows.manhattan
            gaps = -_anchor(ledger, scratch, j, gaps / size * PIVOT if gridded else 0.0, weight)
        ledger.anchored[j] = tight

        peaks, totals = ledger.peaks + 3 * j, ledger.totals + j
        peaks[0], peaks[1] = max(peaks[0], squares), max(peaks[1], weight)
        ledger.flags[k + j] = squares < _FADED * peaks[0] or weight < _FADED * peaks[1]
        totals[0], totals[2 * k], totals[3 * k] = weight, count, idle
        totals[k] = gaps if tight else _cost(rows, gaps, idle)


@routine
def _saved(rows: Rows, center: F64, sums: F64, weight: float) -> float:
    """By how much a cluster's gaps to its centre are less than those to zero. `sums` are overwritten."""
    for f in range(0, rows.d, 8):
        store(sums + f, load(sums + f, 8) * 2 - load(center + f, 8) * weight)
    return dot(rows, center, sums)


@inline
def _anchor(ledger: Ledger, scratch: Scratch, j: int, pivot: float, weight: float) -> float:
    """Set cluster `j`'s anchor, and return `_saved` as counted from there."""
    rows, d = ledger.rows, ledger.rows.d
    center, anchor = ledger.search.panels.exact + j * rows.pitch, ledger.anchors + j * rows.pitch
    sums, offset, anew = scratch.pair, scratch.pair + rows.pitch, int64(ledger.anchored[j] == 0)
    for f in range(0, d, 8):
        point = (load(center + f, 8) + pivot * SKEW + pivot) - pivot
        anew |= bits(point != load(anchor + f, 8))
        store(anchor + f, point)
        store(offset + f, load(center + f, 8) - point)
        store(sums + f, load_first(ledger.sums + (j * d + f), 8, d - f) - point * weight)
    if anew:
        ledger.flags[j], ledger.peaks[3 * j + 2] = True, 0
    return _saved(rows, offset, sums, weight)


@inline
def _cost(rows: Rows, gaps: float, idle: float) -> float:
    return gaps * 0.5 + idle if rows.unit else gaps


@task
def _add_gaps(ledger: Ledger, scratch: Scratch, index: int) -> None:
    rows = ledger.rows
    slab, part, begin, end = _slab_of(ledger, index)
    table = _sums_of(ledger, ledger.direct, 8, slab * ledger.k)
    for j in range(part[0], part[1]):
        if ledger.flags[j]:
            _clear(ledger, table, 8, (j, j + 1))
    gaps = view(scratch.floats, float64)
    for start in range(begin, end, ledger.tile):
        labels, listed = ledger.search.labels + start, 0
        for r in range(0, min(ledger.tile, end - start), STEP):
            own = load(labels + r, STEP)
            due = (take(ledger.flags, offsets(labels + r, STEP, 1)) != 0) & (iota(STEP) < end - start - r)
            listed = enlist(scratch, scratch.picks, listed, r, due & (own >= part[0]) & (own < part[1]))
        for first in range(0, listed, rows.batch):
            batch, picks = min(rows.batch, listed - first), scratch.picks + first
            if not rows.plain:
                read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            for i in range(batch):  # apart from the sums, so that several rows are under way at once
                anchor = ledger.anchors + labels[picks[i]] * rows.pitch
                gaps[i] = row_gap(rows, start + picks[i], scratch.rows + i * rows.pitch, anchor)
            for i in range(batch):
                pull = _pull(rows, scratch, start + picks[i], i)[0]
                _add_gap(ledger, scratch, slab, int64(labels[picks[i]]), gaps[i], pull)


@task
def _close_gaps(ledger: Ledger, scratch: Scratch, index: int) -> None:
    k = ledger.k
    for j in range(index * ledger.span, min((index + 1) * ledger.span, k)):
        if ledger.anchored[j]:
            gaps, totals = _merged(ledger, scratch, ledger.direct, 8, j)[0], ledger.totals + j
            ledger.peaks[3 * j + 2] = peak = max(ledger.peaks[3 * j + 2], gaps)
            ledger.flags[k + j] |= gaps < _FADED * peak
            totals[k] = _cost(ledger.rows, gaps + totals[k], totals[3 * k])
