"""One pass of the medians by counting."""

import math

import array_api_compat as compat
import numpy as np

from ..._core.arrays import HOST, Array, to_host
from ..._core.block import Block
from ..._core.contract import Brackets, Counts


def count_bins(block: Block, labels: Array, brackets: Brackets) -> Counts:
    bins = brackets.bins
    # The Array API cannot scatter, so libraries other than NumPy and CuPy count on the host.
    place = block.place if compat.is_cupy_array(block.X) else HOST
    xp = place.xp
    low, high, origin, width, slot = (place.put(table) for table in brackets[:5])
    weight, least, greatest = (place.full(brackets.cells * bins, value) for value in (0, math.inf, -math.inf))
    columns = place.arange(block.d)
    for span in block.spans(4 * block.d):
        values, own = place.put(block.rows(span)), place.put(labels[span], place.index)
        inside = (values >= low[own]) & (values <= high[own])
        if block.weights is not None:
            pull = place.put(block.weights[span])
            inside &= (pull > 0)[:, None]
        at = xp.flatnonzero(inside)
        values, cell = values.take(at), (own[:, None] * block.d + columns).take(at)
        with np.errstate(over="ignore"):
            share = (values - origin.take(cell)) / width.take(cell) * bins
        index = slot.take(cell) * bins + share.clip(0, bins - 1).astype(place.index)
        xp.add.at(weight, index, 1.0 if block.weights is None else pull[at // block.d])
        xp.minimum.at(least, index, values)
        xp.maximum.at(greatest, index, values)
    return Counts._make(to_host(table).reshape(-1, bins) for table in (weight, least, greatest))
