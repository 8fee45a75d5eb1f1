"""Sums by cluster that rows can enter and leave without a trace.

Each sum is a pair of float64 values, the second holding what the first lost to rounding. That is exact for
nearly all data, so the result is the portable ledger's, bit for bit, whatever came before. A watchful book
adds up in a third value what even the second lost, and says if that could show in a result.
"""

from numba import float64

from .jit import inline, routine
from .rows import Rows, dot, two_sum
from .scratch import DOUBTFUL, Scratch
from .structs import F64, U8, Struct
from .trail import Trail
from .vectors import (
    absolute,
    bits,
    load,
    splat,
    store,
)

# The sums are rebuilt once one falls this far below its peak, as when an outlier leaves.
FADED = 2.0**-45
_SUMS_A_TASK = 2**13  # when the slabs are merged
type Part = tuple[int, int]  # a range of clusters


class Book(Struct):
    trail: Trail
    k: int
    watchful: bool  # note in `DOUBTFUL` if a result may differ from the exact sum's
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

    def __init__(self, trail: Trail, k: int, *, watchful: bool) -> None:
        rows, tile = trail.rows, trail.tile
        width, tiles = (rows.d + 4 + 7) // 8 * 8, -(-rows.n // tile)
        # Rows for each sum in a slab. Parts read a row twice, which costs more if it is stored by columns.
        depth = 256 if rows.row_bytes else 32
        most = min(32, max(8, rows.n >> 18))  # every tally merges them all
        slabs = max(1, min(most, rows.n // (depth * k), rows.n * rows.d // 50_000, 2**19 // (k * width)))
        super().__init__(trail=trail, k=k, width=width, fresh=True, slab_tiles=-(-tiles // slabs))
        self.slabs = -(-tiles // self.slab_tiles)
        self.span = max(1, min(16, _SUMS_A_TASK // (self.slabs * width)))
        self.watchful, self.planes = watchful, 2 + watchful
        sums = self.slabs * k * self.planes
        self.allocate({"table": sums * width, "anchors": k * rows.pitch, "direct": sums * 8}, zeroed=False)
        self.allocate({"anchored": k, "peaks": 3 * k, "flags": 2 * k})


@inline
def add(book: Book, pair: F64, values: F64, sign: float, width: int) -> None:
    """Add to a pair of sums, the second of which holds what the first lost."""
    for f in range(0, width, 8):
        low = load(pair + (width + f), 8)
        grown, error = two_sum(load(pair + f, 8), load(values + f, 8) * sign)
        rest = low + error
        store(pair + f, grown)
        store(pair + (width + f), rest)
        if book.watchful and bits((rest - low != error) | (rest - error != low)):
            lost = pair + (2 * width + f)
            store(lost, load(lost, 8) + absolute(two_sum(low, error)[1]))


@inline
def sums_of(book: Book, table: F64, width: int, j: int) -> F64:
    """`j` counts on through the slabs."""
    return table + j * book.planes * width


@inline
def clear(book: Book, table: F64, width: int, part: Part) -> None:
    for j in range(part[0], part[1]):
        for f in range(0, book.planes * width, 8):
            store(sums_of(book, table, width, j) + f, splat(0, float64, 8))


@inline
def holds(part: Part, j: int) -> bool:
    return (part[0] <= j) & (j < part[1])


@inline
def slab_of(book: Book, index: int) -> tuple[int, Part, int, int]:
    """A task's slab and part, and its range of rows."""
    slab, span = index // book.parts, book.slab_tiles * book.trail.tile
    first = index % book.parts * book.k
    part = first // book.parts, (first + book.k) // book.parts
    return slab, part, slab * span, min((slab + 1) * span, book.trail.rows.n)


@inline
def pull_of(rows: Rows, scratch: Scratch, row: int, i: int) -> tuple[float, float]:
    """The pull and the idle weight of a row, which was the `i`th of its batch."""
    weight = rows.weights[row] if rows.weighted else 1.0
    return (0.0, weight) if rows.unit and scratch.blank[i] else (weight, 0.0)


@routine
def merged(book: Book, scratch: Scratch, table: F64, width: int, j: int) -> F64:
    """Cluster `j`'s sums over all slabs, rounded once, in `scratch.pair`."""
    out, pair = scratch.pair, sums_of(book, table, width, j)
    if book.slabs > 1:
        for f in range(0, book.planes * width, 8):
            store(out + f, load(pair + f, 8))
        for slab in range(1, book.slabs):
            other = sums_of(book, pair, width, slab * book.k)
            for half in range(2):
                add(book, out, other + half * width, 1.0, width)
            for f in range(2 * width, book.planes * width, 8):
                store(out + f, load(out + f, 8) + load(other + f, 8))
        pair = out
    for f in range(0, width, 8):
        high, low = load(pair + f, 8), load(pair + (width + f), 8)
        if book.watchful:
            lost = load(pair + (2 * width + f), 8)
            slack = 2 * lost + absolute(low) * 2.0**-51  # both terms outlast their own rounding
            if bits((lost > 0) & (high + (low - slack) != high + (low + slack))):
                scratch.counts[DOUBTFUL] = 1
        store(out + f, high + low)
    return out


@routine
def saved(rows: Rows, center: F64, sums: F64, weight: float) -> float:
    """By how much a cluster's gaps to its centre are less than those to zero. `sums` are overwritten."""
    for f in range(0, rows.d, 8):
        store(sums + f, load(sums + f, 8) * 2 - load(center + f, 8) * weight)
    return dot(rows, center, sums)


@inline
def cost_of(rows: Rows, gaps: float, idle: float) -> float:
    return gaps * 0.5 + idle if rows.unit else gaps
