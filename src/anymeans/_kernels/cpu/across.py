"""`keys.least_keys` turned on its side, one row a lane, for short codes.

With one centre a lane, ranking the keys takes longer than a short code's products. Here the centres are dealt
into a grid of four *places* by many *quads*, and only the least key of each place and of each quad is ranked.
The runner-up lies in another place or another quad than the winner, so it is second in one of the two.
"""

from functools import cache
from typing import Any

from numba import float32, int32

from .jit import Entry, inline, renamed
from .keys import NO_KEY, ROWS, STEPS, key_from_dots
from .panels import Panels
from .processor import LANES, NAME
from .scratch import MOST_ROWS
from .structs import F32, I32, U16
from .vectors import (
    Vec,
    halves,
    iota,
    load,
    local,
    maximum,
    minimum,
    offsets,
    prefetch_span,
    repeat,
    splat,
    store,
    take,
    take_fours,
    tile,
    view,
)

# In words. With 32 registers `least_keys` has room for its ranks, so it catches up sooner.
_WIDEST = {"AVX2": 32, "AVX-512": 4}.get(NAME, 0)
_ROWS = 2 * ROWS
# In one buffer: the rows' words by columns, their scales and norms, and the least key of each place.
_SCALES = _WIDEST * _ROWS
_NORMS, _PLACES, _ROOM = _SCALES + _ROWS, _SCALES + 2 * _ROWS, _SCALES + 6 * _ROWS
_QUAD = 4 * _ROWS


def suits(kind: str, width: int) -> bool:
    return kind != "int8" and width <= _WIDEST


@inline
def _for_quad(values: Any) -> Vec:
    return repeat(take(values, (0, 1, 2, 3)), _ROWS)


@inline
def _for_rows(values: Any) -> Vec:
    return tile(load(values, _ROWS), 4)


@inline
def _turn(words: I32, rows: U16, width: int, columns: I32) -> None:
    """Write eight rows' words by columns. This reads up to three words past a row."""
    starts = offsets(rows, ROWS, width)
    for w in range(0, width, 4):
        a, b, c, d = take_fours(words + w, starts)
        to = columns + w * _ROWS
        store(to, a), store(to + _ROWS, b), store(to + 2 * _ROWS, c), store(to + 3 * _ROWS, d)


def least_keys_across(kind: str, width: int) -> Entry:
    """Like `least_keys`, but it bars nothing, and writes `out` in whole sixteens.

    Where two keys tie, the low bits may name a third centre: the lower quad with the lower place, which is
    never an unused slot. The second key then equals the first, so the row is measured exactly.
    """
    return _least_keys(kind, width if width <= 4 else 0)


@cache
def _least_keys(kind: str, fixed: int) -> Entry:
    """With a `fixed` width the loop over words is written out, as it would cost more than they do."""
    step, floating = STEPS[kind], kind != "int16"

    @inline
    @renamed(f"across_{kind}_{fixed}")
    def advance(sums: Vec, columns: I32, quad: I32, w: int) -> Vec:
        return step(sums, _for_rows(columns + w * _ROWS), _for_quad(quad + w * LANES))

    @renamed(f"least_keys_across_{kind}_{fixed}")
    def find(
        panels: Panels,
        group: int,
        words: I32,
        scales: F32,
        norms: F32,
        barred: I32,
        picks: U16,
        listed: int,
        out: I32,
    ) -> None:
        width, begin, columns = fixed or panels.codes.width, group * panels.size, local(int32, _ROOM)
        end, digits = min(begin + panels.size, panels.k), splat(~panels.index_mask, int32, _ROWS)
        centers, factors, squares, floats = panels.words, panels.factor, panels.square, view(columns, float32)
        ahead = listed - _ROWS if panels.groups == 1 and not fixed else 0
        for i in range(0, listed, _ROWS):
            for coming in range(i, min(i + _ROWS, ahead)):
                prefetch_span(words + picks[coming + _ROWS] * width, 4 * width)
            for half in range(0, _ROWS, ROWS):
                rows = picks + (i + half if i + half < listed else i)
                _turn(words, rows, width, columns + half)
                if not floating:
                    at = offsets(rows, ROWS, 1)
                    norm = take(norms, at)
                    store(floats + (_SCALES + half), take(scales, at))
                    store(floats + (_NORMS + half), norm * norm)

            low = high = splat(NO_KEY, int32, _ROWS)
            store(columns + _PLACES, tile(low, 4))
            for slot in range(begin, end, 4):
                quad = centers + ((slot & -LANES) * width + (slot & (LANES - 1)))
                keys = advance(splat(0, int32, _QUAD), columns, quad, 0)
                keys = advance(keys, columns, quad, 1) if fixed > 1 else keys
                keys = advance(keys, columns, quad, 2) if fixed > 2 else keys
                keys = advance(keys, columns, quad, 3) if fixed > 3 else keys
                for w in range(1, 0 if fixed else width):
                    keys = advance(keys, columns, quad, w)
                if not floating:
                    factor, scale = _for_quad(factors + slot), _for_rows(floats + _SCALES)
                    terms = _for_quad(squares + slot), _for_rows(floats + _NORMS)
                    keys = view(key_from_dots(keys, factor, terms[0], scale, terms[1]), int32)
                elif slot + 4 > end:
                    keys = view(view(keys, float32) + _for_quad(squares + slot), int32)
                store(columns + _PLACES, minimum(load(columns + _PLACES, _QUAD), keys))
                left, right = halves(keys)
                left, right = halves(minimum(left, right))
                least = (minimum(left, right) & digits) | (slot - begin)
                low, high = minimum(low, least), minimum(high, maximum(low, least))

            left, right = halves((load(columns + _PLACES, _QUAD) & tile(digits, 4)) | repeat(iota(4), _ROWS))
            (a, b), (c, d) = halves(minimum(left, right)), halves(maximum(left, right))
            store(out + i, low | (minimum(a, b) & 3))
            store(out + (MOST_ROWS + i), minimum(minimum(high, maximum(a, b)), minimum(c, d)))

    return Entry(find)
