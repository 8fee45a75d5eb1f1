"""Mini-batch k-means (Sculley 2010): the one loop, with each assignment made on fresh rows.

As the centres settle, batches are assigned several at a time, and in the end all rows are (Newling and
Fleuret 2016 grow their batches too). The centres barely move between such batches, and a step's fixed costs
are paid once.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from .arrays import Array, to_host, with_rows
from .contract import Kernel, Source, Tally
from .fit import Plan, fit
from .lloyd import Record, Step, Watcher, descend
from .picking import costly_rows, random_rows
from .stopping import Stopping
from .update import update

_GROWTH = 4  # one more batch at a time for every four so far
_WHOLE = 16  # once a draw is this share of X, assigning all of X, with its bounds, costs no more
_FADING, _UNFADED = 3, 32  # a row's say falls with this power of its age, until a centre has only so many
_ENOUGH = 4096  # rows for each centre, after which a cost that stops falling is believed
_FALL = 1e-3  # the least that counts as an improvement


class Memory(NamedTuple):
    """What centres carry from one batch to the next."""

    counts: np.ndarray  # the weight that each has drawn
    unchecked: int = 0  # rows seen since starved centres were last looked for


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps: int  # the most batches
    tol: float
    patience: int | None  # batches
    starved: float  # a centre with less than this share of the greatest count is moved


class Outcome(NamedTuple):
    centers: Array
    memory: Memory
    cost: float  # of all rows, estimated from the last batches
    steps: int
    history: tuple[Record, ...]
    reason: str | None  # why it converged, if it did


def start(source: Source, plan: Plan, size: int) -> Array:
    """Starting centres from `size` random rows, where they are also refined if the plan says so."""
    rows = np.sort(random_rows(source, size, plan.rng, weighted=False)) if size < source.n else np.arange(0)
    with source.subset(rows) if len(rows) >= plan.k else nullcontext(source) as sample:
        if plan.restarts == 1 and not plan.refine:
            return source.metric.project(plan.seeding(sample, plan.k, plan.rng), source.dtype)
        return fit(
            sample, replace(plan, stopping=Stopping(tol=1e-2, max_iter=100 * bool(plan.refine)))
        ).centers


def learn_from(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Array, Memory]:
    """One step, on a batch that the caller chose. Each centre is the running mean of the rows it has won."""
    running, memory = _absorb(batch, centers, memory, starved, rng)
    return update(batch, centers, running)[0], memory


def learn(
    source: Source, centers: Array, schedule: Schedule, rng: np.random.Generator, watch: Watcher | None
) -> Outcome:
    """Learn from random batches of `source` until the cost stops falling."""
    stream, stopped = _Stream(source, centers, schedule, rng), False
    history: list[Record] = []

    def note(step: Step) -> bool:
        nonlocal stopped
        if step.shift == 0:  # the loop then assigns nothing, and ends
            stream.draw(stream.centers)
        stream.judge(step.shift)
        history.append(Record(stream.applied, step.phase, step.cost, step.shift, step.changed))
        stopped = watch is not None and watch(replace(step, iteration=stream.applied))
        return stopped or stream.is_over

    # A batch that moves nothing ends a descent, but proves nothing about the other rows.
    while not (stopped or stream.is_over):
        centers = descend(
            cast(Source, stream), centers, Stopping(tol=0, max_iter=schedule.steps), note
        ).centers
    if stopped:
        return Outcome(centers, stream.memory, stream.cost, stream.applied, tuple(history), None)
    centers = update(source, centers, stream.running)[0]
    return Outcome(centers, stream.ahead, stream.cost, stream.drawn, tuple(history), stream.reason)


def _absorb(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Tally, Memory]:
    """The running tally once `batch` is added to it, and the memory to match."""
    home, tally, k = batch.home, batch.assign(centers), len(memory.counts)
    counts, unchecked = memory.counts + to_host(tally.weights), memory.unchecked + batch.n
    cost = float(to_host(tally.costs).sum())
    unreached = counts == 0  # these stay where they are
    weights = counts + unreached
    sums = centers * home.put(memory.counts + unreached)[:, None]
    sums += tally.sums
    if unchecked >= 10 * k:
        unchecked, weak = 0, counts < min(starved, 1) * counts.max()
        if wanted := min(int(weak.sum()), batch.n // 2):
            rows = costly_rows(batch, wanted, cost, rng)
            moved = np.argsort(counts, kind="stable")[: len(rows)]
            # Counted as no weaker than the rest, they are given time to settle.
            counts[moved] = weights[moved] = counts[~weak].min()
            if len(rows):
                sums = with_rows(sums, moved, batch.rows(rows) * home.put(weights[moved])[:, None])
    # The update holds still a cluster that costs nothing, but one batch says too little about a cluster.
    costs = home.full(k, cost / k)
    return Tally(sums, home.put(weights), costs, tally.counts, batch.n), Memory(counts, unchecked)


class _Stream:
    """Stands in for a source. It assigns fresh rows to new centres, and answers with the running tally."""

    def __init__(self, source: Source, centers: Array, schedule: Schedule, rng: np.random.Generator) -> None:
        self._source, self._schedule, self._rng = source, schedule, rng
        self.n, k = schedule.batch_size, centers.shape[0]
        # Before its first centre, a seeder draws rows by their pull.
        seeder = None if all(source.map(_pulls_evenly)) else source.seeder()
        self._seeder = seeder if seeder is not None and seeder.mass() > 0 else None
        self._weight = source.n if self._seeder is None else self._seeder.mass()
        self._most = max(1, min(2**16, max(2**13, 2**24 // source.d)) // self.n)  # batches at a time
        self._most = min(self._most, source.n // (_WHOLE * self.n) + 1)
        self._enough = min(source.n, _ENOUGH * k) / self.n
        self.applied = self.drawn = 0  # batches behind the centres, and with those in `running`
        self.ahead = Memory(np.zeros(k))
        self.reason: str | None = None
        self._lowest, self._lowest_at, self._whole = math.inf, 0, False
        self.draw(centers)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    @property
    def is_over(self) -> bool:
        return self.reason is not None or self.drawn >= self._schedule.steps

    def assign(self, centers: Array) -> Tally:
        if centers is not self.centers:
            self.draw(centers)
        return self.running

    def draw(self, centers: Array) -> None:
        source, left = self._source, self._schedule.steps - self.drawn
        self._stride = self.drawn - self.applied
        self.centers, self.memory, self.applied = centers, self.ahead, self.drawn
        batches, epoch = min(1 + self.drawn // _GROWTH, self._most, left), source.n // self.n
        if not self._whole and batches * self.n * _WHOLE >= source.n and left >= epoch:
            self._whole, self._lowest = True, math.inf  # an estimate is no bar for a true cost
        self.drawn += min(epoch, left) if self._whole else batches
        if self._whole:
            self.running = source.assign(centers)
            self.ahead = Memory(np.array(to_host(self.running.weights)))
        else:
            self._sample(batches * self.n)
        self.cost = float(to_host(self.running.costs).sum())

    def _sample(self, count: int) -> None:
        """Rows are drawn by weight, and then count once each."""
        source, seeder, fractions = self._source, self._seeder, np.sort(self._rng.random(count))
        rows = (fractions * source.n).astype(np.int64) if seeder is None else seeder.draw(fractions)
        counts, unchecked = self.memory
        counts = np.maximum(counts * (self.applied / self.drawn) ** _FADING, np.minimum(counts, _UNFADED))
        # A centre that is moved late has no time to settle.
        starved = self._schedule.starved if 2 * self.drawn < min(self._enough, self._schedule.steps) else 0
        with source.subset(rows, np.ones(count)) as batch:
            running, self.ahead = _absorb(batch, self.centers, Memory(counts, unchecked), starved, self._rng)
        self.running = running._replace(costs=running.costs * (self._weight / count))

    def judge(self, shift: float) -> None:
        """Take note of the movement that led to the last draw, and of its cost."""
        still = self._whole and shift == 0 and self._stride * self.n > self._source.n / 2  # a fixed point
        tol, patience = self._schedule.tol, self._schedule.patience
        if self.cost < self._lowest * (1 - _FALL):
            self._lowest, self._lowest_at = self.cost, self.drawn
        idle = self.drawn - self._lowest_at if self.drawn >= self._enough else 0
        if tol and shift <= tol * self._stride * self._variance():
            self.reason = "small centers change"
        elif patience is not None and (idle >= max(1, patience) or still):
            self.reason = "lack of improvement in inertia"

    def _variance(self) -> float:
        """Of the rows, for each feature: the spread within clusters and the spread between them."""
        home, counts = self._source.home, self.ahead.counts
        xp, shares = home.xp, home.put(counts / (counts.sum() or 1))
        centers = xp.astype(self.centers, xp.float64)
        between = float(xp.sum(shares * xp.sum((centers - shares @ centers) ** 2, axis=1)))
        return float(self.metric.variance(self.cost / self._weight, self.d) + between / self.d)


def _pulls_evenly(kernel: Kernel) -> bool:
    return kernel.block.pull is None
