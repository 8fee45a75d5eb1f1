"""A whole fit: restarts, then refinement of the best, on all rows or on a sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array
from .contract import Source
from .lloyd import Descent, Watcher, descend
from .picking import random_rows
from .refine import refine
from .stopping import Stopping


@dataclass(frozen=True)
class Plan:
    """A fit's options, validated, with every "auto" settled."""

    k: int
    seeding: Callable[[Source, int, np.random.Generator], Array]
    restarts: int
    refine: bool | str
    stopping: Stopping
    rng: np.random.Generator
    sample_size: int | None = None


def fit(source: Source, plan: Plan, watch: Watcher | None = None) -> Descent:
    """The best clustering found, with `source` left assigned to it."""
    if plan.sample_size is not None and plan.sample_size < source.n:
        return _fit_sample(source, plan, plan.sample_size, watch)

    best = None
    for _ in range(plan.restarts):
        start = source.metric.project(plan.seeding(source, plan.k, plan.rng), source.dtype)
        descent = descend(source, start, plan.stopping, watch)
        del start  # on wide data it is large
        # The margin keeps rounding from choosing between equal clusterings.
        if best is None or descent.cost < best.cost * (1 - 1e-10):
            best = descent
        if descent.stopped:
            break
    assert best is not None
    if plan.refine and best.converged and not descent.stopped:
        best = refine(source, best, plan.stopping, plan.rng, watch, thorough=plan.refine == "thorough")
    source.assign(best.centers)
    return best


def _fit_sample(source: Source, plan: Plan, size: int, watch: Watcher | None) -> Descent:
    rows = np.sort(random_rows(source, size, plan.rng, weighted=False))
    if len(rows) < plan.k:  # too few rows pull for a sample to mean anything
        return fit(source, replace(plan, sample_size=None), watch)
    with source.subset(rows) as sample:
        best = fit(sample, plan, watch)
    tally, xp = source.assign(best.centers, final=True), source.home.xp
    if not (best.stopped or xp.all(tally.weights > 0)):
        # The sample had too few distinct rows. The others may have enough.
        return descend(source, best.centers, plan.stopping, watch)
    return best._replace(tally=tally, cost=tally.cost)
