"""A book's gaps to anchors, for the clusters whose cost would cancel. See `portable.anchors`."""

from numba import float64, int64

from ..portable.anchors import SKEW
from .book import FADED, Book, add, clear, cost_of, merged, pull_of, saved, slab_of, sums_of
from .jit import inline, routine, task
from .rows import gap, read_batch, row_gap
from .scratch import STEP, Scratch, enlist
from .structs import F64
from .vectors import bits, iota, load, load_first, offsets, splat, store, take, view


@inline
def set_anchor(book: Book, scratch: Scratch, j: int, pivot: float, weight: float) -> float:
    """Set cluster `j`'s anchor, and return `saved` as counted from there."""
    rows, d = book.trail.rows, book.trail.rows.d
    center, anchor = book.trail.centers + j * rows.pitch, book.anchors + j * rows.pitch
    sums, offset, anew = scratch.pair, scratch.pair + rows.pitch, int64(book.anchored[j] == 0)
    for f in range(0, d, 8):
        point = (load(center + f, 8) + pivot * SKEW + pivot) - pivot
        anew |= bits(point != load(anchor + f, 8))
        store(anchor + f, point)
        store(offset + f, load(center + f, 8) - point)
        store(sums + f, load_first(book.sums + (j * d + f), 8, d - f) - point * weight)
    if anew:
        book.flags[j], book.peaks[3 * j + 2] = True, 0
    return saved(rows, offset, sums, weight)


@inline
def _add_gap(book: Book, scratch: Scratch, slab: int, j: int, found: float, factor: float) -> None:
    store(scratch.pair, splat(found, float64, 8))
    add(book, sums_of(book, book.direct, 8, slab * book.k + j), scratch.pair, factor, 8)


@routine
def move_gap(book: Book, scratch: Scratch, slab: int, j: int, row: F64, factor: float) -> None:
    _add_gap(
        book, scratch, slab, j, gap(book.trail.rows, row, book.anchors + j * book.trail.rows.pitch), factor
    )


@task
def add_gaps(book: Book, scratch: Scratch, index: int) -> None:
    rows = book.trail.rows
    slab, part, begin, end = slab_of(book, index)
    table = sums_of(book, book.direct, 8, slab * book.k)
    for j in range(part[0], part[1]):
        if book.flags[j]:
            clear(book, table, 8, (j, j + 1))
    gaps = view(scratch.floats, float64)
    for start in range(begin, end, book.trail.tile):
        labels, listed = book.trail.labels + start, 0
        for r in range(0, min(book.trail.tile, end - start), STEP):
            own = load(labels + r, STEP)
            due = (take(book.flags, offsets(labels + r, STEP, 1)) != 0) & (iota(STEP) < end - start - r)
            listed = enlist(scratch, scratch.picks, listed, r, due & (own >= part[0]) & (own < part[1]))
        for first in range(0, listed, rows.batch):
            batch, picks = min(rows.batch, listed - first), scratch.picks + first
            if not rows.plain:
                read_batch(rows, start, scratch.picks, first, listed, scratch.rows, scratch.blank)
            for i in range(batch):  # apart from the sums, so that several rows are under way at once
                anchor = book.anchors + labels[picks[i]] * rows.pitch
                gaps[i] = row_gap(rows, start + picks[i], scratch.rows + i * rows.pitch, anchor)
            for i in range(batch):
                pull = pull_of(rows, scratch, start + picks[i], i)[0]
                _add_gap(book, scratch, slab, int64(labels[picks[i]]), gaps[i], pull)


@task
def close_gaps(book: Book, scratch: Scratch, index: int) -> None:
    k = book.k
    for j in range(index * book.span, min((index + 1) * book.span, k)):
        if book.anchored[j]:
            gaps, totals = merged(book, scratch, book.direct, 8, j)[0], book.totals + j
            book.peaks[3 * j + 2] = peak = max(book.peaks[3 * j + 2], gaps)
            book.flags[k + j] |= gaps < FADED * peak
            totals[k] = cost_of(book.trail.rows, gaps + totals[k], totals[3 * k])
