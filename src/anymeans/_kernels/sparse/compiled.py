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
from .loops import MOST_ROWS, Work, loops_for, prepare
from .rows import LANES, WAYS, Book, Centers, Rows, Sweep, rounding
from .spare import zeros
from .tables import Matrix, Panel, Scratch, Step, Table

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
            values=values,
            columns=self.columns,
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
        self._labels = np.empty(0, np.int32)  # those that the rows' slack holds for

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
        job, latest = self._work, centers.values is self._latest
        if (panel.k, panel.width) != (centers.k, width):
            panel.k, panel.width, panel.gain, panel.number = centers.k, width, gain, 0
            panel.lines = zeros(self.d * width * (4 if panel.narrow else 8), panel.lines)
            panel.strip = max(256, min(2**14 // width, self.d // 4))
            panel.drifts = np.zeros((-(-self.d // panel.strip), width), np.float32)
        panel.lengths, panel.changed, panel.number = (
            centers.lengths,
            self._step.changed,
            panel.number * latest,
        )
        self._team.run(tables.pack, panel, len(panel.drifts), 2 * self.d * width)
        panel.number, job.panel, job.serial = self.spares.count * latest, panel, job.serial + 1
        job.warmth = len(panel.lines) if len(panel.lines) < min(2**22, 16 * len(self.values)) else 0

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
        job, step = self._job(centers), min(MOST_ROWS, int(2**15 / self._length) + 1)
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
        job.barring, job.bounded = barred is not None, lasting and job.filtered
        job.replace(barred=barred)
        if job.filtered:
            if self._filter.k != k:
                self._labels, job.slack = np.zeros(self.n, np.int32), np.zeros(self.n, np.float32)
                job.drifts, job.losses = np.zeros((2, k))
                job.terms = np.full(max(width, 8), np.inf, np.float32)
            self._pack(self._filter, centers, width, gain)
            prepare.call(job.address)
        job.labels = self._labels.copy() if job.bounded else np.empty(self.n, np.int32)
        self._labels = job.labels if job.bounded else self._labels
        self._run(self._loops.sift, self.n, 1 + width / 16 if job.filtered else 3 * k)
        return job.labels

    def census(self, book: Book, labels: np.ndarray) -> np.ndarray:
        job = self._step
        job.pull, job.labels = book.pull, labels
        job.census, job.ways = np.empty((3, book.k)), np.zeros((book.k, WAYS, 4))
        tables.count.call(job.address, book.k, self.n)
        return job.census

    def step(self, book: Book, labels: np.ndarray, moved: np.ndarray, centers: Any, weights: Any) -> Sweep:
        job, k, limbs = self._step, book.k, book.limbs
        sweep = self._aim(k, centers, weights)
        if weights is not None and centers is self._latest and book.labels is not None:
            job.changed[labels[moved]] = job.changed[book.labels[moved]] = job.number
        else:
            job.changed, job.edges = np.full(k, job.number), np.empty(k + 2, np.int64)
        self._latest = None
        index = moved if limbs is not None else (job.changed == job.number)[labels].nonzero()[0]
        size = int(_BETWEEN_SIGNALS / self._length) + 1  # of a run of rows
        if limbs is None and len(index) > size and len(self.values) > k * self.d:
            limbs = np.zeros((k, self.d + LANES, 2))  # to carry the sums from run to run
        job.pull, job.pivots, job.labels = book.pull, book.pivots, labels
        job.replace(before=book.labels, limbs=limbs)
        job.pitch = 0 if limbs is None else limbs[0].size
        job.given, job.clears = False, limbs is None
        job.follows = book.limbs is not None and book.labels is not None
        for span in spans(len(index) or 1, self.n if limbs is None else min(size, 2**18)):
            job.index, job.sweeps = index[span], span.stop >= len(index)
            job.order = np.empty(len(job.index) * (1 + job.follows), np.int64)
            tables.group.call(job.address, len(job.index))
            self._team.run(self._loops.step, job, k, 3 * len(job.order) * self._length + 2 * k * self.d)
        self._latest = None if weights is None else sweep.table
        return sweep

    def sweep(self, sums: np.ndarray, centers: np.ndarray, weights: np.ndarray | None) -> Sweep:
        job, sweep, self._latest = self._step, self._aim(len(sums), centers, weights), None
        job.sums.hold(sums)
        job.changed = np.full(len(sums), job.number)
        job.given, job.clears, job.sweeps, job.edges = True, False, True, np.zeros(len(sums) + 1, np.int64)
        self._team.run(self._loops.step, job, len(sums), 2 * sums.size)
        return sweep

    def _aim(self, k: int, centers: Any, weights: np.ndarray | None) -> Sweep:
        """Say where the next sweep is to leave its results."""
        job = self._step
        for last in (job.out, job.centers):
            last.replace(values=None)  # which may free one for this very use
        table, job.held = self.spares.table(k, self.d, np.float64 if weights is None else centers.dtype)
        job.out.hold(table)
        job.centers.hold(table if centers is None else centers)
        job.number, job.earlier = self.spares.count, job.results
        job.averages, job.results = weights is not None, np.empty((5, k))
        job.replace(weights=weights)
        return Sweep(table, job.results[0], job.results[1], job.results[2], job.results[3])

    def squares(self, table: np.ndarray) -> np.ndarray:
        job = Step(centers=Table().hold(table), results=np.empty(len(table)))
        self._team.run(tables.square, job, len(table), table.size / 4)
        return job.results

    def close(self) -> None:
        super().close()
        self._team.close()
        self._forget()
