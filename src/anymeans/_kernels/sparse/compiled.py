"""The loops of `Rows`, compiled and threaded, with a float32 filter in front of the nearest centre."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..._core.arrays import spans
from ..cpu.jit import Entry
from ..cpu.structs import aligned
from ..cpu.team import Team
from . import tables
from .loops import MOST_ROWS, Work, loops_for
from .rows import LANES, WAYS, Book, Centers, Rows, Sweep, rounding
from .tables import STRIP, Matrix, Panel, Scratch, Step, Table

_MOST = 2**16  # centres that the filter has room for
_TASK = 2**19  # cycles
_BETWEEN_SIGNALS = 2**25  # stored values


def _scratch(d: int) -> Scratch:
    return Scratch(
        stamps=np.zeros(d, np.int64),
        found=np.array([math.inf, 0]),
        scores=aligned(_MOST, np.float32, zeroed=False),
        warmed=aligned(2, np.int64),
        limbs=aligned(2 * (d + LANES), np.float64),
    )


class CompiledRows(Rows):
    def _survey(self) -> tuple[float, bool]:
        values = self.values.view(np.uint8) if self.values.dtype == bool else self.values
        self._loops = loops_for(*(np.dtype(a.dtype.str).type for a in (values, self.columns)))
        self._matrix = Matrix(
            values=values.view(np.uint8),
            columns=self.columns.view(np.uint8),
            starts=self.starts.astype(np.int64, copy=False),
            scales=self.scales,
            norms=self.norms,
            d=self.d,
            ahead=min(16, 2 + 256 * self.n // (len(values) + 1)),
        )
        self._length = len(values) / self.n + 1
        self._forget()
        self._team = team = Team(self.threads, partial(_scratch, self.d))
        self._run(self._loops.survey, self.n, 3)
        least, repeats = zip(*(scratch.found for scratch in team.scratches), strict=True)
        return float(min(least)), any(repeats)

    def _forget(self) -> None:
        rows, self._centers = self._matrix, Table()
        self._work = Work(rows=rows, centers=self._centers, error=rounding(self.d))
        self._step = Step(rows=rows, centers=self._centers, sums=Table(), out=Table(), unit=self.unit)
        self._filter, self._wide = (Panel(centers=self._centers, narrow=narrow) for narrow in (True, False))
        self._latest: np.ndarray | None = None  # the means from the last sweep, if that was of a step
        self._labels: np.ndarray | None = None  # those that the rows' slack holds for

    def _run(self, entry: Entry, count: int, cycles: float, step: int = 0) -> None:
        """Run a loop over `count` rows, at about `cycles` for each stored value."""
        job, each = self._work, self._length * cycles + 40
        job.count, job.step = count, step or min(MOST_ROWS, int(_TASK / each) + 1, count // 16 + 1)
        self._team.run(entry, job, -(-count // job.step), count * each)

    def _job(self, centers: Centers) -> Work:
        self._centers.hold(centers.values)
        self._work.lengths, self._work.norms = centers.lengths, centers.norms
        return self._work

    def _pack(self, panel: Panel, centers: Centers, width: int, gain: float) -> None:
        """Lay out the centres for the next loop."""
        job, strips, latest = self._work, -(-self.d // STRIP), centers.values is self._latest
        if (panel.k, panel.width) != (centers.k, width):
            panel.k, panel.width, panel.number, panel.lines = centers.k, width, 0, None
            panel.lines = aligned(self.d * width * (4 if panel.narrow else 8), np.uint8)
        stale = self._step.changed > panel.number if latest else np.ones(centers.k, bool)
        panel.stale, panel.number = stale.view(np.uint8), self.spares.count * latest
        panel.factors, panel.drifts = -2 * gain / centers.lengths, np.zeros((strips, width), np.float32)
        job.panel, job.serial = panel, job.serial + 1
        job.warmth = len(panel.lines) if len(panel.lines) < min(2**22, 16 * len(self.values)) else 0
        self._team.run(tables.pack, panel, strips, 2 * self.d * width)

    def gaps(self, index: np.ndarray, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        if len(index) * self._length < self.d / 4:
            yield from super().gaps(index, centers)
            return
        self._job(centers)
        self._pack(self._wide, centers, -(-centers.k // 8) * 8, 1)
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
        job, step = self._job(centers), min(MOST_ROWS, int(2**14 / self._length) + 1)
        self._pack(self._wide, centers, 4 if centers.k <= 4 else 8, 1)
        job.gaps, job.pull, job.marks = gaps, pull, np.empty(self.n, np.uint8)
        job.out = np.empty((-(-self.n // step), 8))
        self._run(self._loops.gains, self.n, 2, step)
        return job.out.sum(axis=0)[: centers.k], job.marks

    def sift(self, centers: Centers, barred: np.ndarray | None, lasting: bool) -> np.ndarray:
        job, k = self._job(centers), centers.k
        job.gain = gain = 2.0 ** min(400, 20 - math.frexp(math.sqrt(self.longest))[1])
        job.longest = float(centers.norms.max()) * gain * gain
        width = 4 if k <= 4 else 8 if k <= 8 else -(-k // 16) * 16
        job.filtered = job.longest < 1e33 and k <= _MOST and 3 * len(self.values) * k > self.d * width
        job.barred, job.barring, job.bounded = barred, barred is not None, lasting and job.filtered
        if job.filtered:
            if self._filter.k != k:
                self._labels, self._drifts = None, np.zeros(k)
                job.terms = np.full(max(width, 8), np.inf, np.float32)
            job.terms[:k] = centers.norms * gain * gain
            self._pack(self._filter, centers, width, gain)
            # The lines hold twice the centres, rounded.
            moved = np.sqrt(self._filter.drifts.sum(axis=0, dtype=float)[:k])
            self._drifts += moved * 0.5001 + (np.sqrt(job.terms[:k]) * 2.0**-22 + 1e-15)
        if job.bounded:
            self._bound(job)
        else:
            job.labels = np.empty(self.n, np.int32)
        self._run(self._loops.sift, self.n, 1 + width / 16 if job.filtered else 3 * k)
        return job.labels

    def _bound(self, job: Work) -> None:
        """Let rows keep their labels while the centres have moved less than their lead (Hamerly 2010)."""
        drifts, self._drifts = self._drifts, np.zeros(len(self._drifts))
        *_, second, first = sorted([0, *drifts.tolist()])
        job.losses = drifts + first
        job.losses[drifts.argmax()] = first + second
        if self._labels is None:
            self._labels, job.slack = np.zeros(self.n, np.int32), np.zeros(self.n, np.float32)
        job.labels = self._labels = self._labels.copy()

    def census(self, book: Book, labels: np.ndarray) -> np.ndarray:
        job = self._step
        job.pull, job.labels = book.pull, labels
        job.census, job.ways = np.empty((3, book.k)), np.zeros((book.k, WAYS, 4))
        tables.count.call(job.address, book.k, self.n)
        return job.census

    def step(
        self, book: Book, labels: np.ndarray, moved: np.ndarray, centers: np.ndarray, weights: Any
    ) -> Sweep:
        job, k, limbs = self._step, book.k, book.limbs
        changed, before = job.changed, job.results
        sweep = self._aim(centers, weights)
        if centers is self._latest and book.labels is not None:
            # A cluster that no row entered or left has its mean already.
            job.changed = changed
            changed[labels[moved]] = changed[book.labels[moved]] = job.number
            job.results[:] = before
            np.copyto(sweep.cross, before[4], where=sweep.shifts > 0)
            sweep.shifts.fill(0)
        self._latest = None
        index = moved if limbs is not None else (job.changed == job.number)[labels].nonzero()[0]
        size = int(_BETWEEN_SIGNALS / self._length) + 1  # of a run of rows
        if limbs is None and len(index) > size and len(self.values) > k * self.d:
            limbs = np.zeros((k, self.d + LANES, 2))  # to carry the sums from run to run
        job.pull, job.pivots, job.labels, job.before = book.pull, book.pivots, labels, book.labels
        job.limbs, job.pitch = limbs, 0 if limbs is None else limbs[0].size
        job.given, job.clears = False, limbs is None
        job.follows = book.limbs is not None and book.labels is not None
        for span in spans(len(index) or 1, self.n if limbs is None else min(size, 2**18)):
            job.index, job.sweeps, job.edges = index[span], span.stop >= len(index), np.zeros(k + 2, np.int64)
            job.order = np.empty(len(job.index) * (1 + job.follows), np.int64)
            tables.group.call(job.address, len(job.index))
            self._team.run(self._loops.step, job, k, 3 * len(job.order) * self._length + 2 * centers.size)
        self._latest = None if weights is None else sweep.table
        return sweep

    def sweep(self, sums: np.ndarray, centers: np.ndarray, weights: np.ndarray | None) -> Sweep:
        job, sweep, self._latest = self._step, self._aim(centers, weights), None
        job.sums.hold(sums)
        job.given, job.clears, job.sweeps, job.edges = True, False, True, np.zeros(len(sums) + 1, np.int64)
        self._team.run(self._loops.step, job, len(sums), 2 * sums.size)
        return sweep

    def _aim(self, centers: np.ndarray, weights: np.ndarray | None) -> Sweep:
        """Say where the next sweep is to leave its results."""
        job, k = self._step, len(centers)
        job.centers.hold(centers)
        job.out.values = None  # which may free it for this very use
        table, job.held = self.spares.table(k, self.d, np.float64 if weights is None else centers.dtype)
        job.out.hold(table)
        job.number, job.changed = self.spares.count, np.full(k, self.spares.count)
        job.averages, job.weights, job.results = weights is not None, weights, np.empty((5, k))
        return Sweep(table, *job.results[:4])

    def squares(self, table: np.ndarray) -> np.ndarray:
        job = Step(centers=Table().hold(table), results=np.empty(len(table)))
        self._team.run(tables.square, job, len(table), table.size / 4)
        return job.results

    def close(self) -> None:
        super().close()
        self._team.close()
        self._forget()
