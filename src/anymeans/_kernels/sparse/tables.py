"""The compiled loops over (k, d) tables, which on wide data take as long as those over the rows."""

import math
from typing import Any

import numpy as np

from ..cpu import vectors as v
from ..cpu.jit import Entry, inline, routine, task
from ..cpu.structs import F32, F64, I32, I64, U8, Struct
from ..cpu.vectors import view
from .rows import LANES, WAYS

_PAIRS = 2 * LANES


class Table(Struct):
    values: U8
    narrow: bool  # float32, or else float64
    k: int
    d: int

    def hold(self, values: np.ndarray) -> "Table":
        self.values, self.narrow = values, values.itemsize == 4
        self.k, self.d = values.shape
        return self


class Scratch(Struct):
    stamps: I64  # for each column, one past the last row seen to hold it
    found: F64  # the least magnitude, and the number of repeated columns
    scores: F32
    warmed: I64  # the last `Work.serial` that this thread saw, and a checksum
    limbs: F64  # of one cluster; zero between tasks


class Matrix(Struct):
    values: U8  # the loops are compiled for the true types of these two
    columns: U8
    starts: I64
    scales: F64
    norms: F64
    d: int
    ahead: int  # rows between the one in use and the one asked for


@inline
def _load(table: Table, at: int, count: int) -> Any:
    if table.narrow:
        return v.convert(v.load_first(view(table.values, np.float32) + at, LANES, count), np.float64)
    return v.load_first(view(table.values, np.float64) + at, LANES, count)


@inline
def _store(pointer: Any, vector: Any, count: int) -> None:
    if count == LANES:  # a masked store is slow on some processors
        v.store(pointer, vector)
    else:
        v.store_first(pointer, vector, count)


class Panel(Struct):
    """Centres side by side, so that one line holds all that a stored value is multiplied by."""

    centers: Table
    lengths: F64
    gain: float  # the lines hold the centres as seen, times this and -2
    changed: I64  # see `Step`
    number: int  # of the table that the lines hold, if `changed` counts from it; otherwise zero
    k: int
    width: int  # of a line: a multiple of four
    lines: U8  # (d, width)
    narrow: bool
    strip: int  # columns in one task
    drifts: F32  # (tasks, width), if narrow: the summed squared change in what the lines held


@task
def pack(job: Panel, scratch: Scratch, part: int) -> None:
    centers, width, d = job.centers, job.width, job.centers.d
    for first in range(0, job.k, 4):
        four = first, min(first + 1, job.k - 1), min(first + 2, job.k - 1), min(first + 3, job.k - 1)
        if job.number and v.greatest(v.take(job.changed, four)) <= job.number:
            continue
        rows = four[0] * d, four[1] * d, four[2] * d, four[3] * d
        factors, drifts = -2 * job.gain / v.take(job.lengths, four), v.splat(0, np.float32, 4)
        for f in range(part * job.strip, min(d, (part + 1) * job.strip)):
            if centers.narrow:
                wide = v.convert(v.take(view(centers.values, np.float32) + f, rows), np.float64) * factors
            else:
                wide = v.take(view(centers.values, np.float64) + f, rows) * factors
            if job.narrow:
                place, new = view(job.lines, np.float32) + (f * width + first), v.convert(wide, np.float32)
                change = new - v.load(place, 4)
                drifts += change * change
                v.store(place, new)
            else:
                v.store(view(job.lines, np.float64) + (f * width + first), wide)
        if job.narrow:
            v.store(job.drifts + (part * width + first), drifts)


class Step(Struct):
    """See `Rows.step` and `Rows.sweep`."""

    rows: Matrix
    pull: F64
    labels: I32
    before: I32
    follows: bool  # the limbs hold the sums for `before`
    census: F64  # (3, k)
    ways: F64  # (k, WAYS, 4): the census before its last sums
    index: I64  # the rows to add
    earlier: F64  # the last sweep's `results`
    changed: I64  # for each cluster, the number of the first table that held its present mean
    number: int  # of `out`
    held: int  # the number of the table whose values `out` starts with
    edges: I64  # (k + 2,): where each cluster's part of `order` starts
    order: I64  # rows that enter and, inverted, rows that leave
    pivots: F64
    limbs: F64  # (k, `pitch`)
    pitch: int  # zero if each thread's scratch stands in for `limbs`
    clears: bool  # the limbs are left as zeros
    sweeps: bool  # no more rows are to come
    given: bool  # `sums` stand in for the limbs
    sums: Table
    centers: Table
    averages: bool
    unit: bool
    weights: F64
    out: Table
    results: F64  # (5, k): the fields of a `Sweep`, and each sum's product with its row of `out`


@task
def square(job: Step, scratch: Scratch, j: int) -> None:
    total, d = v.splat(0, np.float64, LANES), job.centers.d
    for f in range(0, d, LANES):
        values = _load(job.centers, j * d + f, d - f)
        total += values * values
    job.results[j] = v.total(total)


@Entry
def count(job: Step, k: int, n: int) -> None:
    lanes = v.iota(4)
    for i in range(n):
        terms = v.select(lanes == 0, 1, v.splat(job.pull[i], np.float64, 4))
        terms = v.select(lanes == 2, terms * job.rows.norms[i], terms)
        place = job.ways + 4 * (job.labels[i] * WAYS + (i & WAYS - 1))
        v.store(place, v.load(place, 4) + terms)
    for j in range(k):
        for field in range(3):
            job.census[field * k + j] = v.total(v.take(job.ways + (4 * WAYS * j + field), (0, 4, 8, 12)))


@Entry
def group(job: Step, size: int) -> None:
    """Sort the rows at `index` by the clusters whose sums they change."""
    edges = job.edges
    for j in range(job.centers.k + 2):
        edges[j] = 0
    for m in range(size):
        edges[job.labels[job.index[m]] + 2] += 1
        if job.follows:
            edges[job.before[job.index[m]] + 2] += 1
    for j in range(job.centers.k):
        edges[j + 2] += edges[j + 1]
    for m in range(size):
        i = job.index[m]
        job.order[edges[job.labels[i] + 1]] = i
        edges[job.labels[i] + 1] += 1
        if job.follows:
            job.order[edges[job.before[i] + 1]] = ~i
            edges[job.before[i] + 1] += 1


@inline
def _put(table: Table, at: int, count: int, values: Any) -> Any:
    """Store the values, and return them as they were rounded."""
    if table.narrow:
        _store(view(table.values, np.float32) + at, v.convert(values, np.float32), count)
        return v.convert(v.convert(values, np.float32), np.float64)
    _store(view(table.values, np.float64) + at, values, count)
    return values


@inline
def _sums(job: Step, limbs: F64, j: int, f: int) -> Any:
    if job.given:
        return _load(job.sums, j * job.sums.d + f, job.sums.d - f)
    pairs = v.load(limbs + 2 * f, _PAIRS)
    return v.evens(pairs) + v.odds(pairs)


@routine
def sweep(job: Step, limbs: F64, j: int) -> None:
    k, d, out = job.centers.k, job.centers.d, job.out
    if job.changed[j] < job.number:  # no row entered or left, so the centre is the mean already
        for f in range(0, d * (job.changed[j] > job.held), LANES):
            _put(out, j * d + f, min(LANES, d - f), _load(job.centers, j * d + f, d - f))
        earlier = job.earlier + j
        job.results[j] = job.results[4 * k + j] = earlier[4 * k] if earlier[3 * k] else earlier[0]
        job.results[k + j], job.results[2 * k + j], job.results[3 * k + j] = earlier[k], earlier[2 * k], 0
        return
    over = job.weights[j] if job.averages else 1.0
    cross = ahead = squares = shifts = length = zeros = v.splat(0, np.float64, LANES)
    if job.averages and job.unit:
        for f in range(0, d, LANES):
            sums = _sums(job, limbs, j, f)
            length += sums * sums
        over = math.sqrt(v.total(length))
    for f in range(0, d, LANES):
        at, count = j * d + f, min(LANES, d - f)
        sums = _sums(job, limbs, j, f)
        if job.clears:
            v.store(limbs + 2 * f, v.tile(zeros, 2))
        new = _put(out, at, count, sums / over)
        old = _load(job.centers, at, count)
        cross += sums * old
        ahead += sums * new
        squares += new * new
        shifts += (new - old) * (new - old)
    job.results[j], job.results[k + j] = v.total(cross), over
    job.results[2 * k + j], job.results[3 * k + j] = v.total(squares), v.total(shifts)
    job.results[4 * k + j] = v.total(ahead)
