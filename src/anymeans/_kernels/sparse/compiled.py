"""The loops of `Rows`, compiled and threaded, with a float32 filter in front of the nearest centre."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from ..._core.arrays import spans
from ..cpu.jit import Entry
from ..cpu.structs import aligned
from ..cpu.team import Team
from . import tables
from .loops import MOST_ROWS, Work, loops_for, prepare
from .rows import FACTS, LANES, SHIFTS, WAYS, WEIGHTS, WIDE, Book, Centers, Rows, Sweep, rounding
from .spare import room
from .tables import Matrix, Panel, Scratch, Step, Table

_MOST = 2**16  # centres that the filter has room for
_TASK = 2**19  # cycles
_BETWEEN_SIGNALS = 2**25  # stored values
_SERIALS = count(1)


def _scratch(d: int) -> Scratch:
    return Scratch(
        stamps=np.zeros(d, np.int64),
        found=np.array([math.inf, 0, 0]),
        scores=aligned(_MOST, np.float32, zeroed=False),
        warmed=aligned(2, np.int64),
        limbs=aligned(2 * (d + LANES), np.float64, zeroed=False),
    )


class CompiledRows(Rows):
    def _survey(self) -> tuple[float, bool]:
        values = self.values.view(np.uint8) if self.values.dtype == bool else self.values
        self._loops = loops_for(*(np.dtype(a.dtype.str).type for a in (values, self.columns)))
        inner = int(self.starts[1:].searchsorted(self.starts[-1] - 7))
        self._matrix = Matrix(
            values=values,
            columns=self.columns,
            starts=self.starts.astype(np.int64, copy=False),
            scales=self.scales,
            norms=self.norms,
            d=self.d,
            inner=inner,
            spill=np.concatenate([self.columns[self.starts[inner] :], np.zeros(8, self.columns.dtype)]),
            ahead=min(16, 2 + 256 * self.n // (len(values) + 1)),
        )
        self._length = len(values) / self.n + 1
        self._forget()
        self._team = team = Team(self.threads, partial(_scratch, self.d), 20 * len(values) * self.lasting)
        self._run(self._loops.survey, self.n, 3)
        least, repeats, highest = zip(*(scratch.found.tolist() for scratch in team.scratches), strict=True)
        if max(highest) >= self.d:
            team.close()
        self._check_columns(max(highest))
        return float(min(least)), any(repeats)

    @cached_property
    def _gain(self) -> float:
        return float(2.0 ** min(400, 20 - math.frexp(math.sqrt(self.longest))[1]))

    def _forget(self) -> None:
        rows, self._centers = self._matrix, Table()
        self._work = Work(
            rows=rows, centers=self._centers, serial=next(_SERIALS), error=rounding(self.d), unit=self.unit
        )
        self._step = Step(rows=rows, centers=self._centers, sums=Table(), out=Table(), unit=self.unit)
        self._filter, self._wide = (Panel(centers=self._centers, narrow=narrow) for narrow in (True, False))
        self._latest: np.ndarray | None = None  # the means from the last sweep, if that was of a step
        self._labels: np.ndarray | None = None  # those of that step, padded, if the rows have slack for them

    def _run(self, entry: Entry, size: int, cycles: float, step: int = 0) -> None:
        """Run a loop over `size` rows, at about `cycles` for each stored value."""
        job, each = self._work, self._length * cycles + 40
        job.count = size
        job.step = step = step or min(MOST_ROWS, int(_TASK / each) + 16, size // 16 + 16) & -16
        self._team.run(entry, job, -(-size // step), size * each)

    def _job(self, centers: Centers) -> Work:
        self._centers.hold(centers.values)
        self._work.lengths, self._work.norms = centers.lengths, centers.norms
        return self._work

    def _pack(self, panel: Panel, centers: Centers, width: int, gain: float) -> None:
        """Lay out the centres for the next loop."""
        job, latest, d = self._work, centers.values is self._latest, self.d
        panel.filled, panel.lengths, panel.changed = centers.k, centers.lengths, self._step.changed
        panel.number *= latest
        if panel.width != width:
            panel.width, panel.filled, panel.gain, panel.number = width, width, gain, 0
            panel.lines = room((d + LANES) * width * (4 if panel.narrow else 8), panel.lines)
            panel.strip = max(256, min(2**14 // width, d // 4)) & -LANES
        self._team.run(tables.pack, panel, -(-d // panel.strip), 2 * d * width)
        panel.number, job.panel, job.serial = self.spares.count * latest, panel, next(_SERIALS)
        job.warmth = len(panel.lines) if len(panel.lines) < min(2**22, 16 * len(self.values)) else 0

    def gaps(self, index: np.ndarray, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        if len(index) * self._length < self.d / 4:
            yield from super().gaps(index, centers)
            return
        self._job(centers)
        self._pack(Panel(centers=self._centers), centers, -(-centers.k // 8) * 8, 1)
        for span in spans(len(index), max(256, 2**17 // centers.k)):
            job = self._job(centers)
            job.index, job.out = index[span], np.empty((span.stop - span.start, centers.k))
            self._run(self._loops.gaps, len(job.index), 1 + centers.k / 4)
            yield span, job.out

    def dots(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        job = self._job(centers)
        job.index, job.labels, job.out = index, labels.astype(np.int32, copy=False), np.empty(len(index))
        self._run(self._loops.dots, len(index), 3)
        return job.out

    def gains(self, centers: Centers, gaps: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        job, step = self._job(centers), min(MOST_ROWS, int(2**15 / self._length) + 1)
        self._pack(self._wide, centers, 4 if centers.k <= 4 else 8, 1)
        job.gaps, job.pull, job.marks = gaps, pull, np.empty(self.n, np.uint8)
        job.out = np.empty((-(-self.n // step), 8))
        self._run(self._loops.gains, self.n, 2, step)
        return job.out.sum(axis=0)[: centers.k], job.marks

    def sift(self, centers: Centers, barred: np.ndarray | None, tracked: bool) -> np.ndarray:
        job, k = self._job(centers), centers.k
        job.gain = gain = self._gain
        job.longest = longest = float(centers.norms[centers.norms.argmax()]) * gain * gain
        width = 4 if k <= 4 else 8 if k <= 8 else -(-k // 16) * 16
        job.filtered = filtered = longest < 1e33 and k <= _MOST and 3 * len(self.values) * k > self.d * width
        job.barring, job.bounded = barred is not None, tracked and filtered
        if job.barring:
            job.barred = barred
        if job.bounded and self._labels is not None and centers.values is self._latest:
            job.labels, job.shifts = self._labels.copy(), self._step.facts[SHIFTS]
        else:
            job.labels = np.zeros(self.n + 15, np.int32)
            if job.bounded:
                job.slack, job.shifts = np.zeros(self.n + 15, np.float32), np.zeros(k)
        if tracked:
            self._labels = job.labels if filtered else None
        if filtered:
            if job.losses is None or len(job.losses) != k:
                job.losses, job.terms = np.empty(k, np.float32), np.full(width, np.inf, np.float32)
            if centers.packed != job.serial:
                self._pack(self._filter, centers, width, gain)
                centers.packed = job.serial
            prepare.call(job.address)
        self._run(self._loops.sift, self.n, 1 + width / 16 if filtered else 3 * k)
        return job.labels[: self.n]

    def step(
        self, book: Book, labels: np.ndarray, moved: np.ndarray | None, centers: Centers | None
    ) -> Sweep:
        job, k, limbs = self._step, book.k, book.limbs
        moves, averages = 0 if moved is None else len(moved), centers is not None and self.lasting
        rests = centers is not None and centers.values is self._latest and moved is not None
        sweep = self._aim(k, centers, averages, rests)
        job.pull, job.pivots, job.labels, job.given = book.pull, book.pivots, labels, False
        job.follows = moved is not None and limbs is not None
        job.order = np.empty(2 * moves if job.follows else self.n, np.int64)
        if moved is not None:
            job.before, job.moved = book.labels, moved
        values = tables.enrol.call(job.address, self.n, moves) * self._length
        if limbs is None and values > _BETWEEN_SIGNALS and self.has_room_for_limbs(k):
            limbs = np.empty((k, self.d + LANES, 2))  # to carry the sums from run to run
        job.replace(limbs=limbs)
        job.pitch = 0 if limbs is None else limbs.size // k
        job.runs = 1 if limbs is None else int(values / _BETWEEN_SIGNALS) + 1
        for run in range(job.runs):
            job.run = run
            self._team.run(self._loops.step, job, k, (3 * values + 2 * k * self.d) / job.runs)
        self._latest = sweep.table if averages else None
        return sweep

    def sweep(self, sums: np.ndarray, centers: np.ndarray, weights: np.ndarray | None) -> Sweep:
        job, sweep = (
            self._step,
            self._aim(len(sums), Centers(centers, np.ones(len(sums)), False), True, False),
        )
        job.sums.hold(sums)
        job.facts[WEIGHTS], job.pivots, job.given, job.run, job.runs = weights, np.zeros(2), True, 0, 1
        self._team.run(self._loops.step, job, len(sums), 2 * sums.size)
        job.sums.replace(values=None)
        return sweep

    def _aim(self, k: int, centers: Any, averages: bool, rests: bool) -> Sweep:
        """Say where the next sweep is to leave its results. See `Step` for the flags."""
        job, self._latest = self._step, None
        for last in (job.out, job.centers):
            last.replace(values=None)  # which may free one for this very use
        table, job.held = self.spares.table(k, self.d, centers.values.dtype if averages else WIDE)
        job.out.hold(table)
        centers = centers or Centers(table, np.ones(k), False)
        job.centers.hold(centers.values)
        job.norms, job.lengths = centers.norms, centers.lengths
        job.number, job.earlier, job.facts = self.spares.count, job.facts, np.empty((FACTS, k))
        job.averages, job.rests = averages, rests
        if not rests:
            job.changed, job.edges = np.full(k, job.number), np.zeros(k + 2, np.int64)
            job.ways = aligned(k * WAYS * 4, np.float64)
        return Sweep(table, job.facts)

    def squares(self, table: np.ndarray) -> np.ndarray:
        job = Step(centers=Table().hold(table), facts=np.empty(len(table)))
        self._team.run(tables.square, job, len(table), table.size / 4)
        return job.facts

    def close(self) -> None:
        self._team.close()
        super().close()
        self._forget()
