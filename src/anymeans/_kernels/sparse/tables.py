"""The compiled loops over (k, d) tables, which on wide data take as long as those over the rows."""

import math
from typing import Any

import numpy as np

from ..cpu import vectors as v
from ..cpu.jit import Entry, inline, routine, task
from ..cpu.structs import F32, F64, I32, I64, U8, Struct
from ..cpu.vectors import view
from .lanes import interleaved
from .rows import AHEAD, CROSS, GAPS, HELD, LANES, OVER, SHIFTS, SQUARES, WAYS, WEIGHTS, summed_gaps

_PAIRS = 2 * LANES
_summed_gaps = inline(summed_gaps)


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
    found: F64  # the least magnitude, the number of repeated columns, and the highest column
    scores: F32
    warmed: I64  # the last `Work.serial` that this thread saw, and a checksum
    limbs: F64  # of one cluster


class Matrix(Struct):
    values: U8  # the loops are compiled for the true types of these two
    columns: U8
    starts: I64
    scales: F64
    norms: F64
    d: int
    inner: int  # rows from this one on are too near the end to read their columns in whole vectors
    spill: U8  # a padded copy of their columns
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
    width: int  # of a line: a multiple of four
    filled: int  # how much of each line to write
    lines: U8  # (d and padding, width)
    narrow: bool
    strip: int  # columns in one task: a multiple of LANES


@inline
def _lay(lines: Any, width: int, runs: Any, dtype: Any) -> None:
    """Put four centres' values into their LANES lines."""
    a, b, c, d = runs
    values = interleaved((v.convert(a, dtype), v.convert(b, dtype), v.convert(c, dtype), v.convert(d, dtype)))
    if width == 4:
        v.store(lines, values)
        return
    staged = v.local(dtype, 64)
    v.store(staged, values)
    for f in range(0, LANES, 2):
        v.store(lines + f * width, v.load(staged + 4 * f, 4))
        v.store(lines + (f + 1) * width, v.load(staged + (4 * f + 4), 4))


@task
def pack(job: Panel, scratch: Scratch, part: int) -> None:
    centers, width, d, last = job.centers, job.width, job.centers.d, job.centers.k - 1
    for j in range(0, job.filled, 4):
        four = min(j, last), min(j + 1, last), min(j + 2, last), min(j + 3, last)
        if job.number and v.greatest(v.take(job.changed, four)) <= job.number:
            continue
        factors = -2 * job.gain / v.take(job.lengths, four)
        for f in range(part * job.strip, min(d, (part + 1) * job.strip), LANES):
            a = _load(centers, four[0] * d + f, d - f) * v.lane(factors, 0)
            b = _load(centers, four[1] * d + f, d - f) * v.lane(factors, 1)
            c = _load(centers, four[2] * d + f, d - f) * v.lane(factors, 2)
            e = _load(centers, four[3] * d + f, d - f) * v.lane(factors, 3)
            if job.narrow:
                _lay(view(job.lines, np.float32) + (f * width + j), width, (a, b, c, e), np.float32)
            else:
                _lay(view(job.lines, np.float64) + (f * width + j), width, (a, b, c, e), np.float64)


class Step(Struct):
    """See `Rows.step` and `Rows.sweep`."""

    rows: Matrix
    pull: F64
    labels: I32
    before: I32
    moved: I64  # the rows at which those two differ
    follows: bool  # the limbs hold the sums for `before`
    rests: bool  # the centres are the last sweep's means, which were those for `before`
    ways: F64  # (k, WAYS, 4): the census before its last sums
    facts: F64  # see `Sweep`
    earlier: F64  # the last sweep's facts
    changed: I64  # for each cluster, the number of the first table that held its present mean
    number: int  # of `out`
    held: int  # the number of the table whose values `out` starts with
    edges: I64  # (k + 2,): where each cluster's part of `order` starts
    order: I64  # rows that enter and, inverted, rows that leave
    run: int  # which share of those to add now,
    runs: int  # out of how many
    pivots: F64
    limbs: F64  # (k, `pitch`)
    pitch: int  # zero if each thread's scratch stands in for `limbs`
    given: bool  # `sums` stand in for the limbs
    sums: Table
    centers: Table
    norms: F64  # see `Centers`
    lengths: F64
    averages: bool
    unit: bool
    out: Table


@task
def square(job: Step, scratch: Scratch, j: int) -> None:
    total, d = v.splat(0, np.float64, LANES), job.centers.d
    for f in range(0, d, LANES):
        values = _load(job.centers, j * d + f, d - f)
        total += values * values
    job.facts[j] = v.total(total)


@inline
def _census(job: Step, k: int, n: int) -> None:
    for at in range(0, 4 * WAYS * k, 8):
        v.store(job.ways + at, v.splat(0, np.float64, 8))
    for i in range(n):
        terms = v.select(v.iota(4) == WEIGHTS, job.pull[i], v.splat(1, np.float64, 4))
        terms = v.select(v.iota(4) == HELD, job.pull[i] * job.rows.norms[i], terms)
        place = job.ways + 4 * (job.labels[i] * WAYS + (i & WAYS - 1))
        v.store(place, v.load(place, 4) + terms)
    for j in range(k):
        for fact in range(3):
            job.facts[fact * k + j] = v.total(v.load_apart(job.ways + (4 * WAYS * j + fact), WAYS, 32))


@inline
def _file(job: Step, j: int, entry: int, counting: bool) -> None:
    if not counting:
        job.order[job.edges[j + 1]] = entry
    job.edges[j + 1 + counting] += 1


@Entry
def enrol(job: Step, n: int, moves: int) -> int:
    """Take the census, sort rows by the clusters whose sums they change, and say how many there are."""
    k, labels = job.centers.k, job.labels
    _census(job, k, n)
    for m in range(moves * job.rests):
        job.changed[labels[job.moved[m]]] = job.changed[job.before[job.moved[m]]] = job.number
    for j in range(k + 2):
        job.edges[j] = 0
    for counting in (True, False):
        for m in range(moves if job.follows else n):
            if job.follows:
                _file(job, labels[job.moved[m]], job.moved[m], counting)
                _file(job, job.before[job.moved[m]], ~job.moved[m], counting)
            elif job.changed[labels[m]] == job.number:
                _file(job, labels[m], m, counting)
        for j in range(k * counting):
            job.edges[j + 2] += job.edges[j + 1]
    return int(job.edges[k])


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


@inline
def _price(job: Step, j: int) -> None:
    k, facts = job.centers.k, job.facts + j
    facts[GAPS * k] = _summed_gaps(
        facts[HELD * k], facts[WEIGHTS * k], facts[CROSS * k], job.norms[j], job.lengths[j]
    )


@routine
def rest(job: Step, j: int) -> None:
    """The sweep of a cluster that no row entered or left, whose centre is its mean already."""
    k, d, facts, earlier = job.centers.k, job.centers.d, job.facts + j, job.earlier + j
    for f in range(0, d * (job.changed[j] > job.held), LANES):
        _put(job.out, j * d + f, min(LANES, d - f), _load(job.centers, j * d + f, d - f))
    facts[CROSS * k] = facts[AHEAD * k] = earlier[(AHEAD if earlier[SHIFTS * k] else CROSS) * k]
    facts[OVER * k], facts[SQUARES * k], facts[SHIFTS * k] = earlier[OVER * k], earlier[SQUARES * k], 0
    _price(job, j)


@routine
def sweep(job: Step, limbs: F64, j: int) -> None:
    k, d, facts = job.centers.k, job.centers.d, job.facts + j
    over = facts[WEIGHTS * k] if job.averages else 1.0
    cross = ahead = squares = shifts = length = v.splat(0, np.float64, LANES)
    if job.averages and job.unit:
        for f in range(0, d, LANES):
            sums = _sums(job, limbs, j, f)
            length += sums * sums
        over = math.sqrt(v.total(length))
    for f in range(0, d, LANES):
        at, count = j * d + f, min(LANES, d - f)
        sums = _sums(job, limbs, j, f)
        new = _put(job.out, at, count, sums / over)
        old = _load(job.centers, at, count)
        cross += sums * old
        ahead += sums * new
        squares += new * new
        shifts += (new - old) * (new - old)
    facts[CROSS * k], facts[AHEAD * k], facts[OVER * k] = v.total(cross), v.total(ahead), over
    facts[SQUARES * k], facts[SHIFTS * k] = v.total(squares), v.total(shifts)
    _price(job, j)
