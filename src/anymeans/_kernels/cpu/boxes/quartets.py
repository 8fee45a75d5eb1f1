"""Arithmetic on a quartet: four vectors that hold the columns of some rows, of which the first `d` count.

Sums go in NumPy's order. They are written out, since a loop would keep no column in registers.
"""

from numba import float64

from ..jit import inline
from ..processor import LANES
from ..rows import UNIT_LIMIT
from ..structs import F64
from ..vectors import Vec, bits, select, splat, sqrt, store

STRIP = 2 * LANES  # rows in a quartet
type Quartet = tuple[Vec, Vec, Vec, Vec]


@inline
def _squares(columns: Quartet, d: int) -> Vec:
    a, b, c, e = columns
    squares = a * a
    if d > 1:
        squares += b * b
    if d > 2:
        squares += c * c
    if d > 3:
        squares += e * e
    return squares


@inline
def gaps_to(columns: Quartet, point: F64, d: int) -> Vec:
    """Four values of `point` are read."""
    return _squares(
        (columns[0] - point[0], columns[1] - point[1], columns[2] - point[2], columns[3] - point[3]), d
    )


@inline
def to_unit(columns: Quartet, d: int) -> tuple[Quartet, int]:
    """The rows as cosine sees them, and the bits of the blank ones, which are put on the first axis."""
    (a, b, c, e), squares = columns, _squares(columns, d)
    if bits((squares > UNIT_LIMIT) | (squares < 1 / UNIT_LIMIT)):
        factor = select(squares < 1 / UNIT_LIMIT, UNIT_LIMIT, splat(1, float64, STRIP))
        factor = select(squares > UNIT_LIMIT, 1 / UNIT_LIMIT, factor)
        a, b, c, e = a * factor, b * factor, c * factor, e * factor
        squares = _squares((a, b, c, e), d)
    blank = squares == 0
    norm = sqrt(select(blank, 1, squares))
    return (select(blank, 1, a / norm), b / norm, c / norm if d > 2 else c, e / norm if d > 3 else e), bits(
        blank
    )


@inline
def store_quartet(out: F64, pitch: int, columns: Quartet) -> None:
    store(out, columns[0]), store(out + pitch, columns[1])
    store(out + 2 * pitch, columns[2]), store(out + 3 * pitch, columns[3])
