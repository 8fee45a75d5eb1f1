"""Going from k centres to more or fewer: which clusters to split, and which to merge."""

from typing import NamedTuple

import numpy as np

from .arrays import Array, to_host
from .contract import Kernel, Source
from .metrics import Metric
from .picking import top_rows


class Split(NamedTuple):
    """How one cluster would best be cut in two, and what it was like when that was worked out."""

    center: np.ndarray
    cost: float
    weight: float
    share: float  # of its cost that the cut saves
    halves: np.ndarray | None  # None: the sampled rows do not show where its cost comes from

    def holds_for(self, metric: Metric, center: np.ndarray, cost: float, weight: float) -> bool:
        alike = abs(cost - self.cost) <= 0.1 * cost and abs(weight - self.weight) <= 0.1 * weight
        return alike and bool(metric.gap(center, self.center) * weight <= 0.05 * cost)


def best_split(
    source: Source, members: np.ndarray, pull: np.ndarray, center: np.ndarray, cost: float, weight: float
) -> Split:
    """The best cut across the longest axis of a cluster, judged by a random list of its rows."""
    if len(members) < 2:
        return Split(center, cost, weight, 0.5, None)
    count = min(192, max(16, 2**21 // source.d))
    rows, pull = to_host(source.rows(members[:count])), pull[:count] / pull[:count].sum()
    gaps = source.metric.gap(rows, center) * source.metric.cost_factor
    seen = float(pull @ gaps) * weight / cost
    mean = pull @ rows
    rows = rows - mean
    reach = np.abs(rows).max()
    if seen < 0.5 or reach == 0:
        return Split(center, cost, weight, max(1 - seen, 0.5), None)

    rows /= reach
    squares = np.vecdot(rows, rows)
    along = rows @ rows[np.argmax(pull * squares)]
    for _ in range(4):
        axis = (pull * along) @ rows
        along = rows @ (axis / np.abs(axis).max())
    order = np.argsort(along, stable=True)
    below = np.cumsum(pull[order])[:-1]
    above = np.cumsum(pull[order][::-1])[::-1][1:]
    cut = int(np.argmax(np.cumsum((pull * along)[order])[:-1] ** 2 / (below * above)))
    moment = pull[order[: cut + 1]] @ rows[order[: cut + 1]]
    share = float(moment @ moment / (below[cut] * above[cut]) / (pull @ squares))
    return Split(
        center, cost, weight, share, mean + reach * np.stack([moment / below[cut], -moment / above[cut]])
    )


def farthest_row(source: Source, cluster: int) -> np.ndarray:
    """The costliest row of a cluster in the last assignment, as a table of one row, or of none."""
    return to_host(source.rows(top_rows(source, 1, _cost_within, cluster).rows))


def _cost_within(kernel: Kernel, cluster: int) -> Array:
    costs, pull, xp = kernel.costs(), kernel.block.pull, kernel.block.place.xp
    inside = kernel.labels() == cluster
    return costs * xp.astype(inside if pull is None else inside & (pull > 0), costs.dtype)


def merged(centers: np.ndarray, weights: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """k centres left by merging the cheapest pairs (Ward 1963), and the squared error that this adds."""
    origin = centers.mean(axis=0)
    points, weights, added = centers - origin, np.maximum(weights, 1e-100 * weights.max()), 0.0
    centers, norms = centers.copy(), np.vecdot(points, points)

    def prices_of(some: slice) -> np.ndarray:
        gaps = norms[some, None] + norms - 2 * points[some] @ points.T
        return gaps / (1 / weights[some, None] + 1 / weights)

    prices = prices_of(slice(None))
    for last in range(len(centers) - 1, k - 1, -1):
        np.fill_diagonal(prices, np.inf)
        i, j = sorted(divmod(int(np.argmin(prices[: last + 1, : last + 1])), last + 1))
        added += float(np.sum((points[i] - points[j]) ** 2) / (1 / weights[i] + 1 / weights[j]))
        points[i] += (points[j] - points[i]) * (weights[j] / (weights[i] + weights[j]))
        centers[i], weights[i], norms[i] = points[i] + origin, weights[i] + weights[j], points[i] @ points[i]
        # The last centre fills the hole, so that all others keep their numbers.
        for table in (centers, points, weights, norms):
            table[j] = table[last]
        for changed in (i, j):
            prices[changed] = prices[:, changed] = prices_of(slice(changed, changed + 1))[0]
    return centers[:k], added
