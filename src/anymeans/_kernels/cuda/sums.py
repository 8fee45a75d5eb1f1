"""Exact sums by cluster from atomic additions.

As in the portable kernel, values are cut into limbs on grids so coarse that any sum of limbs is exact. So the
order in which the additions arrive changes no bit.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl

from ..._core.arrays import Array, to_host
from ..._core.block import Block
from . import launch as device
from .launch import Config
from .rows import tile_rows, tiles

COPIES = tl.constexpr(8)
CELLS = tl.constexpr(128)


class Table(NamedTuple):
    totals: Any  # (levels, copies, k, columns). A row always goes to the same copy; several ease contention.
    pivots: Any  # for each column: adding it rounds a value to the coarsest grid
    shrink: Any  # from one level's grid to the next
    short: Any  # for each column: set if some value needs more levels
    done: Any  # levels below this hold the values already
    levels: Any
    copies: Any
    k: Any
    columns: Any


@triton.jit
def deposit(
    table: Table, values: tl.tensor, i: tl.tensor, f: tl.tensor, into: tl.tensor, out_of: tl.tensor
) -> None:
    """Add values of rows `i` and columns `f` to a cluster each, and take them from another, unless -1."""
    pivots = tl.load(table.pivots + f, f < table.columns, other=0)[None, :]
    copy = i.to(tl.int32) & (table.copies - 1)
    cells = table.totals + (copy * table.k * table.columns)[:, None] + f[None, :]
    for level in range(table.levels):
        limbs = (values + pivots) - pivots
        some = (tl.abs(limbs) > 0) & (level >= table.done)
        tl.atomic_add(cells + (into * table.columns)[:, None], limbs, some, sem="relaxed")
        some &= (out_of >= 0)[:, None]
        tl.atomic_add(cells + (out_of * table.columns)[:, None], -limbs, some, sem="relaxed")
        values -= limbs
        pivots *= table.shrink
        cells += table.copies * table.k * table.columns
    tl.store(table.short + f[None, :] + tl.zeros(values.shape, tl.int32), 1, tl.abs(values) > 0)


@triton.jit
def rounded(table: Table, cell: tl.tensor, live: tl.tensor) -> tl.tensor:
    """The sums in these cells of the flattened (k, columns) table, each rounded once."""
    copy, size = tl.arange(0, COPIES)[:, None], table.k * table.columns
    total = tl.zeros(cell.shape, tl.float64)
    errors = tl.zeros(cell.shape, tl.float64)
    for level in range(table.levels):
        at = table.totals + (level * table.copies + copy) * size + cell[None, :]
        part = tl.sum(tl.load(at, (copy < table.copies) & live[None, :], other=0), 0)
        grown = total + part
        seen = grown - total
        errors += (total - (grown - seen)) + (part - seen)
        total = grown
    return total + errors


@triton.jit
def _round(table: Table, out: tl.tensor) -> None:
    cell = tile_rows(CELLS)
    live = cell < table.k * table.columns
    tl.store(out + cell, rounded(table, cell, live), live)


class AtomicSums:
    """A (k, columns) table of sums. `bounds` limits the magnitude of the values in each column."""

    def __init__(self, block: Block, k: int, bounds: Sequence[float]) -> None:
        xp = self._xp = block.place.xp
        bits = min(50, 52 - math.ceil(math.log2(block.n)))
        if not max(bounds) < 2.0 ** (968 + bits):  # a pivot would overflow
            raise ValueError("The costs are too large to sum. Start from centres (init) nearer the rows.")
        pivots = block.place.put(np.ldexp(1.5, np.frexp(bounds)[1] + 53 - bits))
        copies = COPIES.value if k * len(bounds) <= 2**16 else 1
        totals = xp.zeros((3, copies, k, len(bounds)), dtype=xp.float64)
        self.table = Table(
            totals, pivots, 2.0**-bits, xp.zeros(len(bounds), dtype=xp.int32), 0, *totals.shape
        )

    def fill(self, program: Any, count: int, *args: Any, config: Config) -> None:
        """Launch a program that takes the table first and deposits in it, with as many levels as it needs."""
        xp = self._xp
        device.launch(program, count, self.table, *args, config=config)
        while to_host(self.table.short).any():
            table = self.table
            totals = xp.concatenate([table.totals, xp.zeros_like(table.totals)])
            self.table = table._replace(totals=totals, levels=len(totals), short=xp.zeros_like(table.short))
            device.launch(program, count, self.table._replace(done=table.levels), *args, config=config)

    def rounded(self) -> Array:
        out = self._xp.empty((self.table.k, self.table.columns), dtype=self._xp.float64)
        device.launch(_round, tiles(out.size, CELLS), self.table, out)
        return out
