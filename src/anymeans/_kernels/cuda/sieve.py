"""Exact nearest centres: tensor cores rule out most, and direct differences decide the rest."""

import triton
import triton.language as tl

from ..._core.arrays import Array
from . import launch as device
from .halves import NEVER, SIDE, Copier, Halves, limit_of, load_centers, load_halves, products, scores_from
from .launch import Config
from .rows import INF, TILE, Reader, Rows, append, direct_gaps, list_readers, listed, tile_rows, tiles

SLOTS = tl.constexpr(8)  # candidates that a row gathers before their gaps are taken
NONE = tl.constexpr(2**31 - 1)

# Rows of up to 128 columns stay on the chip while the centres stream past. Wider ones are read in pieces.
_HELD = {depth: Config((depth, False), 3 if depth < 128 else 2) for depth in (16, 32, 64, 128)}
_PIECES, _BARRING = Config((0, False), 3), Config((0, True), 3)
_SETTLING = Config(registers=255)


@triton.jit
def _sift(
    xs: Halves,
    cs: Halves,
    barred: tl.tensor,
    labels: tl.tensor,
    todo: tl.tensor,
    size: tl.tensor,
    DEPTH: tl.constexpr,
    BARRING: tl.constexpr,
) -> None:
    """Label the rows with a clear winner. List the others, with their limit in place of a label."""
    i = tile_rows(SIDE)
    live = i < xs.n
    norms = tl.load(xs.norms + i, live, other=0)
    if DEPTH:
        x = load_halves(xs, i, live, 0, DEPTH)
    if BARRING:
        own = tl.load(barred + i, live, other=0)
    column = tl.arange(0, SIDE)
    best = tl.full((SIDE,), NONE, tl.int32)
    second = tl.full((SIDE,), NONE, tl.int32)
    best_tile = tl.zeros((SIDE,), tl.int32)
    for first in range(0, cs.n.to(tl.int32), SIDE):
        if DEPTH:
            dots = tl.dot(x, load_centers(cs, first, SIDE, 0, DEPTH))
        else:
            dots = products(xs, i, live, cs, first, SIDE)
        scores = scores_from(dots, norms, cs, first)
        if BARRING:
            scores = tl.where(column[None, :] == (own - first)[:, None], NEVER, scores)
        # Positive floats sort as integers, and carry their column in their last bits. Negative scores
        # come first in the wrong order, but two of them are too close to call in any case.
        keys = (scores.to(tl.int32, bitcast=True) & -SIDE) | column[None, :]
        low = tl.min(keys, 1)
        # Counted from just above the lowest key, that key alone wraps round to the top.
        above = (keys - (low + 1)[:, None]).to(tl.uint32, bitcast=True)
        next_low = tl.min(above, 1).to(tl.int32, bitcast=True) + (low + 1)
        second = tl.minimum(tl.minimum(second, next_low), tl.maximum(best, low))
        best_tile = tl.where(low < best, first, best_tile)
        best = tl.minimum(best, low)

    errors = tl.load(xs.errors + i, live, other=0).to(tl.float32)
    limit = limit_of(best.to(tl.float32, bitcast=True), norms, tl.abs(errors), cs)
    unsure = live & (errors >= 0) & (second.to(tl.float32, bitcast=True) <= limit)
    label = tl.where(errors < 0, 1 if BARRING else 0, best_tile + (best & (SIDE - 1)))
    tl.store(labels + i, tl.where(unsure, limit.to(tl.int32, bitcast=True), label), live)
    append(todo, size, i, unsure)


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
) -> None:
    """Label the listed rows by their direct gaps to the centres that score within their limit."""
    count, k = tl.load(size).to(tl.int64), cs.n.to(tl.int32)
    slot = tl.arange(0, SLOTS)[None, :]
    for start in range(tl.program_id(0).to(tl.int64) * TILE, count, tl.num_programs(0) * TILE):
        i, live = listed(todo, count, start)
        norms = tl.load(xs.norms + i, live, other=0)
        limit = tl.load(labels + i, live, other=0).to(tl.float32, bitcast=True)
        own = tl.load(barred + i, live & (barring != 0), other=-1)
        best = tl.full((TILE,), INF, tl.float64)
        label = (own == 0).to(tl.int32)
        slots = tl.zeros((TILE, SLOTS), tl.int32)
        filled = tl.zeros((TILE,), tl.int32)
        for first in range(0, k, SIDE):
            j = first + tl.arange(0, SIDE)
            near = scores_from(products(xs, i, live, cs, first, SIDE), norms, cs, first) <= limit[:, None]
            near = near & live[:, None] & (j < k)[None, :] & (j[None, :] != own[:, None])
            waiting = tl.where(near, j[None, :], NONE)
            head = tl.full((TILE,), -1, tl.int32)
            rounds = tl.maximum(tl.max(tl.sum(near.to(tl.int32), 1), 0), 1)
            for left in range(rounds, 0, -1):
                head = tl.min(tl.where(waiting > head[:, None], waiting, NONE), 1)
                slots = tl.where(slot == filled[:, None], head[:, None], slots)
                filled += (head < NONE).to(tl.int32)
                fullest = tl.max(filled, 0)
                if (fullest == SLOTS) | ((k - first <= SIDE) & (left == 1)):
                    # Candidates come in rising order, so the lowest index wins a tie.
                    for turn in range(fullest):
                        candidate = tl.sum(tl.where(slot == turn, slots, 0), 1)
                        gaps = direct_gaps(rows, i, turn < filled, centers, candidate)
                        better = (turn < filled) & (gaps < best)
                        best, label = tl.where(better, gaps, best), tl.where(better, candidate, label)
                    filled = tl.zeros((TILE,), tl.int32)
        tl.store(labels + i, label, live)


def nearest(reader: Reader, copier: Copier, seen: Array, barred: Array | None = None) -> Array:
    """Each row's nearest centre, leaving out the one that `barred` names for it. The host does not wait."""
    xp, n, d = reader.xp, reader.block.n, reader.block.d
    labels, todo, size = xp.empty(n, dtype=xp.int32), xp.empty(n, dtype=xp.int32), xp.zeros(1, dtype=xp.int32)
    copies = copier.rows, copier.centers(seen)
    config = _HELD.get(max(16, 1 << (d - 1).bit_length()), _PIECES) if barred is None else _BARRING
    bars, barring = (labels, 0) if barred is None else (barred, 1)
    device.launch(_sift, tiles(n, SIDE), *copies, bars, labels, todo, size, config=config)
    args = reader.rows, seen, *copies, bars, barring, labels, todo, size
    device.launch(_settle, list_readers(n), *args, config=_SETTLING)
    return labels
