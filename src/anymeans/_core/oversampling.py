"""The passes of k-means|| (Bahmani et al. 2012): many candidates at once, each drawn by its cost."""

from itertools import count

import numpy as np

from .arrays import Array, to_host
from .contract import Source
from .picking import costly_rows, random_rows

_ROUNDS = 4
# Reading the rows costs about as much as comparing them with this many candidates.
_FEWEST_DRAWS = 32
_LARGE = 2**21  # values in a table of candidates


def weighted_candidates(source: Source, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows in rising order, and the weight of the rows nearest to each.

    There are at least k, unless X has fewer distinct rows.
    """
    rows = random_rows(source, 1, rng, weighted=True)
    if not len(rows):  # no row pulls
        return np.zeros(1, np.int64), np.ones(1)
    noise = source.metric.noise(float(source.home.xp.finfo(source.dtype).eps))
    draws = max(k, min(_FEWEST_DRAWS, _LARGE // (_ROUNDS * source.d)))
    for rounds in count():
        tally = source.assign(_as_centers(source, rows), final=True)
        weights = to_host(tally.weights)
        # Of equal candidates, the first takes all the weight.
        rows, weights = rows[weights > 0], weights[weights > 0]
        drawn = rows[:0]
        if rounds < _ROUNDS or len(rows) < k:
            drawn = costly_rows(source, draws, tally.cost, rng, noise)
        if len(rows) * source.d > _LARGE:  # make the source let go of them, before more are made
            source.assign(_as_centers(source, rows[:1]), final=True)
        if not len(np.setdiff1d(drawn, rows)):
            break
        rows = np.union1d(rows, drawn)
    return rows, weights


def _as_centers(source: Source, rows: np.ndarray) -> Array:
    return source.metric.project(source.rows(rows), source.dtype, copy=False)
