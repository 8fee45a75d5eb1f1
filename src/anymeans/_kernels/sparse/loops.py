"""The compiled loops over stored values. `compiled.py` drives them, and `rows.py` says what they compute."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..cpu import vectors as v
from ..cpu.jit import Entry, inline, renamed, routine, task
from ..cpu.structs import F32, F64, I32, I64, U8, Struct
from ..cpu.vectors import view
from .gaps import NARROW, WHOLE
from .rows import LANES

STRIP = 512  # columns that one task packs
MOST_ROWS = 1024  # in one task


class Matrix(Struct):
    values: U8  # the loops are compiled for the true types of these two
    columns: U8
    starts: I64
    scales: F64
    norms: F64
    n: int
    d: int
    unit: bool


class Scratch(Struct):
    stamps: I64  # for each column, one past the last row seen to hold it
    found: F64  # the least magnitude, and the number of repeated columns
    scores: F32


class Work(Struct):
    """The arguments of any loop. Each reads only its own."""

    rows: Matrix
    count: int  # of rows, or of entries in `index`
    step: int  # of those in one task
    index: I64
    labels: I32
    barred: I32
    barring: bool
    factors: F64
    pivots: F64
    limbs: int
    owners: I64  # for each cluster, the task that adds to it
    out: F64
    finer: F64  # the second limb of `out`
    k: int
    centers: F64
    norms: F64
    error: float  # see `gaps.rounding`
    width: int  # centres in a line of the panel, padding included; zero if there is no panel
    lanes: I64  # the centre at each place in a line
    wide_panel: F64  # (d, width): the centres
    panel: F32  # (d, width): the centres times -2 and `gain`
    terms: F32  # the centres' squared norms times `gain` squared; infinite for padding
    gain: float  # a power of two that brings X well inside float32's range
    longest: float  # the greatest of `terms`
    bounded: bool
    slack: F32  # by how much, at least, each row's second centre is farther than its first; times `gain`
    losses: F64  # for each centre, the most slack that its rows can have lost since then


@task
def pack(job: Work, scratch: Scratch, strip: int) -> None:
    d, width, factor = job.rows.d, job.width, -2 * job.gain
    for first in range(0, width, 8):
        lines = v.offsets(job.lanes + first, 8, d)
        for f in range(strip * STRIP, min(d, (strip + 1) * STRIP)):
            values = v.take(job.centers + f, lines)
            if factor:
                v.store(job.panel + (f * width + first), v.convert(values * factor, np.float32))
            else:
                v.store(job.wide_panel + (f * width + first), values)


class Tables(Struct):
    """See `Sweep`."""

    k: int
    d: int
    values: F64
    plus: F64
    adds: bool
    over: F64
    divides: bool
    narrow: bool
    facing: F64
    gaps: bool
    out: F64
    lanes: F64


@task
def sweep(job: Tables, scratch: Scratch, j: int) -> None:
    norms = cross = v.splat(0, np.float64, LANES)
    for f in range(0, job.d, LANES):
        at, count = j * job.d + f, min(LANES, job.d - f)
        new = v.load_first(job.values + at, LANES, count)
        if job.adds:
            new += v.load_first(job.plus + at, LANES, count)
        if job.divides:
            new /= job.over[j]
        if job.narrow:
            new = v.convert(v.convert(new, np.float32), np.float64)
        if job.adds or job.divides:
            if count == LANES:
                v.store(job.out + at, new)
            else:
                for i in range(count):
                    job.out[at + i] = v.lane(new, i)
        other = v.load_first(job.facing + at, LANES, count)
        norms += new * new
        cross += (new - other) * (new - other) if job.gaps else new * other
    v.store(job.lanes + j * LANES, norms)
    v.store(job.lanes + (job.k + j) * LANES, cross)


class Loops(NamedTuple):
    survey: Entry
    dots: Entry
    products: Entry
    scatter: Entry
    sift: Entry


@cache
def loops_for(value_type: Any, column_type: Any) -> Loops:
    """The loops for one pair of NumPy scalar types. Each compiles when it is first run."""

    def named(function: Any) -> Any:
        return renamed(f"sparse_{function.__name__}_{value_type.__name__}_{column_type.__name__}")(function)

    @inline
    @named
    def entry(rows: Matrix, at: int, scale: float) -> tuple[int, float]:
        column, value = view(rows.columns, column_type)[at], view(rows.values, value_type)[at]
        return np.int64(column), np.float64(value) * scale  # type: ignore[return-value]

    @inline
    @named
    def fetch(rows: Matrix, i: int) -> None:
        """Ask for the start of a row that is soon due: the processor foresees only rows in sequence."""
        first = rows.starts[i]
        for at in range(0, 64, 16):
            v.prefetch(view(rows.columns, column_type) + (first + at))
            v.prefetch(view(rows.values, value_type) + (first + at))
            v.prefetch(view(rows.values, value_type) + (first + at + 8))

    @inline
    @named
    def dot(rows: Matrix, i: int, center: F64) -> float:
        total, scale = 0.0, rows.scales[i]
        for at in range(rows.starts[i], rows.starts[i + 1]):
            f, x = entry(rows, at, scale)
            total += x * center[f]
        return total

    @task
    @named
    def survey(job: Work, scratch: Scratch, part: int) -> None:
        rows, least, repeats = job.rows, scratch.found[0], 0
        for i in range(part * job.step, min(job.count, (part + 1) * job.step)):
            norm = 0.0
            for at in range(rows.starts[i], rows.starts[i + 1]):
                f, x = entry(rows, at, 1.0)
                norm += x * x
                least = min(least, abs(x) if x != 0 else math.inf)
                repeats += scratch.stamps[f] == i + 1
                scratch.stamps[f] = i + 1
            if rows.unit and norm > 0:
                rows.scales[i] = scale = 1 / math.sqrt(norm)
                norm = 0.0
                for at in range(rows.starts[i], rows.starts[i + 1]):
                    x = entry(rows, at, scale)[1]
                    norm += x * x
            rows.norms[i] = norm
        scratch.found[0] = least
        scratch.found[1] += repeats

    @task
    @named
    def dots(job: Work, scratch: Scratch, part: int) -> None:
        for m in range(part * job.step, min(job.count, (part + 1) * job.step)):
            job.out[m] = dot(job.rows, job.index[m], job.centers + job.labels[m] * job.rows.d)

    @task
    @named
    def products(job: Work, scratch: Scratch, part: int) -> None:
        rows = job.rows
        for m in range(part * job.step, min(job.count, (part + 1) * job.step)):
            i = job.index[m]
            for first in range(0, job.width, 8):
                total, scale = v.splat(0, np.float64, 8), rows.scales[i]
                for at in range(rows.starts[i], rows.starts[i + 1]):
                    f, x = entry(rows, at, scale)
                    total += v.load(job.wide_panel + (f * job.width + first), 8) * x
                for j in range(first, min(job.k, first + 8)):
                    job.out[j * job.count + m] = v.lane(total, j - first)

    @task
    @named
    def scatter(job: Work, scratch: Scratch, owner: int) -> None:
        rows = job.rows
        high, low = (job.pivots[0], job.pivots[1]) if job.limbs else (0.0, 0.0)
        for m in range(job.count):
            if m + 6 < job.count and job.owners[job.labels[m + 6]] == owner:
                fetch(rows, job.index[m + 6])
            if job.owners[job.labels[m]] != owner:
                continue
            i, factor, sums = job.index[m], job.factors[m], job.out + job.labels[m] * rows.d
            scale, finer = rows.scales[i], job.finer + job.labels[m] * rows.d
            for at in range(rows.starts[i], rows.starts[i + 1]):
                f, x = entry(rows, at, scale)
                x *= factor
                if job.limbs:
                    limb = (x + high) - high
                    finer[f] += ((x - limb) + low) - low
                    x = limb
                sums[f] += x

    def scorer(lanes: int) -> Any:
        @inline
        @named
        @renamed(f"score{lanes}")
        def score(job: Work, i: int, first: int, scores: F32) -> Any:
            rows, panel, width = job.rows, job.panel + first, job.width
            at, end, scale = rows.starts[i], rows.starts[i + 1], rows.scales[i] * job.gain
            even, odd = v.load(job.terms + first, lanes), v.splat(0, np.float32, lanes)
            while at + 1 < end:
                f, x = entry(rows, at, scale)
                g, y = entry(rows, at + 1, scale)
                even = v.multiply_add(v.load(panel + f * width, lanes), v.splat(x, np.float32, lanes), even)
                odd = v.multiply_add(v.load(panel + g * width, lanes), v.splat(y, np.float32, lanes), odd)
                at += 2
            if at < end:
                f, x = entry(rows, at, scale)
                even = v.multiply_add(v.load(panel + f * width, lanes), v.splat(x, np.float32, lanes), even)
            v.store(scores + first, even + odd)

        return score

    score8, score16, score32, score64 = map(scorer, (8, 16, 32, 64))

    @routine
    @named
    def settle(job: Work, i: int, scores: F32, limit: float) -> int:
        """The choice of `Gaps.nearest` among centres that score within `limit`, or -1 if it needs more."""
        rows, best, second, label = job.rows, math.inf, math.inf, -1
        norm, barred = rows.norms[i], job.barred[i] if job.barring else -1
        for j in range(job.k):
            if j != barred and not (job.width and scores[j] > limit):
                gap = (norm + job.norms[j]) - 2 * dot(rows, i, job.centers + j * rows.d)
                second = min(second, max(best, gap))
                if gap < best:
                    best, label = gap, j
        clear = second - best > job.error * (12 * norm + 5 * abs(best)) + 1e-300
        whole = label >= 0 and rows.d > NARROW and best > WHOLE * (norm + job.norms[label])
        return label if clear or whole else -1

    @task
    @named
    def sift(job: Work, scratch: Scratch, part: int) -> None:
        rows, width, scores = job.rows, job.width, scratch.scores
        due, count = v.local(np.int64, MOST_ROWS), 0
        for i in range(part * job.step, min(job.count, (part + 1) * job.step)):
            due[count] = i
            if job.bounded:  # an unsure row's label is settled before it is read here again
                job.slack[i] = job.slack[i] * (1 - 2.0**-22) - job.losses[job.labels[i]]
            count += not (job.bounded and job.slack[i] > 0)
        for m in range(count):
            fetch(rows, due[min(m + 4, count - 1)])
            i, first = due[m], 0
            while first + 64 <= width:
                score64(job, i, first, scores)
                first += 64
            if width & 32:
                score32(job, i, first, scores)
                first += 32
            if width & 16:
                score16(job, i, first, scores)
            if width & 8:
                score8(job, i, first, scores)
            if job.barring and width:
                scores[job.barred[i]] = math.inf
            lows = v.splat(math.inf, np.float32, 8)
            for first in range(0, width, 8):
                lows = v.minimum(lows, v.load(scores + first, 8))

            # A score is off by up to `error * (|x|^2 + |c|^2)`; a rival has |c|^2 <= 4 |x|^2 + 2 |best|.
            best, norm = v.least(lows), rows.norms[i] * job.gain * job.gain
            error = (rows.starts[i + 1] - rows.starts[i] + 8) * 2.0**-24 + job.error
            margin = error * min(12 * norm + 5 * abs(best), 2.2 * (norm + job.longest)) + 1e-22
            limit, rivals, label = best + margin if error < 0.01 else math.inf, 0, 0
            lows = v.splat(math.inf, np.float32, 8)
            for first in range(0, width, 8):
                line = v.load(scores + first, 8)
                near = v.bits(line <= limit)
                rivals += v.count_bits(near)
                label = first + v.lowest_bit(near | 256) if near else label
                lows = v.minimum(lows, v.select(line <= limit, math.inf, line))
            job.labels[i] = label if rivals == 1 else settle(job, i, scores, limit)
            if job.bounded:
                second = min(norm + v.least(lows), 1e36) * (1 - 3 * error) - 4 * error * norm - 1e-22
                lead = math.sqrt(max(second, 0.0)) - math.sqrt(max(norm + limit, 0.0))
                job.slack[i] = lead * (1 - 2.0**-22) if rivals == 1 else 0.0

    return Loops(survey, dots, products, scatter, sift)
