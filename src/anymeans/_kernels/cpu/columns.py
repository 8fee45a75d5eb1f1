"""Reading a few rows into float64 columns, so that arithmetic can go one row a lane."""

from functools import cache

import numpy as np
from numba import float64

from .jit import Entry, renamed
from .processor import LANES
from .rows import Rows, decoder, row_at
from .structs import F64, I32
from .vectors import load, load_apart, prefetch, prefetch_span, splat, store, take_fours, view

DEPTH = 4 * LANES  # rows in a column: eight registers


@cache
def column_reader(dtype: np.dtype) -> Entry:
    """The loop that writes the columns of the `DEPTH` rows from `start`.

    Past the last row it writes zeros. `out` needs room for a multiple of four columns.
    """
    size, (name, stored, decode) = dtype.itemsize, decoder(dtype)

    @renamed(f"read_columns_{name}")
    def read(rows: Rows, start: int, out: F64) -> None:
        first, stride = row_at(rows, start), rows.row_stride
        count, step = min(DEPTH, rows.n - start), stride // size
        # Four columns at a time may reach three values past a row, so three more rows must follow.
        if rows.row_bytes and step > 1 and step * size == stride and start + DEPTH + 3 <= rows.n:
            starts = (0, step, 2 * step, 3 * step, 4 * step, 5 * step, 6 * step, 7 * step)
            for r in range(0, DEPTH, 8):
                for f in range(0, rows.d, 4):
                    a, b, c, d = take_fours(view(first, stored) + (r * step + f), starts)
                    to = out + (f * DEPTH + r)
                    store(to, decode(a)), store(to + DEPTH, decode(b))
                    store(to + 2 * DEPTH, decode(c)), store(to + 3 * DEPTH, decode(d))
            return
        for f in range(rows.d):
            column, to = first + f * rows.column_stride, out + f * DEPTH
            if count < DEPTH:
                store(to, splat(0, float64, DEPTH))
                for r in range(count):
                    store(to + r, decode(load(view(column + r * stride, stored), 1)))
            elif stride == size:
                prefetch_span(column + 2 * DEPTH * size, DEPTH * size)
                store(to, decode(load(view(column, stored), DEPTH)))
            else:
                for r in range(0, DEPTH, 8):
                    store(to + r, decode(load_apart(view(column + r * stride, stored), 8, stride)))

    return Entry(read)


@cache
def column_picker(dtype: np.dtype) -> Entry:
    """`column_reader` for the first `DEPTH` of `count` scattered rows. It writes nothing past the last."""
    name, stored, decode = decoder(dtype)

    @renamed(f"pick_columns_{name}")
    def pick(rows: Rows, picks: I32, count: int, out: F64) -> None:
        for r in range(DEPTH, min(2 * DEPTH, count)):
            prefetch(row_at(rows, picks[r]))
        for f in range(rows.d):
            column = rows.array + f * rows.column_stride
            for r in range(min(DEPTH, count)):
                store(
                    out + (f * DEPTH + r), decode(load(view(column + picks[r] * rows.row_stride, stored), 1))
                )

    return Entry(pick)
