"""Sums of distances between tiles of rows by direct float64 differences, for silhouettes. See `Pairs`.

A strip of one cluster's rows lies across the lanes of a vector, and the other tile's rows pass by it one at
a time. Each distance counts for both of its rows.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from ..._core.block import Block
from ..._core.metrics import Metric
from .jit import task
from .processor import LANES
from .strips import GAPS_AT_ONCE, MEETING, STRIP, strip_gaps
from .structs import F64, I64, Struct, aligned
from .team import Nothing, Team
from .vectors import Vec, load, local, primitive, shuffle, splat, sqrt, store

_STRIPS_A_TASK = 8


class Meeting(Struct):
    d: int
    manhattan: bool
    strips: F64  # (strips, d, STRIP)
    filled: F64  # (strips, STRIP): one for a row, zero for padding
    tasks: I64  # the edges of runs of strips, none of which spans two clusters
    lanes: int  # in all the strips
    others: F64  # (n_others, d)
    n_others: int
    edges: I64  # of the others' clusters
    clusters: int
    forward: F64  # (clusters, lanes)
    backward: F64  # (tasks, n_others)


@primitive
def _across(vector: Vec) -> Vec:
    """The sum of the lanes. Adding halves takes far fewer shuffles than `total`'s neighbours."""

    def emit(_: Any, builder: Any, v: Any) -> Any:
        while (half := v.type.count // 2) > 0:
            v = builder.fadd(shuffle(builder, v, range(half)), shuffle(builder, v, range(half, 2 * half)))
        return builder.extract_element(v, ir.IntType(32)(0))

    return vector.dtype, emit


@task
def _meet(job: Meeting, _: Nothing, index: int) -> None:
    d, backward, found = job.d, job.backward + index * job.n_others, local(np.float64, GAPS_AT_ONCE)
    for j in range(job.n_others):
        backward[j] = 0.0
    for s in range(job.tasks[index], job.tasks[index + 1]):
        strip, filled = job.strips + s * d * STRIP, load(job.filled + s * STRIP, STRIP)
        for cluster in range(job.clusters):
            sums, stop = splat(0.0, np.float64, STRIP), job.edges[cluster + 1]
            for j in range(job.edges[cluster], stop, MEETING):
                for i in range(strip_gaps(strip, job.others + j * d, d, stop - j, d, job.manhattan, found)):
                    gaps = load(found + i * STRIP, STRIP)
                    distances = gaps if job.manhattan else sqrt(gaps)
                    sums += distances
                    backward[j + i] += _across(distances * filled)
            store(job.forward + (cluster * job.lanes + s * STRIP), sums)


class Tile(NamedTuple):
    rows: np.ndarray
    edges: np.ndarray
    strips: np.ndarray
    filled: np.ndarray
    lanes: np.ndarray  # each row's place in the strips
    tasks: np.ndarray
    first_tasks: np.ndarray  # of each cluster


class TunedPairs:
    def __init__(self, metric: Metric, d: int, threads: int | None) -> None:
        self.rows, self.width = max(STRIP, min(4096, 2**18 // d)), 3 * d + 4
        self._job = Meeting(d=d, manhattan=not metric.additive)
        self._team = Team(threads, Nothing)

    def close(self) -> None:
        self._team.close()

    def load(self, block: Block, edges: np.ndarray) -> Tile:
        rows, sizes = block.rows(slice(0, block.n)), np.diff(edges)
        bounds = np.concatenate([[0], np.cumsum(-(-sizes // STRIP))])
        lanes = np.arange(block.n) + np.repeat(bounds[:-1] * STRIP - edges[:-1], sizes)
        strips, filled = aligned(bounds[-1] * STRIP * block.d, np.float64), np.zeros(bounds[-1] * STRIP)
        strips.reshape(-1, block.d, STRIP)[lanes // STRIP, :, lanes % STRIP] = rows
        filled[lanes] = 1
        starts = [np.arange(*run, _STRIPS_A_TASK) for run in pairwise(bounds)]
        tasks = np.concatenate([*starts, bounds[-1:]])
        return Tile(
            rows, edges.astype(np.int64), strips, filled, lanes, tasks, np.searchsorted(tasks, bounds[:-1])
        )

    def sums(self, a: Tile, b: Tile) -> tuple[np.ndarray, np.ndarray]:
        job, count = self._job, len(a.tasks) - 1
        job.strips, job.filled, job.tasks, job.lanes = a.strips, a.filled, a.tasks, len(a.filled)
        job.others, job.n_others, job.edges, job.clusters = b.rows, len(b.rows), b.edges, len(b.edges) - 1
        job.forward, job.backward = np.empty((job.clusters, job.lanes)), np.empty((count, job.n_others))
        self._team.run(_meet, job, count, job.lanes * job.n_others * (job.d + 16) / LANES)
        return job.forward.take(a.lanes, axis=1), np.add.reduceat(job.backward, a.first_tasks)
