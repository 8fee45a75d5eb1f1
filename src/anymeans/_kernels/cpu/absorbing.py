"""Running means from one batch's labels. Only the centres that won a row are read, and no table is kept."""

import numpy as np
from numba import float32, float64

from .jit import Entry, routine, task
from .rows import Rows, gap, normalise, read_batch, two_sum
from .scratch import Scratch
from .search import Search
from .structs import F64, I64, U8, U16, Struct
from .team import Team
from .vectors import bits, convert, load, load_first, splat, store, store_first, view

_APART, _UNSURE = range(2)  # some row is off its centre; some mean is not the portable kernel's
_TASK_CYCLES = 200_000
_LEAST_COST = 1e-290  # that is sure not to vanish in the portable kernel's sums


class Absorption(Struct):
    """For blocks of up to 2**16 rows."""

    rows: Rows
    search: Search  # its labels and centres
    k: int
    parts: int  # tasks, each with a range of clusters
    watchful: bool  # as in `Book`
    narrow: bool  # the centres are float32
    order: U16  # the rows, by cluster
    edges: I64  # where each cluster starts in `order`
    flags: U8
    centers: U8  # moved in place
    counts: F64  # likewise

    def find(
        self, team: Team[Scratch], search: Search, centers: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """See `Source.absorbed`."""
        rows, k = self.rows, len(centers)
        cycles = (rows.n + min(k, rows.n)) * (2 * rows.d + 20)
        self.search, self.k, self.parts = search, k, min(k, 1 + cycles // _TASK_CYCLES)
        self.order, self.edges = np.empty(rows.n, np.uint16), np.zeros(k + 2, np.int64)
        self.centers, self.counts = centers.copy(), np.array(counts, np.float64)
        self.narrow, self.flags = centers.itemsize == 4, np.zeros(2, np.uint8)
        _sort.call(self.address)
        team.run(_absorb, self, self.parts, cycles)
        return (self.centers, self.counts) if self.flags.tobytes() == b"\1\0" else None


@Entry
def _sort(job: Absorption) -> None:
    labels, edges = job.search.labels, job.edges
    for row in range(job.rows.n):
        edges[labels[row] + 2] += 1
    for j in range(job.k):
        edges[j + 2] += edges[j + 1]
    for row in range(job.rows.n):
        job.order[edges[labels[row] + 1]] = row
        edges[labels[row] + 1] += 1


@task
def _absorb(job: Absorption, scratch: Scratch, part: int) -> None:
    rows, labels, width = job.rows, job.search.labels, (job.rows.d + 8) & -8
    stop = job.edges[(part + 1) * job.k // job.parts]
    for first in range(job.edges[part * job.k // job.parts], stop, rows.batch):
        batch = read_batch(rows, 0, job.order, first, stop, scratch.values, scratch.blank)
        _weigh(job, scratch, first, batch)
        at = first
        while at < first + batch:
            j = labels[job.order[at]]
            end = min(job.edges[j + 1], first + batch)
            values = scratch.values + (at - first) * rows.pitch
            _add(job, scratch.pair, width, values, end - at, at == job.edges[j])
            if end == job.edges[j + 1]:
                _move(job, scratch.pair, width, j)
            at = end


@routine
def _weigh(job: Absorption, scratch: Scratch, first: int, batch: int) -> None:
    """Multiply the rows that were read by their pull, and append it."""
    rows, search = job.rows, job.search
    for i in range(batch):
        values, row = scratch.values + i * rows.pitch, job.order[first + i]
        pull = 0.0 if rows.unit and scratch.blank[i] else rows.weights[row] if rows.weighted else 1.0
        if not job.flags[_APART]:
            center = search.panels.exact + search.labels[row] * rows.pitch
            if pull * gap(rows, values, center) > _LEAST_COST:
                job.flags[_APART] = 1
        for f in range(0, rows.d if pull != 1 else 0, 8):
            store(values + f, load(values + f, 8) * pull)
        values[rows.d] = pull


@routine
def _add(job: Absorption, pair: F64, width: int, values: F64, count: int, fresh: bool) -> None:
    """Add `count` rows to a pair of sums like the book's."""
    zeros = splat(0, float64, 8)
    slipped = zeros != zeros
    for f in range(0, width, 8):
        high, low = (zeros, zeros) if fresh else (load(pair + f, 8), load(pair + (width + f), 8))
        for i in range(count):
            high, error = two_sum(high, load(values + (i * job.rows.pitch + f), 8))
            rest = low + error
            slipped, low = slipped | (rest - low != error) | (rest - error != low), rest
        store(pair + f, high)
        store(pair + (width + f), low)
    if job.watchful and bits(slipped):
        job.flags[_UNSURE] = 1


@routine
def _move(job: Absorption, pair: F64, width: int, j: int) -> None:
    """Move centre `j` by the sums in `pair`, which is overwritten."""
    rows, d, before = job.rows, job.rows.d, job.counts[j]
    narrow, wide = view(job.centers, float32) + j * d, view(job.centers, float64) + j * d
    job.counts[j] = after = before + (pair[d] + pair[width + d])
    if after == before:
        return
    for f in range(0, d, 8):
        old = (
            convert(load_first(narrow + f, 8, d - f), float64)
            if job.narrow
            else load_first(wide + f, 8, d - f)
        )
        sums = old * before + (load(pair + f, 8) + load(pair + (width + f), 8))
        store(pair + f, sums if rows.unit else sums / after)
    if rows.unit and not normalise(job.search.panels.centers, pair):
        job.flags[_UNSURE] = 1
    for f in range(0, d, 8):
        if job.narrow:
            store_first(narrow + f, convert(load(pair + f, 8), float32), d - f)
        else:
            store_first(wide + f, load(pair + f, 8), d - f)
