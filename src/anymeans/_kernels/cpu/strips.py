"""Direct float64 gaps from rows to a strip of points that lies across the lanes."""

from numba import float64

from .jit import inline
from .processor import LANES
from .structs import F64
from .vectors import Vec, absolute, load, multiply_add, splat

STRIP = 2 * LANES  # four registers of float64


@inline
def strip_gaps(strip: F64, first: F64, second: F64, d: int, manhattan: bool) -> tuple[Vec, Vec]:
    """From a (d, STRIP) strip to two rows at once, which halves the loads and hides their latency."""
    one = two = splat(0, float64, STRIP)
    if manhattan:
        for f in range(d):
            values = load(strip + f * STRIP, STRIP)
            one, two = one + absolute(values - first[f]), two + absolute(values - second[f])
    else:
        for f in range(d):
            values = load(strip + f * STRIP, STRIP)
            a, b = values - first[f], values - second[f]
            one, two = multiply_add(a, a, one), multiply_add(b, b, two)
    return one, two
