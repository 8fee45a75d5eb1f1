"""One thread's working memory, and lists of rows within a tile."""

import numpy as np

from .jit import inline
from .rows import Rows
from .structs import F32, F64, I32, I64, U8, U16, Struct
from .vectors import Vec, bits, count_bits, lanes_of, load, store

MOST_ROWS = 1024  # in a tile, with a step to spare
MOST_GROUPS = 256
STEP = 16  # rows at a time in passes over a whole tile

# What a scratch counts: register-wide dot products, rows read again, exact gaps, labels changed, and
# whether a sum's last bit is in doubt.
DOTS, REREAD, GAPS, CHANGED, DOUBTFUL = range(5)

_COUNTING = np.arange(MOST_ROWS + STEP, dtype=np.uint16)
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint16).ravel()


class Scratch(Struct):
    counts: I64
    counting: U16  # 0, 1, 2, ...
    set_bits: U16  # for each byte, the positions of its ones
    # A batch of rows.
    rows: F64
    values: F64
    narrow: F32
    partials: F32  # two vectors a row
    blank: U8
    wide: F64  # a longer batch, with no care for its padding
    pair: F64  # three rows
    # One entry for each row of a tile.
    active: U16  # the rows whose bounds overlap
    picks: U16
    floats: F32  # four spare arrays
    home: I32
    best: I32
    runner: I32
    before: I32
    keys: I32  # two arrays, `MOST_ROWS` apart
    heads: I32  # for each group
    # A tile's codes and bounds, where the block's are not kept.
    words: I32
    stats: F32
    bounds: F32

    def __init__(self, rows: Rows, tile: int) -> None:
        buffer, line = rows.longest_batch * rows.pitch, tile + STEP
        super().__init__(counting=_COUNTING, set_bits=_SET_BITS)
        batch, wide = rows.longest_batch + STEP, wide_batch(rows)
        self.allocate(
            dict.fromkeys(("rows", "values", "narrow"), buffer)
            | dict.fromkeys(("active", "home", "best", "runner", "before"), line)
            | {"counts": 8, "partials": 32 * batch, "blank": max(batch, wide), "pair": 3 * rows.pitch}
            | {"picks": 2 * line, "floats": 4 * max(line, batch), "stats": 3 * line}
            | {"keys": 2 * MOST_ROWS, "heads": MOST_GROUPS}
        )
        words, bounds = tile * (rows.d + 1) + STEP, (MOST_GROUPS + 1) * tile
        self.allocate({"wide": wide * rows.pitch, "words": words, "bounds": bounds}, zeroed=False)


def wide_batch(rows: Rows) -> int:
    """As many rows as stay in the second-level cache while all the centres pass by."""
    return 4 * max(1, min(16, 2**13 // rows.pitch))


@inline
def enlist(scratch: Scratch, rows: U16, size: int, first: int, mask: Vec) -> int:
    """Append to `rows` those of the 8 or 16 from `first` that `mask` marks, without a branch."""
    marks = bits(mask)
    low = marks & 255
    store(rows + size, load(scratch.set_bits + 8 * low, 8) + first)
    if lanes_of(mask) > 8:
        store(rows + (size + count_bits(low)), load(scratch.set_bits + 8 * (marks >> 8), 8) + (first + 8))
    return size + count_bits(marks)
