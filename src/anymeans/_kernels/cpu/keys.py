"""The filter's inner loops. A key is the squared (or Manhattan) distance between two codes, in float32.

Each kind of code has its own compiled copy, made when it is first needed and called by address.
"""

from functools import cache
from typing import Any

from numba import float32, int32, int64

from .jit import Entry, inline, renamed
from .panels import Panels
from .processor import INT8_SPAN, LANES, NAME, dot_int8, dot_int16, two_least
from .scratch import MOST_ROWS
from .structs import F32, I32, U16
from .vectors import (
    Vec,
    absolute,
    convert,
    evens,
    iota,
    load,
    maximum,
    minimum,
    multiply_add,
    odds,
    offsets,
    prefetch,
    prefetch_span,
    repeat,
    select,
    splat,
    store,
    take,
    tile,
    tile_like,
    view,
)

ROWS = 8  # rows that meet a panel at once: enough to hide the dot product's latency
NO_KEY = 0x7F000000  # above every key, compared as integers


@inline
def _add_difference(sums: Vec, rows: Vec, centers: Vec) -> Vec:
    return view(view(sums, float32) + absolute(view(rows, float32) - view(centers, float32)), int32)


@inline
def _add_square(sums: Vec, rows: Vec, centers: Vec) -> Vec:
    difference = view(rows, float32) - view(centers, float32)
    return view(multiply_add(difference, difference, view(sums, float32)), int32)


STEPS = {"int8": dot_int8, "int16": dot_int16, "float32": _add_square, "manhattan": _add_difference}


@inline
def key_from_dots(dots: Vec, factor: Vec, center_square: Vec, scale: Vec, square: Vec) -> Vec:
    return multiply_add(convert(dots, float32) * factor, scale, center_square + square)


@cache
def _arithmetic(kind: str) -> tuple[Any, Any, Any, int]:
    """How to add to sums, and how to make keys of them; the unit in which rows are read, and its words."""
    step, span = STEPS[kind], INT8_SPAN if kind == "int8" else 1

    def from_floats(panels: Panels, slot: int, sums: Vec, scale: Vec, square: Vec) -> Vec:
        return view(sums, float32) + tile_like(load(panels.square + slot, LANES), sums)

    def from_dots(panels: Panels, slot: int, sums: Vec, scale: Vec, square: Vec) -> Vec:
        factors = tile_like(load(panels.factor + slot, LANES), sums)
        squares = tile_like(load(panels.square + slot, LANES), sums)
        return key_from_dots(sums, factors, squares, repeat(scale, LANES), repeat(square, LANES))

    dots = inline(renamed(f"keys_of_{kind}_dots")(from_dots))
    join = inline(renamed(f"join_{kind}")((lambda v: evens(v) + odds(v)) if span == 2 else (lambda v: v)))

    def from_bytes(panels: Panels, slot: int, sums: Vec, scale: Vec, square: Vec) -> Vec:
        whole = join(sums)
        return dots(panels, slot, whole + tile_like(load(panels.bias + slot, LANES), whole), scale, square)

    finish = inline(renamed(f"keys_{kind}")({"int8": from_bytes, "int16": from_dots}.get(kind, from_floats)))
    return step, finish, int64 if span == 2 else int32, span


@cache
def meeting(kind: str, *, streams: bool = False) -> tuple[Any, int]:
    """The routine that finds the keys of several rows for one panel, and the number of those rows.

    If it `streams`, it sends for `pace` more bytes from `coming` at each step, so that the memory works while
    the processor does.
    """
    step, finish, unit, span = _arithmetic(kind)
    lanes = span * LANES
    # Differences need registers of their own, and one spilled sum would double the loop's time.
    some = ROWS // 2 if NAME == "AVX2" and not kind.startswith("int") else ROWS

    @inline
    @renamed(f"meet_{kind}_{streams:d}")
    def meet(
        panels: Panels, slot: int, words: I32, starts: Any, scale: Vec, square: Vec, coming: Any, pace: int
    ) -> Vec:
        sums, panel = tile(splat(0, int32, lanes), some), panels.words + slot * panels.codes.width
        for w in range(panels.codes.width >> (span - 1)):
            if streams:
                prefetch(coming + w * pace)
            rows = view(repeat(take(view(words, unit) + w, starts), LANES), int32)
            sums = step(sums, rows, tile(load(panel + w * lanes, lanes), some))
        return finish(panels, slot, sums, scale, square)

    return meet, some


def span_of(kind: str) -> int:
    """The words of a row that one step of a `meeting` reads."""
    return _arithmetic(kind)[3]


@cache
def least_keys(kind: str, *, barring: bool = False) -> Entry:
    """The loop that finds each listed row's least key in a group, with the centre's place in its low bits.

    `picks` must be padded to a multiple of `ROWS`. `out` gets the least keys and, `MOST_ROWS` further on, the
    next least.
    """
    (meet, some), span = meeting(kind), span_of(kind)

    @renamed(f"least_keys_{kind}_{barring:d}")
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
        width, begin = panels.codes.width, group * panels.size
        steps, end = width >> (span - 1), min(begin + panels.size, panels.k)
        # With one group, this is the first touch of each code. The processor foresees only short ones.
        ahead = listed - 2 * ROWS if panels.groups == 1 and width > 4 else 0
        for i in range(0, (listed + ROWS - 1) & -ROWS, some):
            for coming in range(i, min(i + some, ahead)):
                prefetch_span(words + picks[coming + 2 * ROWS] * width, 4 * width)
            at, starts = offsets(picks + i, some, 1), offsets(picks + i, some, steps)
            scale, norm = take(scales, at), take(norms, at)
            low = high = tile(splat(NO_KEY, int32, LANES), some)
            for slot in range(begin, end, LANES):
                keys = view(meet(panels, slot, words, starts, scale, norm * norm, words, 0), int32)
                keys = (keys & ~panels.index_mask) | tile(iota(LANES) + (slot - begin), some)
                if barring:
                    centers = tile(load(panels.order + slot, LANES), some)
                    keys = select(centers == repeat(take(barred, at), LANES), NO_KEY, keys)
                low, high = minimum(low, keys), minimum(high, maximum(low, keys))
            low_keys, high_keys = two_least(low, high, some)
            store(out + i, low_keys)
            store(out + (MOST_ROWS + i), high_keys)

    return Entry(find)


@cache
def row_keys(kind: str) -> Entry:
    """The loop that writes one row's keys for the slots from `begin` to `end`."""
    step, finish, unit, span = _arithmetic(kind)
    lanes = span * LANES

    @inline
    @renamed(f"advance_{kind}")
    def advance(sums: Vec, words: I32, panel: I32, w: int) -> Vec:
        return step(
            sums, view(splat(view(words, unit)[w], unit, LANES), int32), load(panel + w * lanes, lanes)
        )

    join = _add_integers if kind.startswith("int") else _add_floats

    @renamed(f"row_keys_{kind}")
    def find(panels: Panels, begin: int, end: int, words: I32, scale: F32, norm: F32, out: F32) -> None:
        width = panels.codes.width
        steps, square = width >> (span - 1), load(norm, 1) * load(norm, 1)
        for slot in range(begin, end, LANES):
            # Three sums hide the latency of one.
            a = b = c = splat(0, int32, lanes)
            w, panel = 0, panels.words + slot * width
            while w + 3 <= steps:
                a, b = advance(a, words, panel, w), advance(b, words, panel, w + 1)
                c, w = advance(c, words, panel, w + 2), w + 3
            while w < steps:
                a, w = advance(a, words, panel, w), w + 1
            store(out + (slot - begin), finish(panels, slot, join(a, b, c), load(scale, 1), square))

    return Entry(find)


@inline
def _add_floats(a: Vec, b: Vec, c: Vec) -> Vec:
    return view(view(a, float32) + view(b, float32) + view(c, float32), int32)


@inline
def _add_integers(a: Vec, b: Vec, c: Vec) -> Vec:
    return a + b + c
