"""Where a block's rows lie and how widely they spread, going by a sample. Only speed depends on it."""

import numpy as np
from numba import float64

from ..._core.block import Block
from .jit import Entry
from .structs import address_of
from .vectors import (
    absolute,
    at_address,
    greatest,
    load,
    load_first,
    local,
    maximum,
    minimum,
    splat,
    store,
    view,
)

_MOST_ROWS = 64
_MOST_VALUES = 2**20


def locate(block: Block, origin: np.ndarray) -> tuple[float, float]:
    """Fill in `origin`. Returns the sample's largest magnitude, and a typical row's largest offset."""
    wanted = min(_MOST_ROWS, 16 + block.n // 64, 3 + _MOST_VALUES // block.d)
    sample = block.rows(slice(0, block.n, block.n // wanted + 1))
    reaches = np.empty(len(sample))
    peak = _trim.call(address_of(sample), len(sample), block.d, address_of(origin), address_of(reaches))
    ranked = sorted(reaches.tolist())
    return peak, ranked[len(ranked) // 2] or ranked[-1]


@Entry
def _trim(sample: int, count: int, d: int, origin: int, reaches: int) -> float:
    """Each column's mean without its extremes, so that outliers do not drag the origin from the rest."""
    values, middle = view(at_address(sample), float64), view(at_address(origin), float64)
    column, cut, peak = local(float64, 512), (count + 5) // 8, splat(0, float64, 8)
    for f in range(0, d, 8):
        for i in range(count):
            store(column + 8 * i, load_first(values + (i * d + f), 8, d - f))
            peak = maximum(absolute(load(column + 8 * i, 8)), peak)
        for i in range(cut):  # sweep the least and the greatest to the ends
            low, high = load(column + 8 * i, 8), load(column + 8 * (count - 1 - i), 8)
            low, high = minimum(low, high), maximum(low, high)
            for j in range(i + 1, count - 1 - i):
                value = load(column + 8 * j, 8)
                store(column + 8 * j, minimum(maximum(value, low), high))
                low, high = minimum(low, value), maximum(high, value)
        sums = splat(0, float64, 8)
        for i in range(cut, count - cut):
            sums += load(column + 8 * i, 8)
        store(middle + f, sums / (count - 2 * cut))
    for i in range(count):
        reach = splat(0, float64, 8)
        for f in range(0, d, 8):
            reach = maximum(absolute(load_first(values + (i * d + f), 8, d - f) - load(middle + f, 8)), reach)
        view(at_address(reaches), float64)[i] = greatest(reach)
    return greatest(peak)
