"""Tallies from labels, visiting only the rows that changed cluster, and the means that follow from them."""

from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import Array, to_host
from ..._core.contract import Tally
from ..portable import anchors
from . import launch as device
from .rows import (
    AREA,
    Column,
    Reader,
    Rows,
    direct_gaps,
    list_run,
    listed,
    load_column,
    load_seen,
    tile_rows,
    tiles,
)
from .sums import CELLS, AtomicSums, Table, deposit, rounded

CANCELLED = tl.constexpr(anchors.CANCELLED)
TILES = tl.constexpr(16)  # of rows, which a program looks through


@triton.jit
def _move(
    table: Table,
    rows: Rows,
    pulls: Column,
    weights: Column,
    labels: tl.tensor,
    old: tl.tensor,
    todo: tl.tensor,
    changed: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    run, d = tile_rows(TILES * TILE), table.columns - 4
    todo += tl.program_id(0).to(tl.int64) * (TILES * TILE)
    moved = tl.load(labels + run, run < rows.n, other=0) != tl.load(old + run, run < rows.n, other=0)
    count = list_run(todo, run, moved)
    tl.atomic_add(changed, count.to(tl.float64), (count > 0) & (table.done == 0), sem="relaxed")
    for start in range(0, count, TILE):
        i, live = listed(todo, count, start, TILE)
        into, out_of = tl.load(labels + i, live, other=0), tl.load(old + i, live, other=-1)
        pull = load_column(pulls, i, live)[:, None]
        squares = tl.zeros((TILE, WIDTH), tl.float64)
        for first in range(0, d, WIDTH):
            f = first + tl.arange(0, WIDTH)
            x = load_seen(rows, i, live, f)
            squares += x * x
            deposit(table, x * pull, i, f, into, out_of)
        extra = tl.arange(0, 4)
        which = extra[None, :]
        idle = load_column(weights, i, live)[:, None] - pull
        last = tl.where(which == 2, idle, live.to(tl.float64)[:, None])
        values = tl.where(which == 0, tl.sum(squares, 1)[:, None] * pull, tl.where(which == 1, pull, last))
        deposit(table, values, i, d + extra, into, out_of)


@triton.jit
def _close(
    table: Table,
    centers: tl.tensor,
    totals: tl.tensor,
    is_narrow: tl.tensor,
    narrow: tl.tensor,
    wide: tl.tensor,
    report: tl.tensor,
) -> None:
    """Round a cluster's sums and take its mean. Report its weighted gaps, then its mean's movement.

    The gaps come from the sums, and are -1 where too many digits cancel.
    """
    j, d, extra = tl.program_id(0).to(tl.int64), table.columns - 4, tl.arange(0, 4)
    line = j * table.columns
    extras = rounded(table, line + d + extra, extra < 4)
    tl.store(totals + line + d + extra, extras)
    squares, weight = tl.sum(tl.where(extra == 0, extras, 0), 0), tl.sum(tl.where(extra == 1, extras, 0), 0)
    saved = tl.zeros((CELLS,), tl.float64)
    steps = tl.zeros((CELLS,), tl.float64)
    for first in range(0, d, CELLS):
        f = first + tl.arange(0, CELLS)
        sums, c = rounded(table, line + f, f < d), tl.load(centers + j * d + f, f < d, other=0)
        tl.store(totals + line + f, sums, f < d)
        saved += c * (2 * sums - weight * c)
        mean = sums / tl.where(weight > 0, weight, 1)
        tl.store(narrow + j * d + f, mean.to(tl.float32), (f < d) & (is_narrow != 0))
        mean = tl.where(is_narrow != 0, mean.to(tl.float32).to(tl.float64), mean)
        tl.store(wide + j * d + f, mean, f < d)
        steps += (mean - c) * (mean - c)
    gaps = squares - tl.sum(saved, 0)
    tl.store(report + 1 + j, tl.where((weight > 0) & (gaps <= squares * CANCELLED), -1, gaps))
    tl.store(report + 1 + table.k + j, tl.sum(steps, 0))


@triton.jit
def _add_gaps(
    table: Table,
    rows: Rows,
    pulls: Column,
    centers: tl.tensor,
    labels: tl.tensor,
    known: tl.tensor,
    todo: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    run = tile_rows(TILES * TILE)
    todo += tl.program_id(0).to(tl.int64) * (TILES * TILE)
    owners = tl.load(labels + run, run < rows.n, other=0)
    count = list_run(todo, run, tl.load(known + owners, run < rows.n, other=0) < 0)
    for start in range(0, count, TILE):
        i, live = listed(todo, count, start, TILE)
        own = tl.load(labels + i, live, other=0)
        gaps = direct_gaps(rows, i, live, centers, own, WIDTH) * load_column(pulls, i, live)
        deposit(table, gaps[:, None], i, tl.arange(0, 1), own, tl.full((TILE,), -1, tl.int32))


class Proposal(NamedTuple):
    """The usual Euclidean update from a tally's `sums`. Working it out with them saves the host a wait."""

    sums: Array
    centers: Array
    seen: Array
    shift: float


class DeviceLedger:
    """Each cluster's exact sums of: rows, their squared norms, their pull, blank rows' weight, and ones."""

    def __init__(self, reader: Reader, k: int) -> None:
        self._reader, self.k, block = reader, k, reader.block
        self._d = d = block.d if block.metric.additive else 0
        self._labels: Array | None = None
        self.proposal: Proposal | None = None  # none if some cluster costs nothing, as an empty one does
        heaviest = block.heaviest
        bounds = [block.peak * heaviest] * d + [block.peak**2 * block.d * heaviest, heaviest, heaviest, 1]
        self._sums = AtomicSums(block, k, bounds)
        self._pulls, self._weights = reader.column(block.pull), reader.column(block.weights)
        self._runs = tiles(block.n, TILES.value * reader.tile)

    def _move(self, labels: Array, changed: Array) -> None:
        """Bring the sums up to date, and count the rows that moved in `changed[0]`."""
        reader, n, first = self._reader, self._reader.block.n, self._labels is None
        old = reader.xp.full(n, -1, dtype=np.int32) if first else self._labels
        self._labels = labels
        args = (
            reader.rows,
            self._pulls,
            self._weights,
            labels,
            old,
            reader.xp.empty(n, dtype=np.int32),
            changed,
        )
        if first:
            self._sums.fill(_move, self._runs, *args, config=reader.config)
        else:  # the table has held every row, so it has levels enough
            device.launch(_move, self._runs, self._sums.table, *args, config=reader.config)

    def tally(self, labels: Array, seen: Array, dtype: Any) -> Tally:
        """The host waits once, unless some cost must be summed row by row. Means have type `dtype`."""
        xp, metric, k, d = self._reader.xp, self._reader.block.metric, self.k, self._d
        self.proposal, is_narrow = None, dtype == np.float32
        report = xp.zeros(1 + 2 * k, dtype=np.float64)
        self._move(labels, report)
        totals, wide = xp.empty((k, d + 4), dtype=np.float64), xp.empty(seen.shape, dtype=np.float64)
        narrow = xp.empty(seen.shape if is_narrow else 1, dtype=np.float32)
        device.launch(_close, k, self._sums.table, seen, totals, int(is_narrow), narrow, wide, report)
        sums, weights, counts, costs = totals[:, :d], totals[:, d + 1], totals[:, d + 3], report[1 : 1 + k]
        told = to_host(report)
        found = told[1 : 1 + k]
        if not d:
            costs = self._direct(labels, seen, xp.full(k, -1.0))
            return Tally(None, weights, costs, counts, int(told[0]))
        if (least := found.min()) < 0:
            costs = xp.where(costs < 0, self._direct(labels, seen, costs), costs)
            least = (found := to_host(costs)).min()
        if metric.unit:
            return Tally(sums, weights, costs * metric.cost_factor + totals[:, d + 2], counts, int(told[0]))
        if least > 0:
            self.proposal = Proposal(sums, narrow if is_narrow else wide, wide, float(told[1 + k :].sum()))
        return Tally(sums, weights, costs, counts, int(told[0]), float(found.sum()))

    def _direct(self, labels: Array, seen: Array, known: Array) -> Array:
        reader, xp, block = self._reader, self._reader.xp, self._reader.block
        reach = block.peak + float(xp.max(xp.abs(seen)))
        sums = AtomicSums(block, self.k, [block.d * max(reach, reach**2) * block.heaviest])
        args = reader.rows, self._pulls, seen, labels, known, xp.empty(block.n, dtype=np.int32)
        sums.fill(_add_gaps, self._runs, *args, config=reader.config)
        return sums.rounded()[:, 0]
