"""A tally without sums, from each NumPy row's label and cost."""

import numpy as np

from .._core.block import Block
from .._core.contract import Tally


def census(block: Block, labels: np.ndarray, costs: np.ndarray, k: int) -> Tally:
    """`costs` are unweighted."""
    pull = block.pull

    def totals(span: slice) -> np.ndarray:
        own = labels[span].astype(np.intp)
        counts = np.bincount(own, None, k)
        weighted = costs[span] if block.weights is None else costs[span] * block.weights[span]
        pulls = counts if pull is None else np.bincount(own, pull[span], k)
        return np.array([pulls, np.bincount(own, weighted, k), counts])

    weights, cluster_costs, counts = sum(block.by_runs(totals), np.zeros((3, k)))
    return Tally(None, weights, cluster_costs, counts, block.n)
