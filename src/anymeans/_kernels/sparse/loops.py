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
from .lanes import add_pairs, blend
from .tables import Matrix, Panel, Scratch, Step, Table, rest, sweep

_LEAD = 512  # stored values between those in use and those asked for
MOST_ROWS = 512  # in one task
_PADDED = MOST_ROWS + 16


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
    serial: int  # changes whenever a panel is written
    warmth: int  # bytes of it that are worth reading ahead
    filtered: bool
    terms: F32  # the centres' squared norms times `gain` squared; infinite for padding
    gain: float  # a power of two that brings X well inside float32's range
    longest: float  # the greatest of `terms`
    bounded: bool
    slack: F32  # by how much, at least, each row's second centre is farther than its first; times `gain`
    shifts: F64  # each centre's squared movement since then
    unit: bool
    losses: F32  # the most slack that its rows can have lost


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
def _two_least_of_eight(scores: F32, k: int, width: int) -> Any:
    """The same for eight rows at once, which is quicker for few centres."""
    lows = seconds = v.splat(math.inf, np.float32, 8)
    places = v.splat(0, np.int32, 8)
    for j in range(k):
        line = v.load_apart(scores + j, 8, 4 * width)
        seconds = v.minimum(seconds, v.maximum(lows, line))
        places = v.select(line < lows, j, places)
        lows = v.minimum(lows, line)
    return places, lows, seconds


@inline
def _judge(job: Work, best: Any, second: Any, norms: Any, sizes: Any) -> Any:
    """From eight rows' two best scores: the limit for a rival, and the slack, or -1 if there is a rival."""
    best, second = v.convert(best, np.float64), v.convert(second, np.float64)
    norms = norms * job.gain * job.gain
    # A score is off by up to `error * (|x|^2 + |c|^2)`; a rival has |c|^2 <= 4 |x|^2 + 2 |best|.
    error = v.convert(sizes + 8, np.float64) * 2.0**-24 + job.error
    margin = error * v.minimum(12 * norms + 5 * v.absolute(best), 2.2 * (norms + job.longest)) + 1e-22
    limit = v.select(error < 0.01, best + margin, math.inf)
    beyond = v.minimum(norms + second, 1e36) * (1 - 3 * error) - 4 * error * norms - 1e-22
    lead = v.sqrt(v.maximum(beyond, 0)) - v.sqrt(v.maximum(norms + limit, 0))
    return limit, v.select(second > limit, v.maximum(lead, 0) * (1 - 2.0**-22), -1)


@Entry
def prepare(job: Work) -> None:
    """Finish a new narrow panel. Rows keep their labels while the centres move less than their lead."""
    k, first, second = job.centers.k, 0.0, 0.0
    for j in range(k):
        job.terms[j] = job.norms[j] * job.gain * job.gain
    for j in range(k * job.bounded):  # Hamerly 2010
        # A move of s to a centre of unit length is one of at most s (1 + s^2) as the metric sees it.
        moved = math.sqrt(job.shifts[j]) * (1 + job.unit * job.shifts[j]) * job.gain
        job.losses[j] = moved * 1.001 + math.sqrt(job.terms[j]) * 2.0**-40 + 1e-15
        first, second = max(first, job.losses[j]), max(second, min(first, job.losses[j]))
    for j in range(k * job.bounded):
        job.losses[j] += second if job.losses[j] == first else first


@inline
def _due(job: Work, part: int, due: I32) -> int:
    """List and count the task's rows whose slack has run out. The list is padded, as the arrays are."""
    rows, count = _part(job, part), 0
    for i in range(rows.start, rows.stop, 16):
        wanted = v.iota(16) < rows.stop - i
        if job.bounded:  # an unsure row's label is settled before it is read here again
            losses = v.take(job.losses, v.offsets(job.labels + i, 16, 1))
            slack = v.load(job.slack + i, 16) * (1 - 2.0**-22) - losses
            v.store(job.slack + i, slack)
            wanted = v.select(wanted, slack, 1) <= 0
        v.store(due + count, v.compress(v.iota(16) + (i - rows.start), wanted))
        count += v.count_bits(v.bits(wanted))
    v.store(due + count, v.splat(len(rows) - 1, np.int32, 16))
    return count


@cache
def loops_for(value_type: Any, column_type: Any) -> Loops:
    """The loops for one pair of NumPy scalar types. Each compiles when it is first run."""

    unsigned = np.dtype(f"u{np.dtype(column_type).itemsize}").type

    def named(function: Any) -> Any:
        return renamed(f"sparse_{function.__name__}_{value_type.__name__}_{column_type.__name__}")(function)

    @inline
    @named
    def row(rows: Matrix, i: int) -> Any:
        """Its columns, which are followed by eight more valid ones, its values, and their number."""
        start, columns = rows.starts[i], view(rows.columns, column_type) + rows.starts[i]
        if i >= rows.inner:
            columns = view(rows.spill, column_type) + (start - rows.starts[rows.inner])
        return columns, view(rows.values, value_type) + start, rows.starts[i + 1] - start

    @inline
    @named
    def eight(entries: Any, at: int, lead: int, stride: int) -> Any:
        """Eight of a row's entries: their columns times `stride`, and their values, or zero past its end.

        The entries `lead` further on are asked for, as the processor does not look far enough ahead.
        """
        columns, values, size = entries
        v.prefetch(columns + (at + lead))
        v.prefetch(values + (at + lead))
        own = v.load_first(values + at, 8, size - at)
        return v.offsets(columns + at, 8, stride), v.convert(own, np.float64)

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
        rows, centers, entries, total = job.rows, job.centers, row(job.rows, i), v.splat(0, np.float64, 8)
        for at in range(0, entries[2], 8):
            places, values = eight(entries, at, 64, 1)
            if centers.narrow:
                own = v.convert(v.take(view(centers.values, np.float32) + j * rows.d, places), np.float64)
            else:
                own = v.take(view(centers.values, np.float64) + j * rows.d, places)
            total += values * rows.scales[i] * own
        return float(v.total(total) / job.lengths[j])

    def multiplier(dtype: Any, lanes: int) -> Any:
        """A function for one row times `lanes` centres of a panel, from the `first` on."""

        @inline
        @named
        @renamed(f"times{lanes}{dtype.__name__}")
        def times(job: Work, i: int, lead: int, scale: float, first: int) -> Any:
            lines, entries = view(job.panel.lines, dtype) + first, row(job.rows, i)
            total = v.splat(0, dtype, lanes)
            for at in range(0, entries[2], 8):
                places, values = eight(entries, at, lead, job.panel.width if lanes > 4 else 4)
                total += blend(lines, (places, v.convert(values * scale, dtype)), lanes)
            return total

        return times

    def scorer(lanes: int) -> Any:
        """A function for `lanes` of the scores of each row that is due, from the `first` on."""
        times = multiplier(np.float32, lanes)

        @routine
        @named
        @renamed(f"score{lanes}")
        def score(job: Work, base: int, due: I32, count: int, scores: F32, first: int) -> None:
            rows, terms = job.rows, v.load(job.terms + first, lanes)
            scattered = 7 * (due[count] - due[0]) > 8 * count
            for m in range(count):
                i, lead = base + due[m], _LEAD
                if scattered:
                    lead = fetch(rows, base + due[m + rows.ahead]) - rows.starts[i]
                products = times(job, i, lead, rows.scales[i] * job.gain, first)
                v.store(scores + (m * job.panel.width + first), products + terms)

        return score

    score4, score8, score16, score32, score64 = (scorer(2**power) for power in range(2, 7))
    wide4, wide8, wide32 = (multiplier(np.float64, lanes) for lanes in (4, 8, 32))

    @task
    @named
    def survey(job: Work, scratch: Scratch, part: int) -> None:
        rows, least, repeats = job.rows, v.splat(scratch.found[0], np.float64, 8), 0
        highest = v.splat(0, unsigned, 8)
        for i in _part(job, part):
            entries, norms, falls = row(rows, i), v.splat(0, np.float64, 8), 0
            columns, size = entries[0], entries[2]
            for at in range(0, size, 8):
                sizes = v.absolute(eight(entries, at, _LEAD, 1)[1])
                norms += sizes * sizes
                least = v.minimum(least, v.select(sizes > 0, sizes, math.inf))
                falling = v.load(columns + (at + 1), 8) <= v.load(columns + at, 8)
                highest = v.maximum(highest, view(v.load(columns + at, 8), unsigned))
                falls |= v.bits(falling) & v.bits(v.iota(8) < size - at - 1)
            rows.norms[i] = v.total(norms)
            for at in range(size if falls and v.greatest(highest) < rows.d else 0):
                repeats += scratch.stamps[columns[at]] == i + 1
                scratch.stamps[columns[at]] = i + 1
        scratch.found[0] = v.least(least)
        scratch.found[1] += repeats
        scratch.found[2] = max(scratch.found[2], v.greatest(highest))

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
                tail = v.load_first(job.norms + first, 8, k - first) + rows.norms[i]
                v.store_first(out + first, tail + wide8(job, i, _LEAD, rows.scales[i], first), k - first)
                first += 8

    @task
    @named
    def gains(job: Work, scratch: Scratch, part: int) -> None:
        rows, total = job.rows, v.splat(0, np.float64, 8)
        _warm(job, scratch)
        norms, error = v.load_first(job.norms, 8, job.centers.k), 2 * job.error
        for i in _part(job, part):
            sizes, scale = norms + rows.norms[i], rows.scales[i]
            if job.panel.width == 4:
                products = v.tile(wide4(job, i, _LEAD, scale, 0), 2)
            else:
                products = wide8(job, i, _LEAD, scale, 0)
            saved = job.gaps[i] - sizes - products
            job.marks[i] = v.bits(saved >= -error * sizes)
            total += v.maximum(saved, 0) * job.pull[i]
        v.store(job.out + 8 * part, total)

    @task
    @named
    def step(job: Step, scratch: Scratch, j: int) -> None:
        if job.changed[j] < job.number:
            rest(job, j)
            return
        rows, limbs = job.rows, job.limbs + j * job.pitch if job.pitch else scratch.limbs
        for f in range(0, 0 if job.follows or job.run or job.given else rows.d, 16):
            v.store(limbs + 2 * f, v.splat(0, np.float64, 32))
        first, size, high, low = job.edges[j], job.edges[j + 1] - job.edges[j], job.pivots[0], job.pivots[1]
        for m in range(first + size * job.run // job.runs, first + size * (job.run + 1) // job.runs):
            soon, i = job.order[min(m + rows.ahead, first + size - 1)], max(job.order[m], ~job.order[m])
            lead, entries = fetch(rows, max(soon, ~soon)) - rows.starts[i], row(rows, i)
            scale, factor = rows.scales[i], job.pull[i] if job.order[m] >= 0 else -job.pull[i]
            for at in range(0, entries[2], 8):
                places, values = eight(entries, at, lead, 2)
                values = values * scale * factor
                coarse = (values + high) - high
                add_pairs(limbs, places, (coarse, ((values - coarse) + low) - low))
        if job.run + 1 == job.runs:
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

    @routine
    @named
    def score(job: Work, base: int, due: I32, count: int, scores: F32) -> None:
        width = job.panel.width
        for first in range(0, width - 63, 64):
            score64(job, base, due, count, scores, first)
        if width & 32:
            score32(job, base, due, count, scores, width & -64)
        if width & 16:
            score16(job, base, due, count, scores, width - 16)
        if width == 8:
            score8(job, base, due, count, scores, width - 8)
        if width == 4:
            score4(job, base, due, count, scores, width - 4)
        for m in range(count * job.barring):
            scores[m * width + job.barred[base + due[m]]] = math.inf

    @task
    @named
    def sift(job: Work, scratch: Scratch, part: int) -> None:
        rows, scores, base, k = job.rows, scratch.scores, part * job.step, job.centers.k
        if not job.filtered:
            for i in _part(job, part):
                job.labels[i] = settle(job, i, scores, math.inf)
            return
        due, places = v.local(np.int32, _PADDED), v.local(np.int32, MOST_ROWS)
        bests, seconds = v.local(np.float32, MOST_ROWS), v.local(np.float32, MOST_ROWS)
        count, width, limits = _due(job, part, due), job.panel.width, v.local(np.float64, MOST_ROWS)
        if count > job.step // 4:
            _warm(job, scratch)
        batch = max(1, 8 * MOST_ROWS // width)  # all the rows, for up to eight centres
        for first in range(0, count, batch):
            score(job, base, due + first, min(batch, count - first), scores)
            for m in range(first, min(first + batch, count) * (k > 8)):
                places[m], bests[m], seconds[m] = _two_least(scores + (m - first) * width, k)
        for m in range(0, count, 8):
            labels, best, second = v.load(places + m, 8), v.load(bests + m, 8), v.load(seconds + m, 8)
            if k <= 8:
                labels, best, second = _two_least_of_eight(scores + m * width, k, width)
            index = v.offsets(due + m, 8, 1)
            sizes = v.take(rows.starts + (base + 1), index) - v.take(rows.starts + base, index)
            limit, slack = _judge(job, best, second, v.take(rows.norms + base, index), sizes)
            v.store(places + m, labels)
            v.store(limits + m, limit)
            v.store(seconds + m, v.convert(slack, np.float32))
        for m in range(count):
            i = base + due[m]
            job.labels[i] = places[m]
            if job.bounded:
                job.slack[i] = seconds[m]
            if seconds[m] < 0:
                score(job, base, due + m, np.int64(1), scores)
                job.labels[i] = settle(job, i, scores, limits[m])

    return Loops(survey, dots, gaps, gains, step, sift)
