"""Weighted medians by cluster: each column of each cluster is gathered, then narrowed down by quickselect."""

import math
from contextlib import closing
from functools import partial

import numpy as np
from numba import float64

from ..._core.block import Block
from ..._core.counting import TIE
from . import SLACK
from .jit import call_address, inline, task
from .rows import Rows
from .scratch import Scratch
from .structs import F64, I32, I64, U16, Struct, aligned
from .team import Team
from .vectors import (
    bits,
    compress,
    count_bits,
    least,
    load,
    minimum,
    prefetch_span,
    select,
    splat,
    store,
    total,
)

_COLUMNS = 32  # gathered at a time, if there is room
_AHEAD = 24  # rows
_APART = 64  # unused counts between slabs, so that threads share no cache line


class _Job(Struct):
    strip: Rows  # the first few columns; the others are read at an offset
    d: int
    k: int
    labels: I32
    members: I64  # the rows that have weight, by cluster
    edges: I64
    slab: int  # rows that one task sorts
    places: I64  # for each slab and cluster: how many members each has, and then where the next one goes
    placing: bool
    out: F64  # the old centres, until they are replaced


class _Buffers(Struct):
    columns: F64
    weights: F64
    row: F64
    zero: U16

    def __init__(self, strip: Rows, longest: int) -> None:
        super().__init__(row=aligned(strip.pitch, np.float64), zero=np.zeros(1, np.uint16))
        self.columns = aligned(strip.d * longest, np.float64, zeroed=False)
        self.weights = aligned(2 * longest * strip.weighted, np.float64, zeroed=False)


def cluster_medians(team: Team[Scratch], block: Block, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    n, (k, d), weighted = block.n, centers.shape, block.weights is not None
    job = _Job(d=d, k=k, labels=labels, out=centers.astype(np.float64, order="C"))
    job.strip = Rows(block.X[:, :1], "manhattan", block.weights)
    longest = _sort_members(job, team) + 24

    room = (SLACK // 16 + n * (d // 8 + 1)) // longest  # in columns, for all the threads together
    threads = max(1, min(team.size, room // (1 + 2 * weighted)))
    width = max(1, min(_COLUMNS, d, room // threads - 2 * weighted))
    job.strip = Rows(block.X[:, :width], "manhattan", block.weights)
    with closing(Team(threads, partial(_Buffers, job.strip, longest))) as selectors:
        selectors.run(_strip_medians, job, k * -(-d // width), 4 * n * d + 500 * k * d)
    return job.out


def _sort_members(job: _Job, team: Team[Scratch]) -> int:
    """A counting sort by cluster. Returns the size of the largest."""
    n, k = job.strip.n, job.k
    slabs = max(1, min(64, n // (256 * k)))
    job.slab, job.places = -(-n // slabs), np.zeros((slabs, k + _APART), np.int64)
    job.members = np.empty(n + _AHEAD, np.int64)
    team.run(_place_members, job, slabs, n / 2)
    counts = job.places[:, :k].T
    ends = counts.cumsum().reshape(k, slabs)
    counts[:] = ends - counts
    job.edges, job.placing = np.append(0, ends[:, -1]), True
    team.run(_place_members, job, slabs, n)
    return int(np.diff(job.edges).max())


@task
def _place_members(job: _Job, _: Scratch, slab: int) -> None:
    rows, places = job.strip, job.places + slab * (job.k + _APART)
    for row in range(slab * job.slab, min((slab + 1) * job.slab, rows.n)):
        if not rows.weighted or rows.weights[row] > 0:
            if job.placing:
                job.members[places[job.labels[row]]] = row
            places[job.labels[row]] += 1


@task
def _strip_medians(job: _Job, buffers: _Buffers, index: int) -> None:
    rows = job.strip
    j, strip = divmod(index, (job.d + rows.d - 1) // rows.d)
    members, count = job.members + job.edges[j], job.edges[j + 1] - job.edges[j]
    # The last strip is moved back to fit, and so repeats some columns.
    first, stride, weight = min(strip * rows.d, job.d - rows.d), (count + 15) & ~15 | 8, float(count)
    data = rows.array + first * rows.column_stride
    for i in range(count):
        prefetch_span(data + members[i + _AHEAD] * rows.row_stride, rows.row_bytes)
        call_address(
            rows.reader, (rows, data + members[i] * rows.row_stride, buffers.zero, 1, buffers.row, 0.0)
        )
        for f in range(rows.d):
            buffers.columns[f * stride + i] = buffers.row[f]
    if rows.weighted:
        weight = 0.0
        for i in range(count):
            buffers.weights[stride + i] = rows.weights[members[i]]
            weight += rows.weights[members[i]]
    for f in range(strip * rows.d - first, rows.d if count else 0):
        for i in range(count if rows.weighted else 0):
            buffers.weights[i] = buffers.weights[stride + i]
        out, values = job.out + (j * job.d + first + f), buffers.columns + f * stride
        out[0] = _median(values, buffers.weights, rows.weighted, count, weight, out[0])


@inline
def _median(values: F64, weights: F64, weighted: bool, count: int, weight: float, pivot: float) -> float:
    """The midpoint of the values that halve the weight. Both arrays are used up.

    The first pivot need not be among the values. The last median is a good one, and often still right.
    """
    passed, ceiling = 0.0, math.inf  # the weight below all that are left, and the next value above them
    state = 0
    while True:
        store(values + count, splat(math.inf, float64, 8))
        below = up_to = splat(0, float64, 8)
        following, present = splat(ceiling, float64, 8), 0
        for i in range(0, count, 8):
            value, share = load(values + i, 8), load(weights + i, 8) if weighted else splat(1, float64, 8)
            below += select(value < pivot, share, 0)
            up_to += select(value <= pivot, share, 0)
            following = minimum(following, select(value > pivot, value, math.inf))
            present |= bits(value == pivot)
        lower, reached, higher = (
            total(below) > 0 and passed + total(below) >= weight * (0.5 - TIE),
            passed + total(up_to),
            least(following),
        )
        if lower:
            ceiling = pivot if present else higher
        elif reached > weight * (0.5 + TIE) or higher == math.inf:
            return pivot
        elif reached >= weight * (0.5 - TIE) or higher == ceiling:
            return (pivot + higher) / 2
        else:
            passed = reached

        low, high, kept = -math.inf if lower else pivot, pivot if lower else math.inf, 0
        for i in range(0, count, 8):
            value = load(values + i, 8)
            stays = (value > low) & (value < high)
            store(values + kept, compress(value, stays))
            if weighted:
                store(weights + kept, compress(load(weights + i, 8), stays))
            kept += count_bits(bits(stays))
        count = kept
        state = (state * 1103515245 + 12345) & 0xFFFFFFFF  # no order of the rows keeps giving bad pivots
        a, b, c = values[count >> 1], values[state * min(count, 2**30) >> 32], values[count - 1]
        pivot = max(min(a, b), min(max(a, b), c))
