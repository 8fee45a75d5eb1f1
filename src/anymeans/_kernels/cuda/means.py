"""The usual Euclidean update in one launch and one wait, which count where an assignment is quick."""

import math

import triton
import triton.language as tl

from ..._core.arrays import Array, to_host
from ..._core.contract import Tally
from . import launch as device
from .rows import INF, Column, Reader, load_column, tile_rows, tiles

CELLS = tl.constexpr(1024)


@triton.jit
def _divide(
    sums: Column,
    step: tl.tensor,
    weights: Column,
    costs: Column,
    before: tl.tensor,
    k: tl.tensor,
    d: tl.tensor,
    is_narrow: tl.tensor,
    narrow: tl.tensor,
    wide: tl.tensor,
    shifts: tl.tensor,
) -> None:
    cell = tile_rows(CELLS)
    j, live = cell // d, cell < k * d
    usual = load_column(costs, j, live) > 0
    total = tl.load(sums.first + j * sums.step + cell % d * step, usual, other=0)
    mean = total / tl.where(usual, load_column(weights, j, live), 1)
    tl.store(narrow + cell, mean.to(tl.float32), live & (is_narrow != 0))
    tl.store(wide + cell, mean, live & (is_narrow == 0))
    moved = tl.where(is_narrow != 0, mean.to(tl.float32).to(tl.float64), mean)
    moved -= tl.load(before + cell, live, other=0)
    tl.store(shifts + tl.program_id(0), tl.sum(tl.where(usual | ~live, moved * moved, INF), 0))


def means(reader: Reader, centers: Array, tally: Tally) -> tuple[Array, float] | None:
    """See `Source.means`. None if some cluster costs nothing, as an empty one does."""
    xp, (k, d), is_narrow = reader.xp, centers.shape, centers.itemsize == 4
    before, moved = reader.see(centers), xp.empty((k, d), dtype=centers.dtype)
    shifts = xp.empty(tiles(k * d, CELLS), dtype=xp.float64)
    outputs = (moved, before) if is_narrow else (xp.empty(1, dtype=xp.float32), moved)  # one goes unused
    sums, weights, costs = map(reader.column, tally[:3])
    args = sums, tally.sums.strides[1] // 8, weights, costs, before, k, d, int(is_narrow), *outputs, shifts
    device.launch(_divide, len(shifts), *args)
    shift = float(to_host(shifts).sum())
    return (moved, shift) if shift < math.inf else None
