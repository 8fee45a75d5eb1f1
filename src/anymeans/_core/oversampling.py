"""The passes of k-means|| (Bahmani et al. 2012): many candidates at once, each drawn by its cost."""

from itertools import count

import numpy as np

from .arrays import Array, to_host
from .contract import Kernel, Source
from .picking import random_rows, top_rows, uniforms

_ROUNDS = 4
# Reading the rows costs about as much as comparing them with this many candidates.
_FEWEST_DRAWS = 32


def weighted_candidates(source: Source, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows in rising order, and the weight of the rows nearest to each.

    There are at least k, unless X has fewer distinct rows.
    """
    rows = random_rows(source, 1, rng, weighted=True)
    if not len(rows):  # no row pulls
        return np.zeros(1, np.int64), np.ones(1)
    noise = source.metric.noise(float(source.home.xp.finfo(source.dtype).eps))
    for rounds in count():
        tally = source.assign(source.metric.project(source.rows(rows), source.dtype))
        weights = to_host(tally.weights)
        # Of equal candidates, the first takes all the weight.
        rows, weights = rows[weights > 0], weights[weights > 0]
        if rounds >= _ROUNDS and len(rows) >= k:
            break
        drawn = top_rows(source, max(k, _FEWEST_DRAWS), _priority, int(rng.integers(2**63)), noise).rows
        if not len(np.setdiff1d(drawn, rows)):
            break
        rows = np.union1d(rows, drawn)
    return rows, weights


def _priority(kernel: Kernel, seed: int, noise: float) -> Array:
    """Scores whose highest are a sample by weighted cost (Duffield, Lund and Thorup 2007).

    Unlike the paper's coin tosses this needs no total, whose rounding would depend on the blocks.
    """
    block, xp = kernel.block, kernel.block.place.xp
    scores = uniforms(kernel, seed)
    scores += 2.0**-26  # keeps the quotient finite
    scores **= -1
    costs = kernel.costs()
    scores *= costs
    if noise:
        scores *= xp.astype(costs > noise, scores.dtype)
    if block.pull is not None:
        scores *= block.pull
    return scores
