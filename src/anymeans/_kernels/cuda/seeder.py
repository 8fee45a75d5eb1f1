"""The k-means++ state of one block. Only rows that a candidate may win are read in full."""

from typing import Any

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import Array, spans, to_host
from ..portable import draws
from ..portable.seeder import costs_of
from . import launch as device
from .halves import MARGIN, SIDE, Copier, Halves, blur_of, products, scores_from
from .launch import Config
from .rows import (
    AREA,
    Column,
    Reader,
    Rows,
    direct_gaps,
    list_run,
    listed,
    load_column,
    place_of_bit,
    tile_rows,
    tiles,
)

RUN = tl.constexpr(draws.RUN)
TRIALS = tl.constexpr(16)  # candidates in one pass


@triton.jit
def _shortlist(xs: Halves, cs: Halves, scale: tl.tensor, gaps: tl.tensor, bids: tl.tensor) -> None:
    """Give each row a bit for each candidate that may lower its gap."""
    i, j = tile_rows(SIDE), tl.arange(0, TRIALS)
    live = i < xs.n
    now, norms = tl.load(gaps + i, live, other=0), tl.load(xs.norms + i, live, other=0)
    x_errors = tl.abs(tl.load(xs.errors + i, live, other=0).to(tl.float32))
    reach = tl.sqrt((now * scale * scale).to(tl.float32)) + x_errors
    reach = reach[:, None] + tl.load(cs.errors + j).to(tl.float32)[None, :]
    blur = blur_of(tl.sqrt(norms)[:, None], tl.sqrt(tl.load(cs.norms + j))[None, :], cs.d)
    near = scores_from(products(xs, i, live, cs, 0, TRIALS), norms, cs, 0) <= (reach * reach + blur) * MARGIN
    bits = tl.sum((near & (j < cs.n)[None, :]).to(tl.int32) << j[None, :], 1)
    tl.store(bids + i, tl.where(now > 0, bits, 0), live)


@triton.jit
def _gains(
    rows: Rows,
    pulls: Column,
    candidates: tl.tensor,
    trials: tl.tensor,
    gaps: tl.tensor,
    bids: tl.tensor,
    todo: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    run, j = tile_rows(RUN), tl.arange(0, TRIALS)
    todo += tl.program_id(0).to(tl.int64) * RUN
    count = list_run(todo, run, tl.load(bids + run, run < rows.n, other=0) != 0)
    gains = tl.zeros((TILE, TRIALS), tl.float64)
    for first in range(0, count, TILE):
        i, live = listed(todo, count, first, TILE)
        now, pull = tl.load(gaps + i, live, other=0), load_column(pulls, i, live)
        waiting = tl.load(bids + i, live, other=0)
        for _ in range(tl.max(tl.sum((waiting[:, None] >> j[None, :]) & 1, 1), 0)):
            bit = waiting & -waiting
            head = place_of_bit(bit)
            saved = tl.maximum(now - direct_gaps(rows, i, bit > 0, candidates, head, WIDTH), 0) * pull
            gains += tl.where(j[None, :] == head[:, None], saved[:, None], 0)
            waiting -= bit
    tl.store(out + j * tl.num_programs(0) + tl.program_id(0), tl.sum(gains, 0), j < trials)


@triton.jit
def _add(
    rows: Rows,
    pulls: Column,
    candidates: tl.tensor,
    index: tl.tensor,
    gaps: tl.tensor,
    bids: tl.tensor,
    todo: tl.tensor,
    masses: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    TILE: tl.constexpr = AREA // WIDTH
    run, j = tile_rows(RUN), index.to(tl.int32)
    todo += tl.program_id(0).to(tl.int64) * RUN
    count = list_run(todo, run, (tl.load(bids + run, run < rows.n, other=0) >> j) & 1 != 0)
    for first in range(0, count, TILE):
        i, live = listed(todo, count, first, TILE)
        found = direct_gaps(rows, i, live, candidates, tl.zeros((TILE,), tl.int32) + j, WIDTH)
        tl.store(gaps + i, tl.minimum(found, tl.load(gaps + i, live, other=0)), live)
    tl.debug_barrier()
    mass = tl.load(gaps + run, run < rows.n, other=0) * load_column(pulls, run, run < rows.n)
    tl.store(masses + tl.program_id(0), tl.sum(mass, 0))


class DeviceSeeder:
    """See `Seeder`."""

    def __init__(self, reader: Reader, copier: Copier) -> None:
        self._reader, self._copier, self._block, xp = reader, copier, reader.block, reader.xp
        self._pulls, self._runs = reader.column(self._block.pull), tiles(self._block.n, RUN)
        self._gaps = xp.ones(self._block.n, dtype=xp.float64)
        self._bids, self._todo = (
            xp.zeros(self._block.n, dtype=xp.int32),
            xp.empty(self._block.n, dtype=xp.int32),
        )
        self._tried: tuple[Array, Array] | None = None  # the candidates that `_bids` is about, and as seen
        self._empty = True
        self._add(self._gaps, 0)  # there are no bids, so this only weighs them

    def mass(self) -> float:
        return self._draws.total * (1 if self._empty else self._block.metric.cost_factor)

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        return self._draws(fractions)

    def costs(self, rows: np.ndarray) -> np.ndarray:
        return costs_of(self._block, self._gaps, rows)

    def gains(self, candidates: Array, places: np.ndarray | None = None) -> np.ndarray:
        seen = self._reader.see(candidates)
        parts = [self._try(seen[span]) for span in spans(seen.shape[0], TRIALS.value)]
        self._tried = (candidates, seen) if len(parts) == 1 else None
        gains = np.concatenate([to_host(self._reader.xp.sum(part, axis=1)) for part in parts])
        return gains * self._block.metric.cost_factor

    def add(self, candidates: Array, index: int) -> None:
        if self._tried is not None and self._tried[0] is candidates:
            seen = self._tried[1]
        else:
            seen, index = self._reader.see(candidates[index : index + 1]), 0
            if self._empty:
                self._gaps.fill(np.inf)
                self._bids.fill(1)
            else:
                self._bid(seen)
        self._tried, self._empty = None, False
        self._add(seen, int(index))

    def _bid(self, seen: Array) -> None:
        copier = self._copier
        args = copier.rows, copier.centers(seen), copier.scale, self._gaps, self._bids
        device.launch(_shortlist, tiles(self._block.n, SIDE), *args, config=Config(stages=3))

    def _try(self, seen: Array) -> Array:
        self._bid(seen)
        return self._by_run(_gains, seen, seen.shape[0], (seen.shape[0], self._runs))

    def _add(self, seen: Array, index: int) -> None:
        self._draws = draws.Draws(self._block, self._gaps, self._by_run(_add, seen, index, (self._runs,)))

    def _by_run(self, program: Any, seen: Array, number: int, shape: tuple[int, ...]) -> Array:
        reader = self._reader
        out = reader.xp.empty(shape, dtype=reader.xp.float64)
        args = reader.rows, self._pulls, seen, number, self._gaps, self._bids, self._todo, out
        device.launch(program, self._runs, *args, config=reader.config)
        return out
