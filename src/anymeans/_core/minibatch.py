"""Mini-batch k-means (Sculley 2010): the one loop, with each assignment made on fresh rows.

Batches are assigned more and more at a time, and in the end all rows are (Newling and Fleuret 2016 grow their
batches too). The centres barely move between such batches, and a step's fixed costs are paid once.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from .arrays import Array, spans, to_host, with_rows
from .contract import Kernel, Source, Tally
from .fit import Plan, fit
from .lloyd import Descent, Record, Step, Watcher, descend
from .picking import costly_rows, random_rows
from .refine.breathing import breath, deepest
from .refine.prices import MARGIN, gaps_between
from .stopping import Stopping
from .update import update

_GROWTH = 2  # one more batch at a time for every two so far
_WHOLE = 8  # once a draw is this share of X, assigning all of X, with its bounds, costs no more
_PASSES, _MOVES = 6, 16  # that the budget must have room for, or it is spent on small draws
_FADING, _UNFADED = 3, 32  # a row's say falls with this power of its age, until a centre has only so many
# Rows for each centre: the fewest to tell clusters by, and the fewest to stop on from a refined start and
# from a rough one. The mean of m rows costs a share 1/m more than the true mean.
TELLING, _ENOUGH, _PLENTY = 16, 512, 2048
_FALL = 1e-3  # the least that counts as an improvement
_ROUGH = Stopping(tol=1e-2, max_iter=6)  # for a sample, which says little about the last digits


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
    settled: int  # rows that the starting centres were refined on


class Outcome(NamedTuple):
    centers: Array
    memory: Memory
    cost: float  # of all rows, estimated from the last batches
    steps: int
    history: tuple[Record, ...]
    reason: str | None  # why it converged, if it did


def start(source: Source, plan: Plan, size: int, breaths: int | None = None) -> Array:
    """Starting centres from `size` random rows.

    If the plan says so they are refined there: in full, or by so many `breaths`.
    """
    rows = np.sort(random_rows(source, size, plan.rng, weighted=False)) if size < source.n else np.arange(0)
    with source.subset(rows) if len(rows) >= plan.k else nullcontext(source) as sample:
        if plan.restarts == 1 and not plan.refine:
            return source.metric.project(plan.seeding(sample, plan.k, plan.rng), source.dtype)
        if not plan.refine or breaths is None:
            return fit(
                sample, replace(plan, stopping=replace(_ROUGH, max_iter=100 * bool(plan.refine)))
            ).centers
        best = fit(sample, replace(plan, refine=False, stopping=_ROUGH))
        for halvings in range(breaths):
            best = _breathed(sample, best, halvings, plan.rng)
        return best.centers


def _breathed(sample: Source, now: Descent, halvings: int, rng: np.random.Generator) -> Descent:
    """The better of `now` and one hasty breath from it, which mends most of what seeding gets badly wrong."""
    k, xp = now.centers.shape[0], sample.home.xp
    depth = min(deepest(k) >> halvings, sample.n - k)
    if k == 1 or depth < 1 or now.cost <= sample.blank_cost or not xp.all(now.tally.weights > 0):
        return now
    settle = partial(descend, sample, stopping=replace(_ROUGH, max_iter=2))
    trial = descend(sample, breath(sample, now, depth, settle, rng), replace(_ROUGH, max_iter=3))
    return trial if trial.cost < now.cost * (1 - MARGIN) else now


def learn_from(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Array, Memory]:
    """One step, on a batch that the caller chose. Each centre is the running mean of the rows it has won."""
    if quick := batch.absorbed(centers, memory.counts):
        unchecked, weak = _starving(quick[1], memory.unchecked + batch.n, starved)
        if weak is None:
            return quick[0], Memory(quick[1], unchecked)
    running, after = _absorb(batch, centers, memory, starved, rng)
    # The update holds still a cluster that costs nothing, as one that won no row should be.
    costs = running.costs * batch.home.put((after.counts != memory.counts).astype(float))
    return update(batch, centers, running._replace(costs=costs))[0], after


def _starving(counts: np.ndarray, unchecked: int, starved: float) -> tuple[int, np.ndarray | None]:
    """The rows that are still unchecked, and a mask of the weak centres if a check is due and finds any."""
    if unchecked < 10 * len(counts):
        return unchecked, None
    weak = counts < min(starved, 1) * counts.max()
    return 0, weak if np.count_nonzero(weak) else None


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
        stream.judge()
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
    return Outcome(stream.moved, stream.ahead, stream.cost, stream.drawn, tuple(history), stream.reason)


def _absorb(
    batch: Source, centers: Array, memory: Memory, starved: float, rng: np.random.Generator
) -> tuple[Tally, Memory]:
    """The running tally once `batch` is added to it, and the memory to match."""
    home, tally, k = batch.home, batch.assign(centers), len(memory.counts)
    counts = memory.counts + to_host(tally.weights)
    unchecked, weak = _starving(counts, memory.unchecked + batch.n, starved)
    cost = float(to_host(tally.costs).sum())
    unreached = counts == 0  # these stay where they are
    weights = counts + unreached
    sums = centers * home.put(memory.counts + unreached)[:, None]
    sums += tally.sums
    if weak is not None:
        spare = _dispensable(batch, centers, counts, weak, tally)
        if wanted := min(len(spare), batch.n // 2):
            rows = costly_rows(batch, wanted, cost, rng)
            moved = spare[: len(rows)]
            # Counted as no weaker than the rest, they are given time to settle.
            counts[moved] = weights[moved] = counts[~weak].min()
            if len(rows):
                sums = with_rows(sums, moved, batch.rows(rows) * home.put(weights[moved])[:, None])
    # The update holds still a cluster that costs nothing, but one batch says too little about a cluster.
    costs = home.full(k, cost / k)
    return Tally(sums, home.put(weights), costs, tally.counts, batch.n), Memory(counts, unchecked)


def _dispensable(batch: Source, centers: Array, counts: np.ndarray, weak: np.ndarray, tally: Tally) -> Any:
    """The weak centres, weakest first, bar those whose loss would add more than a mean cluster's cost."""
    home, xp, index = batch.home, batch.home.xp, np.flatnonzero(weak)
    points = xp.astype(centers, xp.float64) - centers[int(counts.argmax()), :]
    strong, own = (xp.take(points, home.put(np.flatnonzero(mask)), axis=0) for mask in (~weak, weak))
    runs = spans(len(index), 2**18 // len(counts) + 1)
    gaps = np.concatenate([to_host(xp.min(gaps_between(own[run, :], strong), axis=1)) for run in runs])
    losses = gaps * batch.metric.cost_factor * counts[index] / counts.sum() * to_host(tally.weights).sum()
    index = index[losses <= to_host(tally.costs).mean()]
    return index[np.argsort(counts[index], kind="stable")]


class _Stream:
    """Stands in for a source. It assigns fresh rows to new centres, and answers with the running tally."""

    def __init__(self, source: Source, centers: Array, schedule: Schedule, rng: np.random.Generator) -> None:
        self._source, self._schedule, self._rng = source, schedule, rng
        self.n, self._k = schedule.batch_size, centers.shape[0]
        self.home, self.metric = source.home, source.metric
        seeder = None if all(source.map(_pulls_evenly)) else source.sampler()
        self._seeder = seeder if seeder is not None and seeder.mass() > 0 else None
        self._weight = source.n if self._seeder is None else self._seeder.mass()
        # In batches. A smaller first draw would blur refined centres, or starve some of the others for good.
        self._fewest = 1 + min(max(schedule.settled, TELLING * self._k) // self.n, schedule.steps // _MOVES)
        self._most = max(1, min(2**16, max(2**13, 2**24 // source.d)) // self.n)
        self._most = min(self._most, source.n // (_WHOLE * self.n) + 1)
        self._epoch = source.n // self.n
        self._for_passes = self._epoch * min(_PASSES, self._epoch)
        enough = self._epoch if schedule.steps >= self._for_passes else schedule.steps
        self._enough = min(enough, (_ENOUGH if schedule.settled else _PLENTY) * self._k / self.n)
        self.applied = self.drawn = 0  # batches behind the centres, and with those in `running`
        self.ahead = Memory(np.zeros(self._k))
        self.reason: str | None = None
        self._whole = False
        self._fallen, self._idle = 0.0, 0  # since the last improvement: a share of the cost, and batches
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

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float]:
        return self.moved, self._shift

    def draw(self, centers: Array) -> None:
        """Assign more rows to `centers`, and work out where that moves them."""
        source, left = self._source, self._schedule.steps - self.drawn
        self.centers, self.memory, self.applied = centers, self.ahead, self.drawn
        batches = min(self._fewest + self.drawn // _GROWTH, self._most, left)
        # A draw's fixed costs make even one batch count as two.
        self._whole |= max(2, batches) * self.n * _WHOLE >= source.n and left >= self._for_passes
        self.drawn += min(self._epoch, left) if self._whole else batches
        if self._whole:
            self._seeder = None  # to make room
            self.running = source.assign(centers)
            self.ahead = Memory(np.array(to_host(self.running.weights)))
        else:
            self._sample(batches * self.n)
        self.cost = float(to_host(self.running.costs).sum())
        self.moved, self._shift, self._refilled = update(source, centers, self.running)

    def _sample(self, count: int) -> None:
        """Rows are drawn by weight, and then count once each."""
        source, seeder, fractions = self._source, self._seeder, np.sort(self._rng.random(count))
        rows = (fractions * source.n).astype(np.int64) if seeder is None else seeder.draw(fractions)
        counts, unchecked = self.memory
        counts = np.maximum(counts * (self.applied / self.drawn) ** _FADING, np.minimum(counts, _UNFADED))
        # A centre that is moved late has no time to settle.
        starved = (
            self._schedule.starved if 2 * self.applied < min(self._enough, self._schedule.steps / 2) else 0
        )
        with source.subset(rows, np.ones(count)) as batch:
            running, self.ahead = _absorb(batch, self.centers, Memory(counts, unchecked), starved, self._rng)
        self.running = running._replace(costs=running.costs * (self._weight / count))

    def judge(self) -> None:
        """Decide whether the move that the last draw asks for is to be the last."""
        tol, patience, batches = self._schedule.tol, self._schedule.patience, self.drawn - self.applied
        if self._refilled:
            self._fallen, self._idle = 0.0, 0
        elif tol and self._shift <= tol * batches * sum(self._variances()):
            self.reason = "small centers change"
        elif patience is not None and self._has_stalled(batches, max(1, patience)):
            self.reason = "lack of improvement in inertia"

    def _has_stalled(self, batches: int, patience: int) -> bool:
        if self._whole and self._shift == 0:  # a fixed point
            return True
        spans = max(1, batches / patience)  # a long draw must gain in proportion
        if self._whole and spans > 2:
            # But the bounds make further passes cheap, and rough or blurred centres have far to go.
            spans = min(spans, 5) if self._schedule.settled and self._is_sharp(self._source.n) else 2
        self._fallen, self._idle = self._fallen + self._fall(batches), self._idle + batches
        if self._fallen > _FALL * spans:
            self._fallen, self._idle = 0.0, 0
        if self._idle < patience or self.drawn < self._enough:
            return False
        return self.drawn >= self._epoch or self._is_sharp(self.drawn * self.n)

    def _is_sharp(self, rows: int) -> bool:
        """Whether centres from this many rows are precise, next to the distances between them."""
        within, between = self._variances()
        return rows * between >= _PLENTY * self._k * within

    def _fall(self, batches: int) -> float:
        """The share of the cost that the next move saves. Comparing two batches' costs is far noisier."""
        counts, xp = self.ahead.counts, self.home.xp
        if not (self.cost and counts.any()):
            return 0.0
        moves = xp.astype(self.moved, xp.float64) - self.centers
        saved = float(counts @ to_host(xp.vecdot(moves, moves)) / counts.sum()) * self.metric.cost_factor
        # Fitting a batch's noise looks like a saving, and is a loss of the same size.
        by_chance = 0 if self._whole else 2 * self._k * batches * self.n / counts.sum() ** 2
        return max(0.0, saved * self._weight / self.cost - by_chance)

    def _variances(self) -> tuple[float, float]:
        """Of the rows, for each feature: the spread within clusters and the spread between them."""
        home, counts = self.home, self.ahead.counts
        xp, shares = home.xp, home.put(counts / (counts.sum() or 1))
        centers = xp.astype(self.centers, xp.float64)
        between = float(xp.sum(shares * xp.sum((centers - shares @ centers) ** 2, axis=1)))
        return self.metric.variance(self.cost / self._weight, self.d), between / self.d


def _pulls_evenly(kernel: Kernel) -> bool:
    return kernel.block.pull is None
