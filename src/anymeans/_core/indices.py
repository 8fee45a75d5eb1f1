"""Scores for the clusterings of a sweep, and the rule that picks one."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import spans, to_host
from .silhouette import ratios
from .sweep import Stage, Sweep

SILHOUETTE_ROWS = 2000  # their distances take 32 MB
CRITERIA = ("auto", "calinski_harabasz", "bic", "silhouette")

# A peak of the silhouette this near its highest is as good a candidate.
_NEARLY_HIGHEST = 0.9
# Leads that are too slight to trust, for each criterion. Raftery (1995) calls a BIC gap of 6 strong.
_CLOSE = {"auto": 0.2, "calinski_harabasz": 0.02, "silhouette": 0.02}
_CLOSE_BIC = 6.0
# Up to this silhouette, Kaufman and Rousseeuw (1990) call a structure weak and perhaps artificial.
_WEAK = 0.5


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
        self._seen: dict[int, tuple[Stage, Row]] = {}

    @cached_property
    def distances(self) -> np.ndarray:
        """Between the probe's first rows."""
        rows = self._sweep.probe[:SILHOUETTE_ROWS]
        distances = np.empty((len(rows), len(rows)))
        with self._sweep.source.subset(rows) as sample:
            for span in spans(len(rows), max(1, min(256, 2**21 // sample.d))):
                distances[:, span] = to_host(sample.distances(sample.rows(np.arange(span.start, span.stop))))
        np.fill_diagonal(distances, 0)
        return distances

    @cached_property
    def _silhouettes(self) -> "_Silhouettes":
        return _Silhouettes(self.distances, self._sweep.pull[:SILHOUETTE_ROWS])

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
            silhouette = self._silhouettes.mean(stage.labels, k)
        return Row(k, stage.descent.cost, ratio * (n - k) / (k - 1) if k > 1 else math.nan, bic, silhouette)

    def rank(self, ks: Sequence[int], criterion: str) -> Ranking | None:
        """The best of `ks` above 1, or None if none can be scored.

        The indices fail in different ways: Calinski-Harabasz with one column or many, the BIC on clusters
        that are not round, the silhouette on groups of groups. So "auto" lets each name its favourite, and
        takes the one that combines a high silhouette with the sharpest end to the fall in cost. If its
        clusters are weak, the smallest k that is about as good takes its place.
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
        enough = merit[best] - _CLOSE_BIC if criterion == "bic" else merit[best] * (1 - _CLOSE[criterion])
        if criterion == "auto" and silhouette[best] <= _WEAK:
            best = int(np.argmax(merit >= enough))
        second = max((i for i in range(len(ks)) if i != best), key=merit.item, default=None)
        runner_up = ks[second] if second is not None and merit[second] >= enough else None
        return Ranking(ks[best], runner_up, {name: ks[i] for name, i in firsts.items()})

    def _bend(self, k: int) -> float:
        """How many times steeper the cost falls before k than after, on logarithmic axes."""
        stages = self._sweep.stages
        if stages[k].exact:
            return math.inf
        # Two steps each way, so that one neighbour in a poor optimum cannot pass for a bend.
        below, above = sorted(j for j in stages if j < k)[-2:], sorted(j for j in stages if j > k)[:2]
        if not above or stages[above[0]].exact:
            return 0.0

        def slope(j: int) -> float:
            return math.log(stages[j].costs.sum() / stages[k].costs.sum()) / math.log(k / j)

        return max(min(map(slope, below)), 0) / max(1e-9, *(slope(j) for j in above if not stages[j].exact))


class _Silhouettes:
    """Mean silhouettes of the probe's first rows. Neighbouring k differ in few labels, so sums carry over."""

    def __init__(self, distances: np.ndarray, pull: np.ndarray) -> None:
        self._distances, self._pull, self._count = distances, pull / pull.max(), len(pull)
        self._labels = np.zeros(len(pull), np.int64)
        self._sums = (self._pull @ self._distances)[None]
        self._peaks = self._sums.copy()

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
        return float(pull @ ratios(inner, means.min(axis=0), rest <= 0) / pull.sum())

    def _relabel(self, labels: np.ndarray, k: int) -> None:
        old, self._labels = self._labels, labels
        moved = np.flatnonzero(labels != old)
        touched = np.union1d(labels[moved], old[moved])
        if k > len(self._sums):
            self._sums, self._peaks = (np.pad(a, ((0, 2 * k), (0, 0))) for a in (self._sums, self._peaks))
        signs = (touched[:, None] == labels[moved]).astype(float) - (touched[:, None] == old[moved])
        self._sums[touched] += self._weighted(signs, moved)
        self._peaks[touched] = np.maximum(self._peaks[touched], self._sums[touched])
        # A sum that has lost its digits, as when a remote row leaves, starts afresh.
        for cluster in touched[(self._sums[touched] < 1e-6 * self._peaks[touched]).any(axis=1)]:
            members = np.flatnonzero(labels == cluster)
            self._sums[cluster] = self._peaks[cluster] = self._weighted(np.ones((1, len(members))), members)

    def _weighted(self, signs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        factors, total = signs * self._pull[rows], np.zeros((len(signs), self._count))
        for span in spans(len(rows), 32):
            total += factors[:, span] @ self._distances[rows[span]]
        return total
