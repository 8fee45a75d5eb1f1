"""Screening k-means++ candidates in one pass: the rows that each might win, and the most that it could gain.

Gaps only fall, so both stay true as centres are added. docs/kernel.md derives the limit.
"""

from functools import cache

import numpy as np
from numba import float32, int32, uint8, uint16

from .codes import FLOOR, ROUNDOFF, Codes
from .encoding import open_tile, tiles_of
from .jit import Entry, renamed
from .keys import meeting, span_of
from .panels import Panels
from .processor import LANES
from .rows import Rows
from .scratch import DOTS, STEP, Scratch
from .structs import F32, F64, U16, Struct, aligned
from .sweeper import Sweeper
from .vectors import (
    bits_of,
    convert,
    iota,
    load,
    load_first,
    maximum,
    multiply_add,
    offsets,
    overlaid,
    prefetch_span,
    repeat,
    select,
    splat,
    sqrt,
    store,
    tile,
    totals,
    view,
)

PLANE = 16  # candidates whose marks share a word
_LIGHTEST = 2.0**-24  # of the heaviest weight: a smaller one could underflow, so it counts as this
_SUMMING = 1.001  # covers the float32 sums over a tile
_AHEAD = 2048  # bytes, at least


class Screen(Struct):
    codes: Codes
    panels: Panels
    gaps: F64  # by row, padded with zeros
    squaring: float  # takes a gap into the codes' units
    lightening: float  # takes the heaviest weight to one
    slots: int
    marks: U16  # (planes, rows): a bit for each candidate that may be nearer than the gap
    hopes: F32  # (tiles, slots)

    def __init__(self, sweeper: Sweeper, gaps: np.ndarray) -> None:
        codes = sweeper.codes
        super().__init__(codes=codes, panels=None, gaps=gaps)
        self.lightening = 1 / (codes.block.heaviest or 1)  # a part of X may weigh nothing
        self._sweeper, self.squaring = sweeper, codes.gain ** (1 if codes.rows.manhattan else 2)

    def run(self, candidates: np.ndarray) -> np.ndarray:
        """Mark the rows, and return an upper limit on each candidate's gain."""
        sweeper, codes, count = self._sweeper, self.codes, len(candidates)
        sweeper.reconsider(count)
        if self.panels is None or self.panels.k != count or self.panels.kind != codes.kind:
            self.panels = Panels(codes, Rows(candidates, codes.block.metric.name), 1)
        if count > self.slots:
            self.slots = -(-count // PLANE) * PLANE
            self.replace(marks=None)  # let go before allocating
            self.marks = aligned(self.slots // PLANE * codes.tiles * codes.tile, np.uint16, zeroed=False)
            self.hopes = np.zeros((codes.tiles, self.slots), np.float32)
        self.panels.pack(sweeper.team, candidates)
        sweeper.run(_screener(codes.kind), self, codes.share_out(count), sweeper.dense_cycles(count))
        with np.errstate(all="ignore"):
            hopes = self.hopes[:, :count].sum(axis=0, dtype=np.float64) * _SUMMING
            return hopes / self.squaring * codes.block.heaviest


@cache
def _screener(kind: str) -> Entry:
    (meet, some), span, manhattan = meeting(kind, streams=True), span_of(kind), kind == "manhattan"

    @renamed(f"screen_{kind}")
    def screen(job: Screen, scratch: Scratch, run: int) -> None:
        codes, panels, rows = job.codes, job.panels, job.codes.rows
        width, line, grown = codes.width, codes.tile + STEP, 1 + panels.blur
        reach, squares, pulls = scratch.floats, scratch.floats + line, scratch.floats + 2 * line
        steps, pace = width >> (span - 1), 4 * some * span * LANES // panels.size + 1
        lead = max(_AHEAD, 8 * some * width)
        for index in range(*tiles_of(codes, run)):
            start, count, code = open_tile(codes, scratch, index)
            scratch.counts[DOTS] += count * (panels.size // LANES + 1) * (width + 4)
            hopes = job.hopes + index * job.slots
            for slot in range(0, panels.k, LANES):
                store(hopes + slot, splat(0, float32, LANES))

            for r in range(0, count, STEP):
                gaps, norm = load(job.gaps + (start + r), STEP), load(code.norm + r, STEP)
                near = convert(gaps * job.squaring, float32)
                near = (near if manhattan else sqrt(near)) + (load(code.error + r, STEP) + FLOOR)
                store(reach + r, select(gaps > 0, near * grown, np.nan))  # which no key is within
                store(squares + r, norm * norm * (1 - 64 * ROUNDOFF))
                if rows.weighted:
                    weights = load_first(rows.weights + (start + r), STEP, min(STEP, count - r))
                    store(pulls + r, maximum(convert(weights * job.lightening, float32), _LIGHTEST))

            for r in range(0, (count + STEP - 1) & -STEP, some):
                prefetch_span(job.gaps + (start + codes.tile + r), 8 * some)
                prefetch_span(code.scale + 3 * (line + r), 12 * some)
                scale, square = load(code.scale + r, some), load(squares + r, some)
                starts = offsets(scratch.counting + r, some, steps)
                coming = view(code.words + r * width, uint8) + lead
                for slot in range(0, panels.k, LANES):
                    keys = meet(panels, slot, code.words, starts, scale, square, coming, pace)
                    coming = coming + steps * pace
                    errors = tile(load(panels.error + slot, LANES) * grown, some)
                    limits = repeat(load(reach + r, some), LANES) + errors
                    saved = limits - keys if manhattan else multiply_add(limits, limits, keys * -1)
                    marks = job.marks + (slot // PLANE * codes.tiles * codes.tile + start + r)
                    if LANES == PLANE:
                        store(marks, bits_of(saved > 0, some))
                    else:  # LLVM would take the mask apart lane by lane
                        own = tile(splat(1, int32, LANES) << iota(LANES) + slot % PLANE, some)
                        found = convert(totals(select(saved > 0, own, 0), some), uint16)
                        store(marks, load(marks, some) | found if slot % PLANE else found)
                    saved = maximum(saved, 0)
                    if rows.weighted:
                        saved *= repeat(load(pulls + r, some), LANES)
                    store(hopes + slot, load(hopes + slot, LANES) + overlaid(saved, some))

    return Entry(screen)
