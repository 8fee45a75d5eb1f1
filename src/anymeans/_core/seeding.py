"""Choosing the starting centres. Every random number comes from the one host generator."""

import math
from collections.abc import Callable

import numpy as np

from .arrays import Array
from .contract import Source
from .lloyd import descend
from .oversampling import weighted_candidates
from .picking import box_points, random_rows
from .stopping import Stopping

# Gains this close are a tie, so that the order of a kernel's sums cannot decide between them.
_TIE = 1e-9


def plusplus_rows(source: Source, k: int, rng: np.random.Generator, trials: int | None = None) -> np.ndarray:
    """The rows that greedy k-means++ picks (Arthur and Vassilvitskii 2007)."""
    trials = trials or 2 + int(math.log(k))
    seeder, picks = source.seeder(), np.zeros(k, np.int64)
    for j in range(k):
        if seeder.mass() == 0:
            # Every row is on a centre. The spare centres repeat the first and stay empty.
            picks[j:] = picks[0]
            break
        rows = seeder.draw(rng.random(trials if j else 1))
        candidates, best = source.rows(rows), 0
        if len(rows) > 1:
            gains = seeder.gains(candidates).tolist()
            enough = max(gains) * (1 - _TIE)
            best = next(i for i, gain in enumerate(gains) if gain >= enough)
        picks[j] = rows[best]
        if j + 1 < k or k == 1:  # adding the first centre is what checks the rows
            seeder.add(candidates, best)
    return picks


def _plusplus(source: Source, k: int, rng: np.random.Generator) -> Array:
    return _parallel(source, k, rng) if source.distant else source.rows(plusplus_rows(source, k, rng))


def _parallel(source: Source, k: int, rng: np.random.Generator) -> Array:
    """k-means||: a few passes find weighted candidates, and clustering those gives the centres."""
    rows, weights = weighted_candidates(source, k, rng)
    if len(rows) <= k:
        # The spare centres repeat the first and stay empty.
        return source.rows(np.concatenate([rows, np.full(k - len(rows), rows[0])]))
    with source.subset(rows, weights) as candidates:
        start = source.metric.project(candidates.rows(plusplus_rows(candidates, k, rng)), source.dtype)
        centers = descend(candidates, start, Stopping(max_iter=20)).centers
    return source.home.put(centers, source.home.wide)


def _random(source: Source, k: int, rng: np.random.Generator) -> Array:
    rows = random_rows(source, k, rng, weighted=True)
    return source.rows(np.resize(rows, k))


# Each gives k float64 points in `source.home`.
SEEDINGS: dict[str, Callable[[Source, int, np.random.Generator], Array]] = {
    "k-means++": _plusplus,
    "k-means||": _parallel,
    "random": _random,
    "box": box_points,
}
