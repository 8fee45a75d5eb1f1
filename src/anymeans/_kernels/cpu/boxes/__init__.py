"""For few columns: a copy in spatial order, whose bounding boxes rule out centres for many rows at once.

Whether a block gets one can be asked without loading Numba.
"""

import numpy as np

from ...._core.block import Block
from .. import PULL_BYTES, SLACK

WIDEST = 4  # columns
MOST_CENTERS = 2**16  # `Finder` lays three lists of them in a scratch's bounds
_FEWEST_ROWS = {1: 2**12, 2: 2**12, 3: 2**15, 4: 2**17}  # with fewer, boxes are too large to repay the sort
_MOST_ROWS = 2**31 - 2**20
_BYTES = 22  # a row, besides the copies: its place, label and move, its share of boxes, and its cost


def suits(block: Block) -> bool:
    plain = block.metric.additive and block.fitting and block.resident
    return plain and block.d <= WIDEST and _FEWEST_ROWS[block.d] <= block.n < _MOST_ROWS and fits(block, 0)


def fits(block: Block, working: int) -> bool:
    """Whether the memory promise has room for the copy, and `working` more bytes a row."""
    copies = (
        block.d * stored_as(block).itemsize
        + 16 * (block.weights is not None)
        + PULL_BYTES * block.metric.unit
    )
    room = block.d * max(4, block.X.itemsize) / 2 + 32 + SLACK * block.fraction / block.n
    return bool(copies + _BYTES + working <= room)


def stored_as(block: Block) -> np.dtype:
    dtype = block.X.dtype
    return np.dtype(np.float32 if dtype.itemsize <= 2 or dtype.str[1:] == "f4" else np.float64)
