"""The loops of `Rows`, compiled and threaded, with a float32 filter in front of the nearest centre."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import spans
from ..cpu.jit import Entry
from ..cpu.structs import aligned
from ..cpu.team import Team
from . import loops
from .gaps import rounding
from .loops import MOST_ROWS, STRIP, Matrix, Scratch, Tables, Work, loops_for
from .rows import Centers, Rows, Sweep

_MOST = 2**16  # centres that the filter has room for
_TASK = 2**19  # cycles
_BETWEEN_SIGNALS = 2**24  # stored values


class _Last(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    slack: np.ndarray


def _scratch(d: int) -> Scratch:
    found = aligned(2, np.float64)
    found[0] = math.inf
    return Scratch(stamps=np.zeros(d, np.int64), found=found, scores=aligned(_MOST, np.float32, zeroed=False))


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
            n=self.n,
            d=self.d,
            unit=self.unit,
        )
        self._length = len(values) / self.n + 1
        self._panel = np.empty(0, np.float32)
        self._last: _Last | None = None
        self._team = team = Team(self.threads, partial(_scratch, self.d))
        self._run(self._loops.survey, Work(rows=self._matrix, k=0), self.n, 3)
        least, repeats = zip(*(scratch.found for scratch in team.scratches), strict=True)
        self._gain = 2.0 ** min(400, 20 - math.frexp(math.sqrt(self.norms.max()))[1])
        return float(min(least)), any(repeats)

    def _run(self, entry: Entry, job: Work, count: int, cycles: float) -> None:
        """Run a loop over `count` rows, at about `cycles` for each stored value."""
        each = self._length * cycles + 40
        job.count, job.step = count, min(MOST_ROWS, int(_TASK / each) + 1, count // 16 + 1)
        self._team.run(entry, job, -(-count // job.step), self._shared(count * each, job.k))

    def _shared(self, cycles: float, k: int) -> float:
        """The work to tell the team of. Short work on tables that fit one core's cache is best left there."""
        return cycles if cycles > 2e6 or k * self.d > 2**19 else 0

    def _job(self, centers: Centers, **more: Any) -> Work:
        return Work(rows=self._matrix, k=centers.k, centers=centers.values, norms=centers.norms, **more)

    def _pack(self, job: Work, width: int) -> None:
        job.width, job.lanes = width, np.minimum(np.arange(width), job.k - 1)
        self._team.run(loops.pack, job, -(-self.d // STRIP), self._shared(2 * self.d * width, job.k))

    def products(self, index: np.ndarray, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        if len(index) * self._length < self.d / 4:
            yield from super().products(index, centers)
            return
        width = -(-centers.k // 8) * 8
        job = self._job(centers, wide_panel=aligned(self.d * width, np.float64, zeroed=False))
        self._pack(job, width)
        for span in spans(len(index), max(256, 2**17 // centers.k)):
            # A row for each centre: NumPy is slow along a short axis.
            job.index, job.out = index[span], np.empty((centers.k, span.stop - span.start))
            self._run(self._loops.products, job, len(job.index), width / 3)
            yield span, job.out.T

    def dots(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        job = self._job(centers, index=index, labels=labels.astype(np.int32), out=np.empty(len(index)))
        self._run(self._loops.dots, job, len(index), 3)
        return job.out

    def scatter(
        self,
        sums: list[np.ndarray],
        index: np.ndarray,
        labels: np.ndarray,
        factors: np.ndarray,
        pivots: np.ndarray,
    ) -> None:
        k, cycles = len(sums[0]), self._length * 4
        job = Work(rows=self._matrix, k=k, out=sums[0], finer=sums[-1], limbs=len(pivots), pivots=pivots)
        for span in spans(len(index), int(_BETWEEN_SIGNALS / self._length) + 1):
            job.index, job.labels, job.factors = index[span], labels[span], factors[span]
            job.count = count = span.stop - span.start
            # Each cluster has one thread, which takes its rows in order.
            work = self._shared(count * cycles, k)
            hands = self._team.hands(work)
            job.owners = np.zeros(k, np.int64)
            if hands > 1:
                sizes = np.bincount(job.labels[:: count // 2048 + 1], minlength=k)
                job.owners = (np.cumsum(sizes) - sizes // 2) * hands // (sizes.sum() + 1)
            self._team.run(self._loops.scatter, job, hands, work)

    def _sweep(self, sweep: Sweep) -> None:
        values, plus, over, narrow, facing, gaps, out, lanes = sweep
        facing = values if facing is None else facing
        job = Tables(k=len(values), d=self.d, values=values, facing=facing, gaps=gaps, lanes=lanes)
        if plus is not None:
            job.adds, job.plus, job.out = True, plus, out
        if over is not None:
            job.divides, job.over, job.narrow, job.out = True, over, narrow, out
        self._team.run(loops.sweep, job, len(values), self._shared(values.size, len(values)))

    def sift(self, centers: Centers, barred: np.ndarray | None, lasting: bool) -> np.ndarray:
        k, gain = centers.k, self._gain
        job = self._job(centers, barred=barred, barring=barred is not None, error=rounding(self.d))
        longest = float(centers.norms.max()) * gain * gain
        width = 8 if k <= 8 else -(-k // 16) * 16
        filtered = longest < 1e33 and 4 * len(self.values) > self.d and k <= _MOST
        if filtered:
            if len(self._panel) < self.d * width:
                self._panel = aligned(self.d * width, np.float32, zeroed=False)
            terms = np.full(width, np.inf, np.float32)
            terms[:k] = centers.norms * gain * gain
            job.panel, job.terms, job.gain, job.longest = self._panel, terms, gain, longest
            self._pack(job, width)
        if lasting and filtered:
            self._bound(job, centers)
        else:
            job.labels = np.empty(self.n, np.int32)
        self._run(self._loops.sift, job, self.n, 1.5 + width / 16 if filtered else 3 * k)
        return job.labels

    def _bound(self, job: Work, centers: Centers) -> None:
        """Let rows keep their labels while the centres have moved less than their lead (Hamerly 2010)."""
        last, job.bounded = self._last, True
        if last and centers.facing and centers.facing() is last.centers:
            drifts = np.sqrt(centers.cross + 1e-300) * (self._gain * (1 + 2.0**-20))
            *_, second, first = sorted([0, *drifts.tolist()])
            job.losses = drifts + first
            job.losses[drifts.argmax()] = first + second
            job.labels, job.slack = last.labels.copy(), last.slack
        else:
            job.labels, job.slack = np.zeros(self.n, np.int32), np.zeros(self.n, np.float32)
            job.losses = np.zeros(centers.k)
        self._last = _Last(centers.values, job.labels, job.slack)

    def close(self) -> None:
        super().close()
        self._team.close()
        self._panel, self._last = np.empty(0, np.float32), None
