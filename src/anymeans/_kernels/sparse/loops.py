"""The compiled loops over stored values. `compiled.py` drives them, and `rows.py` says what they compute."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..cpu import vectors as v
from ..cpu.jit import Entry, inline, renamed, routine, task
from ..cpu.structs import F32, F64, I32, I64, U8, Struct
from ..cpu.vectors import view
from .block import NARROW
from .gaps import WHOLE
from .tables import Matrix, Panel, Scratch, Step, Table, sweep

_LEAD = 512  # stored values between those in use and those asked for
MOST_ROWS = 1024  # in one task


class Work(Struct):
    """The arguments of any loop over runs of rows. Each reads only its own."""

    rows: Matrix
    count: int  # of rows, or of entries in `index`
    step: int  # of those in one task
    index: I64
    labels: I32
    barred: I32
    barring: bool
    out: F64
    centers: Table
    lengths: F64
    norms: F64
    error: float  # see `rounding`
    gaps: F64
    pull: F64
    marks: U8
    panel: Panel
    serial: int  # changes with the panel
    warmth: int  # bytes of it that are worth reading ahead
    filtered: bool
    terms: F32  # the centres' squared norms times `gain` squared; infinite for padding
    gain: float  # a power of two that brings X well inside float32's range
    longest: float  # the greatest of `terms`
    bounded: bool
    slack: F32  # by how much, at least, each row's second centre is farther than its first; times `gain`
    drifts: F64  # for each centre, the most that it can have moved since then
    losses: F64  # and the most slack that its rows can have lost


class Loops(NamedTuple):
    survey: Entry
    dots: Entry
    gaps: Entry
    gains: Entry
    step: Entry
    sift: Entry


@inline
def _part(job: Work, part: int) -> range:
    return range(part * job.step, min(job.count, (part + 1) * job.step))


@inline
def _warm(job: Work, scratch: Scratch) -> None:
    """Read a new panel in order, which is several times quicker than missing its lines one by one."""
    if scratch.warmed[0] != job.serial:
        total = 0
        for at in range(0, job.warmth, 64):
            total += job.panel.lines[at]
        scratch.warmed[0], scratch.warmed[1] = job.serial, total


@inline
def _two_least(scores: F32, k: int) -> Any:
    """The place of the least score, that score, and the next."""
    lows, seconds, places = v.load(scores, 8), v.splat(math.inf, np.float32, 8), v.iota(8)
    for first in range(8, k, 8):
        line = v.load(scores + first, 8)
        seconds = v.minimum(seconds, v.maximum(lows, line))
        places = v.select(line < lows, v.iota(8) + first, places)
        lows = v.minimum(lows, line)
    best = v.least(lows)
    label = v.least(v.select(lows == best, places, k))
    return label, best, v.least(v.select(places == label, seconds, lows))


@inline
def _judge(job: Work, bests: F64, seconds: F64, norms: Any, sizes: Any) -> None:
    """Turn eight rows' best scores into limits for a rival, and their seconds into slack, or -1 if one is."""
    best, second, norms = v.load(bests, 8), v.load(seconds, 8), norms * job.gain * job.gain
    # A score is off by up to `error * (|x|^2 + |c|^2)`; a rival has |c|^2 <= 4 |x|^2 + 2 |best|.
    error = v.convert(sizes + 8, np.float64) * 2.0**-24 + job.error
    margin = error * v.minimum(12 * norms + 5 * v.absolute(best), 2.2 * (norms + job.longest)) + 1e-22
    limit = v.select(error < 0.01, best + margin, math.inf)
    beyond = v.minimum(norms + second, 1e36) * (1 - 3 * error) - 4 * error * norms - 1e-22
    lead = v.sqrt(v.maximum(beyond, 0)) - v.sqrt(v.maximum(norms + limit, 0))
    v.store(bests, limit)
    v.store(seconds, v.select(second > limit, v.maximum(lead, 0) * (1 - 2.0**-22), -1))


@Entry
def prepare(job: Work) -> None:
    """Finish a new narrow panel. Rows keep their labels while the centres move less than their lead."""
    panel, first, second = job.panel, 0.0, 0.0
    for j in range(panel.k):
        job.terms[j], moved = job.norms[j] * job.gain * job.gain, 0.0
        for at in range(j, -(-job.rows.d // panel.strip) * panel.width, panel.width):
            moved += panel.drifts[at]
            panel.drifts[at] = 0
        # The lines hold twice the centres, rounded.
        job.drifts[j] += math.sqrt(moved) * 0.501 + math.sqrt(job.terms[j]) * 2.0**-22 + 1e-15
        first, second = max(first, job.drifts[j]), max(second, min(first, job.drifts[j]))
    for j in range(panel.k * job.bounded):  # Hamerly 2010
        job.losses[j] = job.drifts[j] + (second if job.drifts[j] == first else first)
        job.drifts[j] = 0


@cache
def loops_for(value_type: Any, column_type: Any) -> Loops:
    """The loops for one pair of NumPy scalar types. Each compiles when it is first run."""

    def named(function: Any) -> Any:
        return renamed(f"sparse_{function.__name__}_{value_type.__name__}_{column_type.__name__}")(function)

    @inline
    @named
    def entry(rows: Matrix, at: int) -> Any:
        return np.int64(view(rows.columns, column_type)[at]), np.float64(view(rows.values, value_type)[at])

    @inline
    @named
    def four(rows: Matrix, at: int, count: int, lead: int) -> Any:
        """One to four entries. Zeros in the last one's column fill them up, which spares a row a branch.

        The entries `lead` further on are asked for, as the processor does not look far enough ahead.
        """
        v.prefetch(view(rows.columns, column_type) + (at + lead))
        v.prefetch(view(rows.values, value_type) + (at + lead))
        columns, last = view(rows.columns, column_type) + at, count - 1
        values = v.convert(v.load_first(view(rows.values, value_type) + at, 4, count), np.float64)
        return columns[0], columns[min(1, last)], columns[min(2, last)], columns[last], values

    @inline
    @named
    def fetch(rows: Matrix, i: int) -> int:
        """Ask for the start of a row that is soon due: the processor foresees only rows in sequence."""
        columns, values = view(rows.columns, column_type), view(rows.values, value_type)
        for at in range(rows.starts[i], rows.starts[i] + 48, 16):
            v.prefetch(columns + at)
            v.prefetch(values + at)
            v.prefetch(values + (at + 8))
        return int(rows.starts[i])

    @inline
    @named
    def dot(job: Work, i: int, j: int) -> float:
        rows, centers = job.rows, job.centers
        narrow, wide = (
            view(centers.values, np.float32) + j * rows.d,
            view(centers.values, np.float64) + j * rows.d,
        )
        total, scale = 0.0, rows.scales[i]
        for at in range(rows.starts[i], rows.starts[i + 1]):
            f, x = entry(rows, at)
            total += x * scale * (narrow[f] if centers.narrow else wide[f])
        return total / job.lengths[j]

    def multiplier(dtype: Any, lanes: int) -> Any:
        """A function for one row times `lanes` centres of a panel, from the `first` on."""

        def variant(function: Any) -> Any:
            return inline(named(renamed(f"{function.__name__}{lanes}{dtype.__name__}")(function)))

        @variant
        def terms(rows: Matrix, at: int, count: int, lead: int, scale: float, lines: Any, width: int) -> Any:
            a, b, c, d, values = four(rows, at, count, lead)
            x = v.convert(values * scale, dtype)
            total = v.load(lines + a * width, lanes) * v.lane(x, 0)
            total = v.multiply_add(
                v.load(lines + b * width, lanes), v.splat(v.lane(x, 1), dtype, lanes), total
            )
            total = v.multiply_add(
                v.load(lines + c * width, lanes), v.splat(v.lane(x, 2), dtype, lanes), total
            )
            return v.multiply_add(
                v.load(lines + d * width, lanes), v.splat(v.lane(x, 3), dtype, lanes), total
            )

        @variant
        def times(job: Work, i: int, lead: int, scale: float, first: int) -> Any:
            rows, lines, width = job.rows, view(job.panel.lines, dtype) + first, job.panel.width
            at, end, total = rows.starts[i], rows.starts[i + 1], v.splat(0, dtype, lanes)
            while at + 4 < end:
                total += terms(rows, at, 4, lead, scale, lines, width)
                at += 4
            return total + terms(rows, at, end - at, lead, scale, lines, width) if at < end else total

        return times

    times4, times8, times16, times32, times64 = (multiplier(np.float32, 2**power) for power in range(2, 7))
    wide4, wide8, wide32 = (multiplier(np.float64, lanes) for lanes in (4, 8, 32))

    @task
    @named
    def survey(job: Work, scratch: Scratch, part: int) -> None:
        rows, least, repeats = job.rows, v.splat(scratch.found[0], np.float64, 16), 0
        for i in _part(job, part):
            norm, ordered, last = 0.0, True, -1
            for at in range(rows.starts[i], rows.starts[i + 1]):
                f, x = entry(rows, at)
                norm += x * x
                ordered, last = ordered & (f > last), f
            rows.norms[i] = norm
            for at in range(rows.starts[i], rows.starts[i + 1] * (not ordered)):
                f = entry(rows, at)[0]
                repeats += scratch.stamps[f] == i + 1
                scratch.stamps[f] = i + 1
        first, end = rows.starts[part * job.step], rows.starts[min(job.count, (part + 1) * job.step)]
        for at in range(first, end, 16):
            sizes = v.absolute(
                v.convert(v.load_first(view(rows.values, value_type) + at, 16, min(16, end - at)), np.float64)
            )
            least = v.minimum(least, v.select(sizes > 0, sizes, math.inf))
        scratch.found[0] = v.least(least)
        scratch.found[1] += repeats

    @task
    @named
    def dots(job: Work, scratch: Scratch, part: int) -> None:
        for m in _part(job, part):
            fetch(job.rows, job.index[min(m + 4, job.count - 1)])
            job.out[m] = dot(job, job.index[m], job.labels[m])

    @task
    @named
    def gaps(job: Work, scratch: Scratch, part: int) -> None:
        rows, k = job.rows, job.centers.k
        for m in _part(job, part):
            i, out, first = job.index[m], job.out + m * k, 0
            while first + 32 <= k:
                sizes = v.load(job.norms + first, 32) + rows.norms[i]
                v.store(out + first, sizes + wide32(job, i, _LEAD, rows.scales[i], first))
                first += 32
            while first < k:
                rest = v.load_first(job.norms + first, 8, k - first) + rows.norms[i]
                v.store_first(out + first, rest + wide8(job, i, _LEAD, rows.scales[i], first), k - first)
                first += 8

    @task
    @named
    def gains(job: Work, scratch: Scratch, part: int) -> None:
        rows, total = job.rows, v.splat(0, np.float64, 8)
        _warm(job, scratch)
        norms, error = v.load_first(job.norms, 8, job.centers.k), 2 * job.error
        for i in _part(job, part):
            sizes, scale = norms + rows.norms[i], rows.scales[i]
            products = (
                v.tile(wide4(job, i, _LEAD, scale, 0), 2)
                if job.panel.width == 4
                else wide8(job, i, _LEAD, scale, 0)
            )
            saved = job.gaps[i] - sizes - products
            job.marks[i] = v.bits(saved >= -error * sizes)
            total += v.maximum(saved, 0) * job.pull[i]
        v.store(job.out + 8 * part, total)

    @inline
    @named
    def enter(job: Step, limbs: F64, at: int, count: int, lead: int, scale: float, factor: float) -> None:
        a, b, c, d, values = four(job.rows, at, count, lead)
        values, pairs = v.repeat(values * scale * factor, 2), v.local(np.float64, 8)
        high, low = job.pivots[0], job.pivots[1]
        coarse = (values + high) - high
        v.store(pairs, v.select(v.iota(8) & 1 == 0, coarse, ((values - coarse) + low) - low))
        v.store(limbs + 2 * a, v.load(limbs + 2 * a, 2) + v.load(pairs, 2))
        v.store(limbs + 2 * b, v.load(limbs + 2 * b, 2) + v.load(pairs + 2, 2))
        v.store(limbs + 2 * c, v.load(limbs + 2 * c, 2) + v.load(pairs + 4, 2))
        v.store(limbs + 2 * d, v.load(limbs + 2 * d, 2) + v.load(pairs + 6, 2))

    @task
    @named
    def step(job: Step, scratch: Scratch, j: int) -> None:
        rows, limbs = job.rows, job.limbs + j * job.pitch if job.pitch else scratch.limbs
        last = job.edges[j + 1] - 1
        for m in range(job.edges[j], last + 1):
            soon, i = job.order[min(m + rows.ahead, last)], max(job.order[m], ~job.order[m])
            lead = fetch(rows, max(soon, ~soon)) - rows.starts[i]
            at, end, scale = rows.starts[i], rows.starts[i + 1], rows.scales[i]
            factor = job.pull[i] if job.order[m] >= 0 else -job.pull[i]
            while at + 4 < end:
                enter(job, limbs, at, 4, lead, scale, factor)
                at += 4
            if at < end:
                enter(job, limbs, at, end - at, lead, scale, factor)
        if job.sweeps:
            sweep(job, limbs, j)

    @routine
    @named
    def settle(job: Work, i: int, scores: F32, limit: float) -> int:
        """The choice of `Gaps.nearest` among centres that score within `limit`, or -1 if it needs more."""
        rows, best, second, label = job.rows, math.inf, math.inf, -1
        norm, barred = rows.norms[i], job.barred[i] if job.barring else -1
        for j in range(job.centers.k):
            if j != barred and not (job.filtered and scores[j] > limit):
                gap = (norm + job.norms[j]) - 2 * dot(job, i, j)
                second = min(second, max(best, gap))
                if gap < best:
                    best, label = gap, j
        clear = second - best > job.error * (12 * norm + 5 * abs(best)) + 1e-300
        whole = label >= 0 and rows.d > NARROW and best > WHOLE * (norm + job.norms[label])
        return label if clear or whole else -1

    @inline
    @named
    def score(job: Work, i: int, lead: int, scores: F32) -> None:
        width, scale, first = job.panel.width, job.rows.scales[i] * job.gain, 0
        while first + 64 <= width:
            v.store(scores + first, times64(job, i, lead, scale, first) + v.load(job.terms + first, 64))
            first += 64
        if width & 32:
            v.store(scores + first, times32(job, i, lead, scale, first) + v.load(job.terms + first, 32))
            first += 32
        if width & 16:
            v.store(scores + first, times16(job, i, lead, scale, first) + v.load(job.terms + first, 16))
        if width < 16:
            products = (
                times8(job, i, lead, scale, 0) if width == 8 else v.tile(times4(job, i, lead, scale, 0), 2)
            )
            v.store(scores, products + v.load(job.terms, 8))
        if job.barring:
            scores[job.barred[i]] = math.inf

    @task
    @named
    def sift(job: Work, scratch: Scratch, part: int) -> None:
        rows, scores = job.rows, scratch.scores
        due, count = v.local(np.int64, MOST_ROWS), 0
        for i in _part(job, part):
            due[count] = i
            if job.bounded:  # an unsure row's label is settled before it is read here again
                job.slack[i] = job.slack[i] * (1 - 2.0**-22) - job.losses[job.labels[i]]
            count += not (job.bounded and job.slack[i] > 0)
        if not job.filtered:
            for m in range(count):
                job.labels[due[m]] = settle(job, due[m], scores, math.inf)
            return
        _warm(job, scratch)
        bests, seconds = v.local(np.float64, MOST_ROWS), v.local(np.float64, MOST_ROWS)
        norms, sizes = v.local(np.float64, MOST_ROWS), v.local(np.int64, MOST_ROWS)
        for m in range(count):
            i, lead = due[m], _LEAD
            if 8 * count < 7 * job.step:
                lead = fetch(rows, due[min(m + rows.ahead, count - 1)]) - rows.starts[i]
            score(job, i, lead, scores)
            job.labels[i], bests[m], seconds[m] = _two_least(scores, job.centers.k)
            norms[m], sizes[m] = rows.norms[i], rows.starts[i + 1] - rows.starts[i]
        for m in range(0, count, 8):
            _judge(job, bests + m, seconds + m, v.load(norms + m, 8), v.load(sizes + m, 8))
        for m in range(count):
            if job.bounded:
                job.slack[due[m]] = max(seconds[m], 0.0)
            if seconds[m] < 0:
                score(job, due[m], 0, scores)
                job.labels[due[m]] = settle(job, due[m], scores, bests[m])

    return Loops(survey, dots, gaps, gains, step, sift)
