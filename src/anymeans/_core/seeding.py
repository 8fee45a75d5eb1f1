"""Choosing the starting centres. Every random number comes from the one host generator."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from .arrays import Array
from .contract import Seeder, Source
from .lloyd import descend
from .oversampling import weighted_candidates
from .picking import box_points, random_rows
from .stopping import Stopping

# Gains this close are a tie, so that the order of a kernel's sums cannot decide between them.
_TIE = 1e-9
_POOL = 64  # the most rows that are drawn for several rounds at once
_POOLED_FROM = 16  # centres; with fewer, each one would spoil too much of a pool


def plusplus_rows(source: Source, k: int, rng: np.random.Generator, trials: int | None = None) -> np.ndarray:
    """The rows that greedy k-means++ picks (Arthur and Vassilvitskii 2007)."""
    trials = trials or 2 + int(math.log(k))
    seeder, picks = source.seeder(), list[int]()
    for rows, places in _rounds(seeder, k, trials, rng):
        candidates, best = source.rows(rows), 0
        if len(rows) > 1:
            gains = seeder.gains(candidates, places).tolist()
            enough = max(gains) * (1 - _TIE)
            best = next(i for i, gain in enumerate(gains) if gain >= enough)
        picks.append(rows[best])
        if len(picks) < k or k == 1:  # adding the first centre is what checks the rows
            seeder.add(candidates, best)
    # If every row is on a centre, the spare centres repeat the first and stay empty.
    return np.array(picks + (picks[:1] or [0]) * (k - len(picks)), np.int64)


def _rounds(
    seeder: Seeder, k: int, trials: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """The rows that compete for each centre, and their places in a pool. It ends early if no mass is left.

    A pool is drawn for several rounds, so that a kernel can screen it in one pass. Each of its rows is kept
    with the chance that is its cost now over its cost when drawn, which makes it a true draw by the mass now.
    """
    done = 0
    while done < k and seeder.mass() != 0:
        if done < _POOLED_FROM or not 1 < trials <= _POOL // 4:
            yield seeder.draw(rng.random(trials if done else 1)), None
            done += 1
            continue
        rows = seeder.draw(rng.random(min(_POOL, 2 * trials * (k - done))))
        bars, places = rng.random(len(rows)) * seeder.costs(rows), np.arange(trials)
        while len(places) == trials:
            yield rows[places], places
            done, rest = done + 1, places[-1] + 1
            if done == k or rest + trials > len(rows):
                break
            places = rest + (seeder.costs(rows[rest:]) > bars[rest:]).nonzero()[0][:trials]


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
