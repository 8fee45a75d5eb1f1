"""Exact weighted medians by counting, for rows that cannot be brought together and sorted.

Each cell, one column of one cluster, has a bracket of values that holds its median. A pass splits every
bracket into bins, and notes each bin's weight and its least and greatest value. The bin where half the
weight is reached is the next bracket, until it holds one value.
"""

import math

import numpy as np

from .arrays import Array, to_host
from .contract import Brackets, Counts, Kernel, Source, Tally

# Two halves whose weights are this close, relative to the whole, are a tie.
TIE = 1e-12
# Bins in a pass over all cells, unless that leaves a cell too few: 3 MB to send and to keep in cache.
_BINS = 2**17


def _count(kernel: Kernel, brackets: Brackets) -> Counts:
    return kernel.count(brackets)


def counted_medians(source: Source, centers: Array, tally: Tally) -> Array:
    """The medians of the last assignment, which was to `centers` and gave `tally`."""
    total, costs = (to_host(field)[:, None] for field in (tally.weights, tally.costs))
    shape = (len(total), source.d)
    unsettled = np.broadcast_to(total > 0, shape).copy()
    low, high = np.full(shape, -math.inf), np.full(shape, math.inf)
    # The first bins lie where the median is likely: within a mean deviation of the centre.
    spread = np.broadcast_to(costs / np.where(total > 0, total, 1) / source.d, shape)
    origin, width = to_host(centers) - spread, np.where(spread > 0, 2 * spread, 1)
    total, below, medians = np.broadcast_to(total, shape), np.zeros(shape), np.zeros(shape)

    while cells := int(unsettled.sum()):
        bins = max(8, min(_BINS // cells, math.isqrt(source.n // len(total))))
        slot = np.cumsum(unsettled).reshape(shape) - 1
        brackets = Brackets(np.where(unsettled, low, math.inf), high, origin, width, slot, cells, bins)
        counts = source.reduce(Counts.merge, _count, brackets)
        low[unsettled], high[unsettled], below[unsettled], tied = _narrow(
            counts, below[unsettled], total[unsettled]
        )
        medians[unsettled] = (low[unsettled] + high[unsettled]) / 2
        unsettled[unsettled] = ~tied
        unsettled &= low < high
        origin, width = low, high - low
    return source.home.put(medians)


def _narrow(counts: Counts, below: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each cell's next bracket, the weight below it, and whether its ends are the two sides of a tie."""
    cells, filled = np.arange(len(total)), counts.weight > 0
    if not filled.any(axis=1).all():
        raise ValueError("X changed while it was being read. Leave it alone until the call returns.")
    running = np.cumsum(np.column_stack([below, counts.weight]), axis=1)
    # Rounding must not carry the middle past the last bin that holds anything.
    running[:, 1:][running[:, 1:] == running[:, -1:]] = math.inf
    first = np.argmax(filled & (running[:, 1:] >= total[:, None] * (0.5 - TIE)), axis=1)
    second = np.argmax(filled & (running[:, 1:] > total[:, None] * (0.5 + TIE)), axis=1)
    tied, least, greatest = first < second, counts.least[cells, second], counts.greatest[cells, first]
    return np.where(tied, greatest, least), np.where(tied, least, greatest), running[cells, first], tied
