"""The usual update in one parallel pass. With many wide centres, NumPy would hold up the threads."""

import numpy as np
from numba import float32, float64

from ..._core.contract import Tally
from .jit import task
from .rows import Rows, normalise, read_rows, squared_gap
from .scratch import Scratch
from .structs import F64, U8, Struct
from .team import Team
from .vectors import convert, load, load_first, store, store_first, view

_CLUSTERS_A_TASK = 16


class Means(Struct):
    old: Rows  # the centres as they are stored, not normalised
    unit: bool
    narrow: bool  # the centres are float32
    sums: F64
    weights: F64
    costs: F64
    out: U8
    shifts: F64

    def find(self, team: Team[Scratch], centers: np.ndarray, tally: Tally) -> tuple[np.ndarray, float] | None:
        """See `Source.means`. None if a cluster is empty or its pulls cancel."""
        k, d = centers.shape
        self.old.point_at(centers)
        self.sums, self.weights, self.costs = map(np.ascontiguousarray, tally[:3])
        moved, self.shifts = np.empty((k, d), centers.dtype), np.empty(k)
        self.out, self.narrow = moved, centers.itemsize == 4
        team.run(_find, self, -(-k // _CLUSTERS_A_TASK), k * (3 * d + 50))
        shift = float(np.add.reduce(self.shifts))
        return (moved, shift) if shift >= 0 else None


@task
def _find(job: Means, scratch: Scratch, index: int) -> None:
    old, mean, d = job.old, scratch.values, job.old.d
    for j in range(index * _CLUSTERS_A_TASK, min((index + 1) * _CLUSTERS_A_TASK, old.n)):
        read_rows(old, j, scratch.counting, 1, scratch.rows, scratch.blank)
        for f in range(0, d, 8):
            sums = load_first(job.sums + (j * d + f), 8, d - f)
            store(mean + f, sums if job.unit or not job.weights[j] else sums / job.weights[j])
        if job.weights[j] <= 0 or (job.unit and normalise(old, mean) == 0):
            job.shifts[j] = np.nan
            continue
        for f in range(0, d, 8):
            values = load((mean if job.costs[j] else scratch.rows) + f, 8)
            if job.narrow:
                store_first(view(job.out, float32) + (j * d + f), convert(values, float32), d - f)
                values = convert(convert(values, float32), float64)
            else:
                store_first(view(job.out, float64) + (j * d + f), values, d - f)
            store(mean + f, values)
        job.shifts[j] = squared_gap(old, mean, scratch.rows)
