"""From keys to limits on the true distance. docs/kernel.md derives them."""

from typing import Any

from numba import float32

from .codes import FAR, FLOOR, ROUNDOFF, Code
from .encoding import code_at, encode
from .jit import call_address, inline
from .panels import Panels
from .processor import LANES, ROW_BIAS
from .rows import Rows, read_rows
from .scratch import Scratch
from .structs import F32
from .vectors import Vec, load, maximum, minimum, splat, sqrt


@inline
def _cancellation(panels: Panels, norm: Vec) -> Vec:
    """The absolute error of a key that was made from a dot product."""
    return norm * norm * (0.0 if panels.codes.floating else 40 * ROUNDOFF)


@inline
def _shortest(panels: Panels, keys: Vec, norm: Vec) -> Vec:
    """The least distance between two codes that have this key."""
    keys *= 1 - panels.blur
    if panels.centers.manhattan:
        return minimum(keys, FAR / 2)
    return sqrt(maximum(keys - _cancellation(panels, norm), 0))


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
    if not panels.centers.manhattan:
        between = sqrt(between + _cancellation(panels, norm))
    return between + (error + _center_error(between, norm, group_error, group_ratio))


@inline
def find_row_keys(panels: Panels, begin: int, end: int, code: Code, r: int, out: F32) -> None:
    words = code.words + r * panels.codes.width
    call_address(panels.row_keys, (panels, begin, end, words, code.scale + r, code.norm + r, out))


@inline
def probe(panels: Panels, scratch: Scratch, rows: Rows, row: int, out: F32) -> Code:
    """Encode one of `rows` in the scratch, and write its key for every slot."""
    code = code_at(scratch.words, scratch.stats, panels.codes.tile)
    read_rows(rows, row, scratch.counting, 1, scratch.rows, scratch.blank)
    encode(panels.codes, scratch, ROW_BIAS, code)
    find_row_keys(panels, 0, panels.k, code, 0, out)
    return code


@inline
def panel_floors(panels: Panels, slot: int, keys: F32, code: Code, r: int) -> Vec:
    """Lower limits on the distances from one row to each centre of the panel at `slot`."""
    between = _shortest(panels, load(keys, LANES), splat(code.norm[r], float32, LANES))
    return between - (load(panels.error + slot, LANES) + code.error[r])
