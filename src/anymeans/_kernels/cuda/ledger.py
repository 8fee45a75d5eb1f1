"""Tallies from labels, visiting only the rows that changed cluster."""

import triton
import triton.language as tl

from ..._core.arrays import Array, to_host
from ..._core.contract import Tally
from ..portable import anchors
from . import launch as device
from .rows import (
    TILE,
    WIDTH,
    Column,
    Reader,
    Rows,
    append,
    direct_gaps,
    list_readers,
    listed,
    load_column,
    load_seen,
    tile_rows,
    tiles,
)
from .sums import AtomicSums, Table, deposit

CANCELLED = tl.constexpr(anchors.CANCELLED)
RUN = tl.constexpr(1024)  # labels that a program compares
CLUSTERS = tl.constexpr(8)  # that a program prices


@triton.jit
def _list_changes(labels: tl.tensor, old: tl.tensor, n: tl.tensor, todo: tl.tensor, size: tl.tensor) -> None:
    i = tile_rows(RUN)
    append(todo, size, i, tl.load(labels + i, i < n, other=0) != tl.load(old + i, i < n, other=0))


@triton.jit
def _move(
    table: Table,
    rows: Rows,
    pulls: Column,
    weights: Column,
    labels: tl.tensor,
    old: tl.tensor,
    todo: tl.tensor,
    size: tl.tensor,
) -> None:
    count, d = tl.load(size).to(tl.int64), table.columns - 4
    for start in range(tl.program_id(0).to(tl.int64) * TILE, count, tl.num_programs(0) * TILE):
        i, live = listed(todo, count, start)
        into, out_of = tl.load(labels + i, live, other=0), tl.load(old + i, live, other=-1)
        pull = load_column(pulls, i, live)[:, None]
        squares = tl.zeros((TILE,), tl.float64)
        for first in range(0, d, WIDTH):
            f = first + tl.arange(0, WIDTH)
            x = load_seen(rows, i, live, f)
            squares += tl.sum(x * x, 1)
            deposit(table, x * pull, i, f, into, out_of)
        extra = tl.arange(0, 4)
        which = extra[None, :]
        idle = load_column(weights, i, live)[:, None] - pull
        last = tl.where(which == 2, idle, live.to(tl.float64)[:, None])
        values = tl.where(which == 0, squares[:, None] * pull, tl.where(which == 1, pull, last))
        deposit(table, values, i, d + extra, into, out_of)


@triton.jit
def _price(
    totals: tl.tensor,
    centers: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    gaps: tl.tensor,
    status: tl.tensor,
) -> None:
    """Each cluster's weighted gaps from its sums, or -1 where too many digits cancel."""
    j = tile_rows(CLUSTERS)
    line = totals + j * (d + 4)
    squares, weights = tl.load(line + d, j < k, other=0), tl.load(line + d + 1, j < k, other=0)
    terms = tl.zeros((CLUSTERS, 4 * WIDTH), tl.float64)
    for first in range(0, d, 4 * WIDTH):
        f = first + tl.arange(0, 4 * WIDTH)[None, :]
        mask = (j < k)[:, None] & (f < d)
        c = tl.load(centers + j[:, None] * d + f, mask, other=0)
        terms += c * (2 * tl.load(line[:, None] + f, mask, other=0) - weights[:, None] * c)
    found = squares - tl.sum(terms, 1)
    unsure = (weights > 0) & (found <= squares * CANCELLED)
    tl.store(gaps + j, tl.where(unsure, -1, found), j < k)
    tl.atomic_max(status + 1, tl.max(unsure.to(tl.int32), 0), sem="relaxed")


@triton.jit
def _add_gaps(
    table: Table, rows: Rows, pulls: Column, centers: tl.tensor, labels: tl.tensor, known: tl.tensor
) -> None:
    i = tile_rows(TILE)
    own = tl.load(labels + i, i < rows.n, other=0)
    live = tl.load(known + own, i < rows.n, other=0) < 0
    if tl.max(live.to(tl.int32), 0) > 0:
        gaps = direct_gaps(rows, i, live, centers, own) * load_column(pulls, i, live)
        deposit(table, gaps[:, None], i, tl.arange(0, 1), own, tl.full((TILE,), -1, tl.int32))


class DeviceLedger:
    """Each cluster's exact sums of: rows, their squared norms, their pull, blank rows' weight, and ones."""

    def __init__(self, reader: Reader, k: int) -> None:
        self._reader, self.k, block = reader, k, reader.block
        self._d = d = block.d if block.metric.additive else 0
        self._labels: Array | None = None
        heaviest = block.heaviest
        bounds = [block.peak * heaviest] * d + [block.peak**2 * block.d * heaviest, heaviest, heaviest, 1]
        self._sums = AtomicSums(block, k, bounds)
        self._pulls, self._weights = reader.column(block.pull), reader.column(block.weights)

    def _move(self, labels: Array, status: Array) -> None:
        """Bring the sums up to date, and count the rows that moved in `status[0]`."""
        xp, n, first = self._reader.xp, self._reader.block.n, self._labels is None
        old, todo = xp.full(n, -1, dtype=xp.int32) if first else self._labels, xp.empty(n, dtype=xp.int32)
        self._labels = labels
        device.launch(_list_changes, tiles(n, RUN), labels, old, n, todo, status)
        args = self._reader.rows, self._pulls, self._weights, labels, old, todo, status
        if first:
            self._sums.fill(_move, list_readers(n), *args)
        else:  # the table has held every row, so it has levels enough
            device.launch(_move, list_readers(n), self._sums.table, *args)

    def tally(self, labels: Array, seen: Array) -> Tally:
        """The host waits once, unless some cluster's cost must be summed row by row."""
        xp, metric, k, d = self._reader.xp, self._reader.block.metric, self.k, self._d
        status = xp.zeros(2, dtype=xp.int32)
        self._move(labels, status)
        totals, gaps = self._sums.rounded(), xp.empty(k, dtype=xp.float64)
        if d:
            device.launch(_price, tiles(k, CLUSTERS), totals, seen, k, d, gaps, status)
        else:
            gaps.fill(-1)
        changed, unsure = to_host(status).tolist()
        if unsure or not d:
            gaps = xp.where(gaps < 0, self._direct(labels, seen, gaps), gaps)
        costs = gaps * metric.cost_factor + totals[:, d + 2] if metric.unit else gaps
        return Tally(totals[:, :d] if d else None, totals[:, d + 1], costs, totals[:, d + 3], changed)

    def _direct(self, labels: Array, seen: Array, known: Array) -> Array:
        xp, block = self._reader.xp, self._reader.block
        reach = block.peak + float(xp.max(xp.abs(seen)))
        sums = AtomicSums(block, self.k, [block.d * max(reach, reach**2) * block.heaviest])
        sums.fill(_add_gaps, tiles(block.n), self._reader.rows, self._pulls, seen, labels, known)
        return sums.rounded()[:, 0]
