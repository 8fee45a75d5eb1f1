"""The filter's arithmetic. A key is the squared (or Manhattan) distance between two codes, in float32.

docs/kernel.md derives the bounds that turn a key into limits on the true distance.
"""

from typing import Any

from numba import float32, int32, int64

from .codes import FAR, FLOOR, ROUNDOFF, Code
from .jit import inline, renamed
from .panels import Panels
from .processor import INT8_SPAN, LANES, dot_int8, dot_int16
from .structs import I32, U16
from .vectors import (
    Vec,
    absolute,
    convert,
    evens,
    load,
    maximum,
    minimum,
    multiply_add,
    odds,
    offsets,
    repeat,
    splat,
    sqrt,
    take,
    tile,
    view,
)

ROWS = 8  # rows that meet a panel at once: enough to hide the dot product's latency


def _loops(name: str, dot: Any, span: int, kind: Any = int32) -> tuple[Any, Any]:
    """Sums against a panel in which each centre has `span` adjacent words at a time."""
    unit, lanes = (int64 if span == 2 else int32), span * LANES
    collect = inline(
        renamed(f"collect_{name}")((lambda v: evens(v) + odds(v)) if span == 2 else (lambda v: v))
    )

    @inline
    @renamed(f"tile_{name}")
    def for_tile(words: I32, picks: U16, panel: I32, width: int) -> Vec:
        sums, at = tile(splat(0, int32, lanes), ROWS), offsets(picks, ROWS, width >> (span - 1))
        for w in range(width >> (span - 1)):
            rows = view(repeat(take(view(words, unit) + w, at), LANES), int32)
            sums = dot(sums, rows, tile(load(panel + w * lanes, lanes), ROWS))
        return view(collect(sums), kind)

    @inline
    @renamed(f"step_{name}")
    def step(sums: Vec, words: I32, panel: I32, w: int) -> Vec:
        return dot(
            sums, view(splat(view(words, unit)[w], unit, LANES), int32), load(panel + w * lanes, lanes)
        )

    @inline
    @renamed(f"row_{name}")
    def for_row(words: I32, panel: I32, width: int) -> Vec:
        a = b = c = splat(0, int32, lanes)
        w, steps = 0, width >> (span - 1)
        while w + 3 <= steps:
            a, b, c, w = (
                step(a, words, panel, w),
                step(b, words, panel, w + 1),
                step(c, words, panel, w + 2),
                w + 3,
            )
        while w < steps:
            a, w = step(a, words, panel, w), w + 1
        return collect(view(a, kind) + view(b, kind) + view(c, kind))

    return for_tile, for_row


_tile_int8, _row_int8 = _loops("int8", dot_int8, INT8_SPAN)
_tile_int16, _row_int16 = _loops("int16", dot_int16, 1)


@inline
def _add_difference(sums: Vec, rows: Vec, centers: Vec) -> Vec:
    return view(view(sums, float32) + absolute(view(rows, float32) - view(centers, float32)), int32)


_tile_float, _row_float = _loops("float", _add_difference, 1, float32)


@inline
def tile_keys(panels: Panels, slot: int, words: I32, picks: U16, scale: Vec, square: Vec) -> Vec:
    """Keys from the next `ROWS` picks to the panel at `slot`, one register a row."""
    width = panels.codes.width
    panel = panels.words + slot * width
    if panels.codes.rows.manhattan:
        return _tile_float(words, picks, panel, width) + tile(load(panels.square + slot, LANES), ROWS)
    if panels.codes.narrow:
        sums = _tile_int8(words, picks, panel, width) + tile(load(panels.bias + slot, LANES), ROWS)
    else:
        sums = _tile_int16(words, picks, panel, width)
    products = convert(sums, float32) * tile(load(panels.factor + slot, LANES), ROWS)
    squares = tile(load(panels.square + slot, LANES), ROWS) + repeat(square, LANES)
    return multiply_add(products, repeat(scale, LANES), squares)


@inline
def row_floors(panels: Panels, slot: int, code: Code, r: int) -> Vec:
    """Lower limits on the distances from one row to each centre of the panel at `slot`."""
    width = panels.codes.width
    words, panel = code.words + r * width, panels.words + slot * width
    norm, keys = splat(code.norm[r], float32, LANES), load(panels.square + slot, LANES)
    if panels.codes.rows.manhattan:
        keys += _row_float(words, panel, width)
    else:
        if panels.codes.narrow:
            sums = _row_int8(words, panel, width) + load(panels.bias + slot, LANES)
        else:
            sums = _row_int16(words, panel, width)
        products = convert(sums, float32) * load(panels.factor + slot, LANES)
        keys = multiply_add(products, splat(code.scale[r], float32, LANES), keys + norm * norm)
    return _shortest(panels, keys, norm) - (load(panels.error + slot, LANES) + code.error[r])


@inline
def _shortest(panels: Panels, keys: Vec, norm: Vec) -> Vec:
    keys *= 1 - panels.blur
    if panels.codes.rows.manhattan:
        return minimum(keys, FAR / 2)
    return sqrt(maximum(keys - norm * norm * (24 * ROUNDOFF), 0))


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
    between = maximum(keys, 0) * (1 + panels.blur)
    if not panels.codes.rows.manhattan:
        between = sqrt(between + norm * norm * (24 * ROUNDOFF))
    return between + (error + _center_error(between, norm, group_error, group_ratio))
