"""One pass of the medians by counting."""

import math

import numpy as np

from ..._core.contract import Brackets, Counts
from .jit import task
from .rows import Rows, read_rows
from .scratch import Scratch
from .structs import F64, I32, I64, Struct
from .sweeper import Sweeper
from .vectors import bits, load

_SEGMENT_VALUES = 2**22  # the threads keep within this much of each other, so a file is read once


class _Job(Struct):
    """Each task takes some of the clusters. So none shares a sum, and each sum goes in the rows' order."""

    rows: Rows
    labels: I32
    start: int
    stop: int
    tile: int
    parts: int  # a power of two
    bins: int
    # As in `Brackets`, `rows.pitch` apart.
    low: F64
    high: F64
    origin: F64
    width: F64
    slot: I64
    table: F64  # (cells, bins, 3)


def count_bins(sweeper: Sweeper, labels: np.ndarray, brackets: Brackets) -> Counts:
    rows, team = sweeper.rows, sweeper.team
    job = _Job(rows=rows, labels=labels, start=0, tile=sweeper.codes.tile, bins=brackets.bins)
    for name in ("low", "high", "origin", "width", "slot"):
        given = getattr(brackets, name)
        padded = np.full((len(given), rows.pitch), name == "low", given.dtype)  # nothing lies from 1 to 0
        padded[:, : rows.d] = given
        setattr(job, name, padded)
    job.table = np.tile([0, math.inf, -math.inf], (brackets.cells, brackets.bins, 1))
    step = _SEGMENT_VALUES // rows.d + 1
    with sweeper.reading(lambda: job.start / rows.n):
        for job.start in range(0, rows.n, step):
            job.stop = min(job.start + step, rows.n)
            cycles = (job.stop - job.start) * (3 * rows.d + 20)
            job.parts = 1 << (team.hands(cycles) - 1).bit_length()
            team.run(_count_part, job, job.parts, cycles)
    return Counts._make(np.moveaxis(job.table, 2, 0))


@task
def _count_part(job: _Job, scratch: Scratch, part: int) -> None:
    rows, picks = job.rows, scratch.picks
    for start in range(job.start, job.stop, job.tile):
        size = 0
        for i in range(min(job.tile, job.stop - start)):
            picks[size] = i
            mine = job.labels[start + i] & (job.parts - 1) == part
            size += mine & (not rows.weighted or rows.weights[start + i] > 0)
        for first in range(0, size, rows.batch):
            batch = min(rows.batch, size - first)
            read_rows(rows, start, picks + first, batch, scratch.rows, scratch.blank)
            for i in range(batch):
                row, values = start + picks[first + i], scratch.rows + i * rows.pitch
                cell, weight = job.labels[row] * rows.pitch, rows.weights[row] if rows.weighted else 1.0
                for f in range(0, rows.d, 8):
                    some = load(values + f, 8)
                    inside = bits(
                        (some >= load(job.low + (cell + f), 8)) & (some <= load(job.high + (cell + f), 8))
                    )
                    for column in range(f, f + 8 if inside else f):
                        if inside >> (column - f) & 1:
                            value, at = values[column], cell + column
                            share = (value - job.origin[at]) / job.width[at] * job.bins
                            place = job.slot[at] * job.bins + int(min(max(share, 0.0), job.bins - 1.0))
                            entry = job.table + 3 * place
                            entry[0] += weight
                            entry[1], entry[2] = min(entry[1], value), max(entry[2], value)
