"""The search for better local optima: which move to try next, when to give up on it, and when to stop.

Effort is counted in assignments, which no kernel, backend or clock affects.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from ..arrays import Array, with_rows
from ..contract import Source
from ..lloyd import Descent, Step, descend
from ..stopping import Stopping
from .breathing import breath, deepest, strays
from .polish import polished
from .prices import MARGIN

_ALLOWANCE = 260  # assignments granted to tiny data, on top of a fit's worth
_SMALL = 2**22  # the work in one assignment at which half of that is left
_SEEDING = 40  # the most assignments that seeding counts for in a fit's worth
_SURVEY = 3  # assignments charged for a change of k, or for finding runners-up
_SETTLE = 3  # iterations between adding centres and merging clusters
_BETWEEN = 8  # iterations between the breaths of one trial
_WINDFALL = 0.01  # a trial that saves this share of the cost is free: there may be more to find
_FEW_ROWS = 10_000  # with more, moving single rows gains too little to pay


class Search:
    """Trials that start from `first`, a converged descent. Each `Descent` it yields beats the last."""

    def __init__(self, source: Source, first: Descent, stopping: Stopping, rng: np.random.Generator) -> None:
        self._source, self._stopping, self._rng = source, stopping, rng
        self._best = first
        self._k = k = first.centers.shape[0]
        self._polishes = source.metric.additive and source.n <= _FEW_ROWS
        self._slack = 0.0  # the share of its cost that a trial may hope to lose by polishing
        self._spent = 0
        # Where descents are long, the first trial takes several breaths, which then share one descent.
        self._opening = min(4, 1 + len(first.history) // 48)
        # With few clusters, local optima lie further apart in cost, so they earn up to three fits' worth.
        fits = min(3, 1 + 20 / k)
        allowance = _ALLOWANCE / (1 + source.n * (k + 32) * (source.d + 8) / _SMALL)
        self._budget = fits * len(first.history) + min(k, _SEEDING) + allowance
        self._thorough_budget = 20 * self._budget + 80 * allowance
        self._patience = min(3 * k + 4, 2 * fits + allowance / 5)  # failures in a row

    def climb(self) -> Iterator[Descent]:
        """Breathe deeply while that pays, then more shallowly and more at random."""
        k, before = self._k, self._best.cost
        if self._polishes and self._keep(self._polish(self._best)):
            # Later trials start from polished centres, so they have less to gain.
            self._slack = 0.7 * (1 - self._best.cost / before)
            yield self._best

        depth = deepest(k)
        failures = last = 0
        for turn in count():
            if last and self._spent + last > self._budget:  # the next trial would cost about as much
                return
            if failures >= self._patience or self._best.cost == 0:
                return
            now, spent = self._best, self._spent
            start = self._breath(now, depth, heat=failures % 9, split=turn % 2 == 0)
            for halvings in range(1, 1 if turn else self._opening):
                rough = self._descend(start, most=_BETWEEN).without_sums()
                start = self._breath(rough, max(1, depth >> halvings), heat=0, split=True)
            if self._keep(self._try(start, now, now.cost * (1 + self._slack))):
                failures = 0
                yield self._best
            else:
                failures, depth = failures + 1, depth * 4 // 5 or deepest(k)
            del start  # on wide data it is large
            last = self._spent - spent
            if now.cost - self._best.cost > _WINDFALL * (now.cost - self._source.blank_cost):
                self._spent, last = spent, 0

    def roam(self) -> Iterator[Descent]:
        """Mix breaths with random swaps (Fränti 2018), and walk on from results that are slightly worse."""
        k, rng, now, failures = self._k, self._rng, self._best, 0
        for turn in count():
            cost = self._best.cost
            if self._spent > self._thorough_budget or failures > 40 * (k + 2) or cost == 0:
                return
            if turn % 2:
                depth = int((k + 1) ** rng.random())
                start = self._breath(now, depth, heat=int(rng.integers(6)), split=turn % 4 == 3)
            else:
                row = strays(self._source, now, 1, rng)
                start = with_rows(now.centers, rng.integers(k, size=row.shape[0]), row)
            # Moves are local, so both tolerances are shares of one cluster's cost.
            share = (cost - self._source.blank_cost) / k
            tolerable = cost + 0.03 * share
            trial = self._try(start, now, tolerable + max(self._slack * cost, 0.2 * share))
            if trial.cost < tolerable:
                now = trial
            failures += 1
            if self._keep(trial):
                failures = 0
                yield trial
            del start, trial

    def _keep(self, trial: Descent) -> bool:
        better = trial.converged and trial.cost < self._best.cost * (1 - MARGIN)
        if better:
            self._best = trial
        return better

    def _breath(self, now: Descent, depth: int, *, heat: int, split: bool) -> Array:
        self._spent += 2 * _SURVEY
        settle = partial(self._descend, most=_SETTLE)
        return breath(self._source, now, depth, settle, self._rng, heat=heat, split=split)

    def _try(self, start: Array, now: Descent, bar: float) -> Descent:
        """Descend from `start` as long as the cost may yet fall below `bar`, and polish it if it does."""
        trial = self._descend(start, bar=bar)
        hopeless = trial.cost >= bar * (1 - MARGIN) or math.isclose(trial.cost, now.cost, rel_tol=MARGIN)
        if not (hopeless or trial.converged):  # too good to lose to `max_iter`
            trial = self._descend(trial.centers)
        if not self._polishes:  # nothing else reads a trial's sums
            return trial.without_sums()
        return trial if hopeless else self._polish(trial)

    def _polish(self, now: Descent) -> Descent:
        self._spent += _SURVEY
        centers = polished(self._source, now)
        return now if centers is None else self._descend(centers)

    def _descend(self, centers: Array, *, bar: float = math.inf, most: int | None = None) -> Descent:
        """A descent of at most `most` iterations, abandoned once it is unlikely to get below `bar`."""
        stopping, before = self._stopping, math.inf

        def is_hopeless(step: Step) -> bool:
            nonlocal before
            # The older a descent, the more slowly its steps shrink, so the more of them are still to come.
            outlook = step.cost - max(0, before - step.cost) * (2 + step.iteration / 2)
            before = step.cost
            return outlook > bar * (1 + MARGIN)

        if most is not None:
            stopping = replace(stopping, max_iter=min(most, stopping.max_iter))
        descent = descend(self._source, centers, stopping, None if bar == math.inf else is_hopeless, "refine")
        self._spent += 1 + len(descent.history)
        return descent
