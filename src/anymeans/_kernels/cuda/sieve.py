"""Exact nearest centres: tensor cores rule out most, and direct differences decide the rest."""

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import Array
from . import launch as device
from .halves import NEVER, Copier, Halves, limit_of, load_centers, load_halves, products, scores_from
from .launch import Config
from .rows import INF, Reader, Rows, direct_gaps, listed, place_of_bit, tile_rows, tiles

NONE = tl.constexpr(2**31 - 1)
RUN = tl.constexpr(2048)  # labels that a program looks through for doubts
DOUBTS = tl.constexpr(64)  # rows that a program settles at once
SLOTS = tl.constexpr(8)  # candidates that a row gathers before their gaps are taken
SETTLERS = 1024  # enough programs to fill the largest card

# Rows of up to 128 columns stay on the chip while the centres stream past. Wider ones are read in pieces.
_HELD = {
    16: Config((64, 64, 16, False), 2, 4, 96),
    32: Config((64, 64, 32, False), 2, 4, 96),
    64: Config((64, 64, 64, False), 1, 4, 96),
    128: Config((128, 128, 128, False), 2, 8),
}
_PIECES, _BARRING = (Config((128, 128, 0, barring), 3, 8) for barring in (False, True))


@triton.jit
def _lowest_two(keys: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Along the second axis, where no two keys are equal."""
    low = tl.min(keys, 1)
    # Counted from just above the lowest key, that key alone wraps round to the top.
    above = (keys - tl.expand_dims(low + 1, 1)).to(tl.uint32, bitcast=True)
    return low, tl.min(above, 1).to(tl.int32, bitcast=True) + (low + 1)


@triton.jit
def _sift(
    xs: Halves,
    cs: Halves,
    barred: tl.tensor,
    labels: tl.tensor,
    size: tl.tensor,
    ROWS: tl.constexpr,
    COUNT: tl.constexpr,
    DEPTH: tl.constexpr,
    BARRING: tl.constexpr,
) -> None:
    """Label the rows with a clear winner. The others get the complement of their limit's bits.

    Ranking every score would take longer than the products. So the centres are dealt into a grid of 32
    *places* by many *groups*, and only the lowest score in each place and in each group is ranked. The
    runner-up lies in another place or another group than the winner, so it is second in one of the two.
    """
    i = tile_rows(ROWS)
    live = i < xs.n
    norms = tl.load(xs.norms + i, live, other=0)
    errors = tl.load(xs.errors + i, live, other=0).to(tl.float32)
    if DEPTH:
        x = load_halves(xs, i, live, 0, DEPTH)
    if BARRING:
        own = tl.load(barred + i, live, other=0)
    BANDS: tl.constexpr = COUNT // 32
    places = tl.full((ROWS, 32), NONE, tl.int32)
    # Four threads share a row's scores. A group is what one of them holds of a band, so none need talk.
    best = tl.full((ROWS, 4), NONE, tl.int32)
    second = tl.full((ROWS, 4), NONE, tl.int32)
    best_tile = tl.zeros((ROWS, 4), tl.int32)
    for first in range(0, cs.n.to(tl.int32), COUNT):
        if DEPTH:
            dots = tl.dot(x, load_centers(cs, first, COUNT, 0, DEPTH))
        else:
            dots = products(xs, i, live, cs, first, COUNT)
        scores = scores_from(dots, norms, cs, first)
        if BARRING:
            scores = tl.where(tl.arange(0, COUNT)[None, :] == (own - first)[:, None], NEVER, scores)
        # Positive floats sort as integers, and can carry a tag in their last bits. Negative scores come
        # first in the wrong order, but two of them are too close to call in any case.
        keys = scores.to(tl.int32, bitcast=True)
        places = tl.minimum(places, tl.min(tl.reshape(keys, (ROWS, BANDS, 32)), 1))
        groups = tl.min(tl.min(tl.reshape(keys, (ROWS, BANDS, 4, 4, 2)), 4), 2)
        low, next_low = _lowest_two((groups & -BANDS) | tl.arange(0, BANDS)[None, :, None])
        second = tl.minimum(tl.minimum(second, next_low), tl.maximum(best, low))
        best_tile = tl.where(low < best, first, best_tile)
        best = tl.minimum(best, low)

    winner, rival = _lowest_two((places & -32) | tl.arange(0, 32)[None, :])
    rival = tl.minimum(rival, tl.min(second, 1))
    group = tl.min(best, 1)
    label = tl.max(tl.where(best == group[:, None], best_tile, 0), 1)
    label += (group & (BANDS - 1)) * 32 + (winner & 31)
    limit = limit_of(winner.to(tl.float32, bitcast=True), norms, tl.abs(errors), cs)
    label = tl.where(rival.to(tl.float32, bitcast=True) <= limit, ~limit.to(tl.int32, bitcast=True), label)
    tl.store(labels + i, tl.where(errors < 0, 1 if BARRING else 0, label), live)
    tl.store(size, 0, tl.program_id(0) == 0)


@triton.jit
def _list_doubts(labels: tl.tensor, n: tl.tensor, todo: tl.tensor, size: tl.tensor) -> None:
    """The list's order varies from run to run, and no result depends on it."""
    i = tile_rows(RUN)
    ones = (tl.load(labels + i, i < n, other=0) < 0).to(tl.int32)
    total = tl.sum(ones, 0)
    if total > 0:
        start = tl.atomic_add(size, total, sem="relaxed")
        tl.store(todo + start + tl.cumsum(ones, 0) - 1, i.to(tl.int32), ones > 0)


@triton.jit
def _settle(
    rows: Rows,
    centers: tl.tensor,
    xs: Halves,
    cs: Halves,
    barred: tl.tensor,
    barring: tl.tensor,
    labels: tl.tensor,
    todo: tl.tensor,
    size: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Label the listed rows by their direct gaps to the centres that score within their limit."""
    count, k = tl.load(size).to(tl.int64), cs.n.to(tl.int32)
    slot, band = tl.arange(0, SLOTS)[None, :], tl.arange(0, 4)[None, :]
    for start in range(tl.program_id(0).to(tl.int64) * DOUBTS, count, tl.num_programs(0) * DOUBTS):
        i, live = listed(todo, count, start, DOUBTS)
        norms = tl.load(xs.norms + i, live, other=0)
        limit = (~tl.load(labels + i, live, other=0)).to(tl.float32, bitcast=True)
        limit = tl.where(live, tl.minimum(limit, NEVER / 2), -INF)
        own = tl.load(barred + i, live & (barring != 0), other=-1)
        best = tl.full((DOUBTS,), INF, tl.float64)
        label = (own == 0).to(tl.int32)
        slots = tl.zeros((DOUBTS, SLOTS), tl.int32)
        filled = tl.zeros((DOUBTS,), tl.int32)
        for first in range(0, k, 128):
            near = scores_from(products(xs, i, live, cs, first, 128), norms, cs, first) <= limit[:, None]
            bits = 1 << tl.arange(0, 32)[None, None, :]
            waiting = tl.sum(tl.where(tl.reshape(near, (DOUBTS, 4, 32)), bits, 0), 2)
            more = first >= 0
            while more:
                bit = waiting & -waiting
                head = tl.min(tl.where(bit != 0, band * 32 + place_of_bit(bit), 128), 1)
                waiting -= tl.where(band == (head >> 5)[:, None], bit, 0)
                slots = tl.where(slot == filled[:, None], first + head[:, None], slots)
                filled += ((head < 128) & (first + head != own)).to(tl.int32)
                more = tl.max((waiting != 0).to(tl.int32)) > 0
                fullest = tl.max(filled, 0)
                if (fullest == SLOTS) | ((k - first <= 128) & ~more):
                    # Candidates come in rising order, so the lowest index wins a tie.
                    for turn in range(fullest):
                        candidate = tl.sum(tl.where(slot == turn, slots, 0), 1)
                        gaps = direct_gaps(rows, i, turn < filled, centers, candidate, WIDTH)
                        better = (turn < filled) & (gaps < best)
                        best, label = tl.where(better, gaps, best), tl.where(better, candidate, label)
                    filled = tl.zeros((DOUBTS,), tl.int32)
        tl.store(labels + i, label, live)


def nearest(reader: Reader, copier: Copier, seen: Array, barred: Array | None = None) -> Array:
    """Each row's nearest centre, leaving out the one that `barred` names for it. The host does not wait."""
    empty, n, d = reader.xp.empty, reader.block.n, reader.block.d
    copies = copier.rows, copier.centers(seen)
    labels, size = empty(n, dtype=np.int32), empty(1, dtype=np.int32)
    config = _HELD.get(max(16, 1 << (d - 1).bit_length()), _PIECES) if barred is None else _BARRING
    bars, barring = (labels, 0) if barred is None else (barred, 1)
    device.launch(_sift, tiles(n, config.constants[0]), *copies, bars, labels, size, config=config)
    todo = empty(n, dtype=np.int32)
    device.launch(_list_doubts, tiles(n, RUN), labels, n, todo, size)
    args = reader.rows, seen, *copies, bars, barring, labels, todo, size
    config = Config((min(reader.width, 16),), registers=255)
    device.launch(_settle, min(tiles(n, DOUBTS), SETTLERS), *args, config=config)
    return labels
