"""The filter's arithmetic. A key is the squared distance between two codes, in float32.

docs/kernel.md derives the bounds that turn a key into limits on the true distance.
"""

from typing import Any

from numba import float32, int32

from .codes import FLOOR, ROUNDOFF, Code
from .jit import inline, renamed
from .panels import Panels
from .processor import LANES, dot_int8, dot_int16
from .structs import I32
from .vectors import Vec, convert, load, maximum, minimum, multiply_add, repeat, splat, sqrt, take, tile

ROWS = 8  # rows that meet a panel at once: enough to hide the dot product's latency


def _loops(name: str, dot: Any) -> tuple[Any, Any]:
    @inline
    @renamed(f"tile_{name}")
    def for_tile(sums: Vec, words: I32, at: Any, panel: I32, width: int) -> Vec:
        for w in range(width):
            sums = dot(sums, repeat(take(words + w, at), LANES), tile(load(panel + w * LANES, LANES), ROWS))
        return sums

    @inline
    @renamed(f"row_{name}")
    def for_row(sums: Vec, words: I32, panel: I32, width: int) -> Vec:
        b = c = e = splat(0, int32, LANES)
        for w in range(0, width & ~3, 4):
            sums = dot(sums, splat(words[w], int32, LANES), load(panel + w * LANES, LANES))
            b = dot(b, splat(words[w + 1], int32, LANES), load(panel + (w + 1) * LANES, LANES))
            c = dot(c, splat(words[w + 2], int32, LANES), load(panel + (w + 2) * LANES, LANES))
            e = dot(e, splat(words[w + 3], int32, LANES), load(panel + (w + 3) * LANES, LANES))
        for w in range(width & ~3, width):
            sums = dot(sums, splat(words[w], int32, LANES), load(panel + w * LANES, LANES))
        return (sums + b) + (c + e)

    return for_tile, for_row


_tile_int8, _row_int8 = _loops("int8", dot_int8)
_tile_int16, _row_int16 = _loops("int16", dot_int16)


@inline
def tile_keys(panels: Panels, slot: int, words: I32, at: Any, scale: Vec, square: Vec) -> Vec:
    """Keys from the `ROWS` codes at offsets `at` to the panel at `slot`, one register a row."""
    width = panels.codes.width
    panel, sums = panels.words + slot * width, tile(load(panels.bias + slot, LANES), ROWS)
    if panels.codes.narrow:
        sums = _tile_int8(sums, words, at, panel, width)
    else:
        sums = _tile_int16(sums, words, at, panel, width)
    products = convert(sums, float32) * tile(load(panels.factor + slot, LANES), ROWS)
    squares = tile(load(panels.square + slot, LANES), ROWS) + repeat(square, LANES)
    return multiply_add(products, repeat(scale, LANES), squares)


@inline
def row_floors(panels: Panels, slot: int, code: Code, r: int) -> Vec:
    """Lower limits on the distances from one row to each centre of the panel at `slot`."""
    width = panels.codes.width
    words, panel, sums = code.words + r * width, panels.words + slot * width, load(panels.bias + slot, LANES)
    sums = (
        _row_int8(sums, words, panel, width) if panels.codes.narrow else _row_int16(sums, words, panel, width)
    )
    norm = splat(code.norm[r], float32, LANES)
    products = convert(sums, float32) * load(panels.factor + slot, LANES)
    keys = multiply_add(
        products, splat(code.scale[r], float32, LANES), load(panels.square + slot, LANES) + norm * norm
    )
    return _shortest(panels, keys, norm) - (load(panels.error + slot, LANES) + code.error[r])


@inline
def _shortest(panels: Panels, keys: Vec, norm: Vec) -> Vec:
    return sqrt(maximum(keys * (1 - panels.blur) - norm * norm * (24 * ROUNDOFF), 0))


@inline
def _center_error(between: Vec, norm: Vec, error: Any, ratio: Any) -> Vec:
    # A centre this near the row cannot have a large norm, so one remote centre does not blur its group.
    return minimum((norm + between + FLOOR) * ratio, error)


@inline
def floor(panels: Panels, keys: Vec, norm: Vec, error: Vec, group_error: Any, group_ratio: Any) -> Vec:
    """Lower limits on the distance to any centre of a group whose key is at least `keys`."""
    between = _shortest(panels, keys, norm)
    return between - (error + _center_error(between, norm, group_error, group_ratio))


@inline
def ceiling(panels: Panels, keys: Vec, norm: Vec, error: Vec, group_error: Any, group_ratio: Any) -> Vec:
    """Upper limits on the distance to the centres that have these keys."""
    between = sqrt(maximum(keys, 0) * (1 + panels.blur) + norm * norm * (24 * ROUNDOFF))
    return between + (error + _center_error(between, norm, group_error, group_ratio))
