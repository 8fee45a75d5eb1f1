"""Mini-batch k-means (Sculley 2010): the one loop, with each assignment made on a fresh batch of rows."""

import math
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from .arrays import Array, to_host, with_rows
from .contract import Kernel, Source, Tally
from .fit import Plan, fit
from .lloyd import Descent, Record, Watcher, descend
from .picking import random_rows, top_rows, uniforms
from .stopping import Stopping
from .update import update

_FETCH = 2**21  # values to ask a distant source for at once


class Memory(NamedTuple):
    """What centres carry from one batch to the next."""

    counts: np.ndarray  # the weight that each has drawn
    unchecked: int = 0  # rows seen since starved centres were last looked for


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps: int
    tol: float
    patience: int | None
    starved: float  # a centre with less than this share of the greatest count is moved


class Outcome(NamedTuple):
    centers: Array
    memory: Memory
    cost: float  # of all rows, estimated from the last batches
    history: tuple[Record, ...]
    reason: str | None  # why it converged, if it did


def start(source: Source, plan: Plan) -> Array:
    """Starting centres from `plan.sample_size` random rows, or given ones if that is None."""
    if plan.sample_size is None:
        return source.metric.project(plan.seeding(source, plan.k, plan.rng), source.dtype)
    plan = replace(plan, stopping=Stopping(tol=1e-2, max_iter=30 if plan.refine else 0))
    size = cast(int, plan.sample_size)
    rows = random_rows(source, size, plan.rng, weighted=False) if size < source.n else np.arange(0)
    with source.subset(np.sort(rows)) if len(rows) >= plan.k else nullcontext(source) as sample:
        return fit(sample, replace(plan, sample_size=None)).centers


def absorb(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Tally, Memory, float]:
    """The running tally once `batch` is added to it, the memory to match, and the batch's cost."""
    home, tally = batch.home, batch.assign(centers)
    cost, k = float(to_host(tally.costs).sum()), len(memory.counts)
    counts, unchecked = memory.counts + to_host(tally.weights), memory.unchecked + batch.n
    # A centre that no row has reached stays where it is.
    weights, before = (
        (counts, memory.counts) if counts.all() else (np.where(counts, a, 1) for a in (counts, memory.counts))
    )
    sums = centers * home.put(before)[:, None]
    sums += tally.sums
    if unchecked >= 10 * k:
        unchecked, weak = 0, counts < starved * counts.max()
        if weak.any() and not weak.all():
            rows = top_rows(
                batch, min(int(weak.sum()), batch.n // 2 + 1), _bids, int(rng.integers(2**63))
            ).rows
            moved = np.argsort(counts, kind="stable")[: len(rows)]
            # Counted as no weaker than the rest, they are given time to settle.
            counts[moved] = weights[moved] = counts[~weak].min() or counts.max()
            if len(rows):
                sums = with_rows(sums, moved, batch.rows(rows) * home.put(weights[moved])[:, None])
    # The update holds still a cluster that costs nothing, but one batch says too little about a cluster.
    running = Tally(sums, home.put(weights), home.full(k, cost / k), tally.counts, batch.n)
    return running, Memory(counts, unchecked), cost


def _bids(kernel: Kernel, seed: int) -> Array:
    """Scores whose highest are a draw by cost, as k-means++ would make."""
    pull, xp = kernel.block.pull, kernel.block.place.xp
    bids = kernel.costs() / (1e-9 - xp.log1p(-0.999999 * uniforms(kernel, seed)))
    return bids if pull is None else bids * pull


def learn_from(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Array, Memory]:
    """One step, on a batch that the caller chose."""
    running, memory, _ = absorb(batch, centers, memory, starved, rng)
    return update(batch, centers, running)[0], memory


def learn(
    source: Source, centers: Array, schedule: Schedule, rng: np.random.Generator, watch: Watcher | None
) -> Outcome:
    """Steps on random batches of `source`, until the cost stops falling."""
    history: tuple[Record, ...] = ()
    with closing(_Stream(source, centers.shape[0], schedule, rng)) as stream:
        stopped = False
        # A batch that moves nothing ends a descent, but proves nothing about the other rows.
        while not (stopped or stream.reason) and len(history) < schedule.steps:
            stopping = _WhenSettled(max_iter=schedule.steps - len(history))
            descent: Descent = descend(cast(Source, stream), centers, stopping, watch)
            centers, stopped = descent.centers, descent.stopped
            history += tuple(r._replace(iteration=r.iteration + len(history)) for r in descent.history)
            if history[-1].shift == 0:
                stream.judge(0, descent.cost)
        return Outcome(centers, stream.memory, stream.smoothed, history, stream.reason)


class _WhenSettled(Stopping):
    def is_met(self, source: Source, tally: Tally, shift: float, cost_before: float, cost: float) -> bool:
        return cast(_Stream, source).judge(shift, cost)


class _Stream:
    """Stands in for a source. Each `assign` draws a batch, and returns the running tally."""

    def __init__(self, source: Source, k: int, schedule: Schedule, rng: np.random.Generator) -> None:
        self._source, self._schedule, self._rng = source, schedule, rng
        self.home, self.metric, self.dtype, self.n = (
            source.home,
            source.metric,
            source.dtype,
            schedule.batch_size,
        )
        self._seeder = None if all(source.map(_pulls_evenly)) else source.seeder()
        if self._seeder is not None and self._seeder.mass() == 0:  # no row pulls
            self._seeder = None
        self._weight = source.n if self._seeder is None else self._seeder.mass()
        self._batches = self._draw(np.random.default_rng(rng.integers(2**63)))
        self.memory = self._ahead = Memory(np.zeros(k))
        self.smoothed, self._lowest, self._judged, self._idle = 0.0, math.inf, 0, 0
        self.reason: str | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def close(self) -> None:
        self._batches.close()

    def _draw(self, rng: np.random.Generator) -> Any:
        """Endless batches of rows drawn by weight, which then count once each."""
        source, size = self._source, self.n
        count = max(1, _FETCH // (size * source.d) if source.distant else 2**14 // size)
        while True:
            fractions = rng.random(count * size)
            rows = (
                (fractions * source.n).astype(np.int64)
                if self._seeder is None
                else self._seeder.draw(fractions)
            )
            if source.distant:
                with source.subset(rows, np.ones(len(rows))) as fetched:
                    yield from _cut(fetched, np.arange(len(rows)), size)
            else:
                yield from _cut(source, rows, size)

    def assign(self, centers: Array) -> Tally:
        self.memory, self._centers = self._ahead, centers
        running, self._ahead, _ = absorb(
            next(self._batches), centers, self.memory, self._schedule.starved, self._rng
        )
        return running._replace(costs=running.costs * (self._weight / self.n))

    def judge(self, shift: float, cost: float) -> bool:
        """Take note of a step, and say whether it should be the last."""
        schedule = self._schedule
        self._judged += 1
        rate = 1 if self._judged == 1 else min(1, 2 * self.n / (self._source.n + 1))
        self.smoothed += rate * (cost - self.smoothed)
        self._idle = 0 if self.smoothed < self._lowest else self._idle + 1
        self._lowest = min(self._lowest, self.smoothed)
        if schedule.tol and shift <= schedule.tol * self._variance(cost):
            self.reason = "small centers change"
        elif schedule.patience is not None and self._idle >= schedule.patience:
            self.reason = "lack of improvement in inertia"
        return self.reason is not None

    def _variance(self, cost: float) -> float:
        """Of the rows, for each feature: the spread within clusters and the spread between them."""
        xp, shares = self.home.xp, self.home.put(self.memory.counts / (self.memory.counts.sum() or 1))
        centers = xp.astype(self._centers, xp.float64)
        between = float(xp.sum(shares * xp.sum((centers - shares @ centers) ** 2, axis=1)))
        return self.metric.variance(cost / self._weight, self.d) + between / self.d


def _pulls_evenly(kernel: Kernel) -> bool:
    return kernel.block.pull is None


def _cut(source: Source, rows: np.ndarray, size: int) -> Iterator[Source]:
    ones = np.ones(size)
    for indices in rows.reshape(-1, size):
        with source.subset(indices, ones) as batch:
            yield batch
