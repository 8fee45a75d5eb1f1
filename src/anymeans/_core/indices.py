"""Scores for the clusterings of a sweep, and the rule that picks one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import spans, to_host
from .sweep import Stage, Sweep

SILHOUETTE_ROWS = 2000  # their distances take 32 MB
CRITERIA = ("auto", "calinski_harabasz", "bic", "silhouette")

# A peak of the silhouette this near its highest is as good a candidate.
_NEARLY_HIGHEST = 0.9
# Leads that are too slight to trust, for each criterion. Raftery (1995) calls a BIC gap of 6 strong.
_CLOSE = {"auto": 0.2, "calinski_harabasz": 0.02, "silhouette": 0.02}
_CLOSE_BIC = 6.0


class Row(NamedTuple):
    """One k's scores, with NaN for any that is undefined. The BIC is better when lower."""

    k: int
    cost: float
    calinski_harabasz: float
    bic: float
    silhouette: float


class Ranking(NamedTuple):
    best: int
    runner_up: int | None  # only in a close call
    favorites: dict[str, int]  # each index's own choice


class Scorer:
    """Scores a sweep's stages as they stand, remembering those it has seen."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._silhouettes: _Silhouettes | None = None
        self._seen: dict[int, tuple[Stage, Row]] = {}

    def row(self, k: int) -> Row:
        stage = self._sweep.stages[k]
        if k not in self._seen or self._seen[k][0] is not stage:
            self._seen[k] = stage, self._score(k, stage)
        return self._seen[k][1]

    def _variance(self, k: int) -> float:
        source, stage = self._sweep.source, self._sweep.stages[k]
        return source.metric.variance(float(stage.costs.sum() / (stage.weights.sum() or 1)), source.d)

    def _score(self, k: int, stage: Stage) -> Row:
        n, d, within = self._sweep.rows, self._sweep.source.d, self._variance(k)
        # With rows to spare, a perfect fit means repeated rows. Otherwise it means nothing.
        if k >= n or (within == 0 and 2 * k > n):
            return Row(k, stage.descent.cost, math.nan, math.nan, math.nan)
        bic, ratio, silhouette = -math.inf, math.inf, math.nan
        if within > 0:
            shares = stage.weights[stage.weights > 0] / stage.weights.sum()
            fit = n * d * math.log(2 * math.pi * within * n / (n - k)) + d * (n - k)
            bic = fit - 2 * n * float(shares @ np.log(shares)) + k * (d + 1) * math.log(n)
            ratio = self._variance(1) / within - 1
        if k > 1:
            self._silhouettes = self._silhouettes or _Silhouettes(self._sweep)
            silhouette = self._silhouettes.mean(stage.labels, k)
        return Row(k, stage.descent.cost, ratio * (n - k) / (k - 1) if k > 1 else math.nan, bic, silhouette)

    def rank(self, ks: Sequence[int], criterion: str) -> Ranking | None:
        """The best of `ks` above 1, or None if none can be scored.

        The indices fail in different ways: Calinski-Harabasz with one column or many, the BIC on clusters
        that are not round, the silhouette on groups of groups. So "auto" lets each name its favourite, and
        takes the one that combines a high silhouette with the sharpest end to the fall in cost.
        """
        rows = [row for row in map(self.row, ks) if row.k > 1 and not math.isnan(row.bic)]
        if not rows:
            return None
        ks = [row.k for row in rows]
        # A sample shows no silhouette when it holds one cluster's rows only. The others are remote, then.
        silhouette = np.nan_to_num([row.silhouette for row in rows], nan=1)
        merits = {
            "calinski_harabasz": np.array([row.calinski_harabasz for row in rows]),
            "bic": -np.array([row.bic for row in rows]),
            "silhouette": silhouette,
        }
        firsts = {name: int(np.argmax(merit)) for name, merit in merits.items()}
        if criterion == "auto":
            merit = np.maximum(silhouette, 1e-3) * [self._bend(k) for k in ks]
            around = np.pad(silhouette, 1, constant_values=-1)
            floor = np.maximum(np.maximum(around[:-2], around[2:]), _NEARLY_HIGHEST * silhouette.max())
            best = max(sorted({*firsts.values(), *np.flatnonzero(silhouette >= floor)}), key=merit.item)
        else:
            merit, best = merits[criterion], firsts[criterion]
        second = max((i for i in range(len(ks)) if i != best), key=merit.item, default=None)
        enough = merit[best] - _CLOSE_BIC if criterion == "bic" else merit[best] * (1 - _CLOSE[criterion])
        runner_up = ks[second] if second is not None and merit[second] >= enough else None
        return Ranking(ks[best], runner_up, {name: ks[i] for name, i in firsts.items()})

    def _bend(self, k: int) -> float:
        """How many times steeper the cost falls before k than after, on logarithmic axes."""
        stages = self._sweep.stages
        if stages[k].exact:
            return math.inf
        after = min((j for j in stages if j > k), default=None)
        if after is None or stages[after].exact:
            return 0.0

        def slope(low: int, high: int) -> float:
            return math.log(stages[low].costs.sum() / stages[high].costs.sum()) / math.log(high / low)

        return max(slope(max(j for j in stages if j < k), k), 0) / max(slope(k, after), 1e-9)


class _Silhouettes:
    """Mean silhouettes of the probe's first rows. Neighbouring k differ in few labels, so sums carry over."""

    def __init__(self, sweep: Sweep) -> None:
        rows = sweep.probe[:SILHOUETTE_ROWS]
        self._count = count = len(rows)
        self._pull = sweep.pull[:count] / sweep.pull[:count].max()
        self._distances = np.empty((count, count))
        with sweep.source.subset(rows) as sample:
            for span in spans(count, max(1, min(256, 2**21 // sample.d))):
                others = sample.rows(np.arange(span.start, span.stop))
                self._distances[:, span] = to_host(sample.distances(others))
        np.fill_diagonal(self._distances, 0)
        self._labels = np.zeros(count, np.int64)
        self._sums = (self._pull @ self._distances)[None]

    def mean(self, labels: np.ndarray, k: int) -> float:
        labels, pull, own = labels[: self._count].astype(np.int64), self._pull, np.arange(self._count)
        self._relabel(labels, k)
        weights = np.bincount(labels, pull, k)
        if np.count_nonzero(weights) < 2:
            return math.nan
        rest = weights[labels] - pull
        inner = np.maximum(self._sums[labels, own], 0) / np.where(rest > 0, rest, 1)
        means = self._sums[:k] / np.where(weights > 0, weights, 1)[:, None]
        means[weights == 0] = means[labels, own] = math.inf
        outer = means.min(axis=0)
        larger = np.maximum(inner, outer)
        return float(
            pull @ np.where(rest > 0, (outer - inner) / np.where(larger > 0, larger, 1), 0) / pull.sum()
        )

    def _relabel(self, labels: np.ndarray, k: int) -> None:
        old, self._labels = self._labels, labels
        self._sums = np.pad(self._sums, ((0, max(0, k - len(self._sums))), (0, 0)))
        # Each cluster that changed is summed afresh: a difference could lose its digits to one remote row.
        moved = labels != old
        for cluster in np.union1d(labels[moved], old[moved]):
            members = np.flatnonzero(labels == cluster)
            self._sums[cluster] = sum(
                self._pull[members[span]] @ self._distances[members[span]] for span in spans(len(members), 32)
            )
