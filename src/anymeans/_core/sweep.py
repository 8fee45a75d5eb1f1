"""Clusterings for a whole range of k, each started from its neighbour's answer.

The search floats (Pudil et al. 1994): it splits clusters to go up, and steps back down whenever merging
two of them beats what it had for the smaller k.
"""

import operator
from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array, to_host
from .contract import Kernel, Source
from .fit import Plan, fit
from .lloyd import Descent, Watcher, descend
from .picking import random_rows
from .refine import refine
from .splitting import Split, best_split, farthest_row, merged
from .stopping import Stopping

_WORTHWHILE = 1e-3  # a smaller relative gain is kept, but does not send the search back


@dataclass(eq=False)
class Stage:
    """The best clustering so far for one k."""

    descent: Descent
    weights: np.ndarray  # each cluster's pull
    costs: np.ndarray  # each cluster's cost, less the part that no centre could lower
    labels: np.ndarray  # of the probe's rows
    polished: bool = False
    grown: bool = False
    shrunk: bool = False
    ahead: bool = False  # it has gained from a refinement that its neighbours have not seen

    @property
    def exact(self) -> bool:
        """Every row is on its centre."""
        return not self.costs.any()


class Sweep:
    """`stages` holds a clustering for k = 1 and each k reached. `probe` is a random sample of row numbers."""

    def __init__(self, source: Source, plan: Plan, watch: Watcher | None, probe_size: int) -> None:
        self.source, self._plan, self._watch = source, plan, watch
        self.stages: dict[int, Stage] = {}
        self.stopped = False
        self._ks = [1]
        self._splits: dict[int, Split] = {}
        # Only costs are compared on the way, and they settle long before the centres do.
        tol = plan.stopping.tol
        self._stopping = Stopping(
            "cost", tol * (1 if plan.stopping.rule == "cost" else 3), plan.stopping.max_iter
        )

        self.probe = plan.rng.permutation(
            random_rows(source, min(source.n, probe_size), plan.rng, weighted=False)
        )
        start = source.rows(self.probe[:1] if len(self.probe) else np.zeros(1, np.int64))
        descent = descend(source, source.metric.project(start, source.dtype), self._stopping)
        self.pull = source.reduce(operator.add, _pull_at, self.probe)
        self.rows = sum(source.map(_pulling_rows))
        self._offer(descent, polished=True)

    def cover(self, ks: Iterable[int]) -> None:
        """Reach each of `ks`, unless the rows run out or the watcher stops the search."""
        for k in sorted(set(ks) - set(self._ks)):
            insort(self._ks, k)
        self._float()

    def restart(self, k: int) -> None:
        """Try the plan's own starts at k."""
        if not self.stopped:
            self._offer(
                fit(self.source, replace(self._plan, k=k, refine=False, sample_size=None), self._watch)
            )
            self._float()

    def polish(self, k: int) -> None:
        """Bring k to the standard of a fit of its own, and pass any gain on to its neighbours."""
        plan, stage = self._plan, self.stages[k]
        if stage.polished or self.stopped:
            return
        descent = descend(self.source, stage.descent.centers, plan.stopping, self._watch)
        if plan.refine and descent.converged and not descent.stopped:
            thorough = plan.refine == "thorough"
            descent = refine(self.source, descent, plan.stopping, plan.rng, self._watch, thorough=thorough)
        gains = self._offer(descent, polished=True)
        self.stages[k].ahead = gains
        self._float()

    def _float(self) -> None:
        i = 0
        while i < len(self._ks) and self._ks[i] in self.stages and not self.stopped:
            stage = self.stages[self._ks[i]]
            if not stage.shrunk and i > 1:
                stage.shrunk = True
                if self._shrink(stage, self._ks[i - 1]):
                    i -= 1
                    continue
            if not (stage.grown or stage.exact or self.stopped) and i + 1 < len(self._ks):
                stage.grown = True
                self._grow(stage, self._ks[i + 1])
            i += 1

    def _stage(self, descent: Descent) -> Stage:
        source = self.source
        source.assign(descent.centers)
        weights, costs = to_host(descent.tally.weights), np.array(to_host(descent.tally.costs))
        if idle := source.blank_cost:
            costs[0] = costs[0] - idle if costs[0] > idle * (1 + 1e-12) else 0
        if source.metric.additive:
            centers = to_host(descent.centers)
            rounding = (4 * np.finfo(centers.dtype).eps if source.metric.unit else 4e-16) ** 2
            costs[costs <= rounding * weights * np.square(centers, dtype=np.float64).sum(axis=1)] = 0
        labels = source.reduce(operator.add, _labels_at, self.probe).astype(np.min_scalar_type(len(costs)))
        return Stage(descent.without_sums(), weights, costs, labels)

    def _offer(self, descent: Descent, polished: bool = False) -> bool:
        """Keep `descent` if it is the best for its k, and say whether it gains much."""
        self.stopped |= descent.stopped
        k = descent.centers.shape[0]
        old = self.stages.get(k)
        gains = old is None or descent.cost < self._to_beat(old)
        if (
            old is None
            or gains
            or polished
            or (descent.cost < old.descent.cost * (1 - 1e-9) and not old.polished)
        ):
            stage = self.stages[k] = self._stage(descent)
            stage.polished = polished
            if old is not None and not gains:
                stage.grown, stage.shrunk = old.grown, old.shrunk
        return gains

    def _to_beat(self, stage: Stage) -> float:
        return stage.descent.cost - _WORTHWHILE * float(stage.costs.sum())

    def _put(self, centers: np.ndarray) -> Array:
        source = self.source
        return source.metric.project(source.home.put(centers, source.home.wide), source.dtype)

    def _shrink(self, stage: Stage, k: int) -> bool:
        source, wanted = self.source, self._to_beat(self.stages[k])
        centers, added = merged(_host_centers(stage), stage.weights, k)
        # Usually the merge must win at once. But a lead over its neighbours would pass for a bend at this k.
        merged_cost = stage.descent.cost + added * source.metric.cost_factor
        if not stage.ahead and source.metric.additive and merged_cost >= wanted:
            return False
        start = self._put(centers)
        if not stage.ahead and source.assign(start).cost >= wanted:
            return False
        gains = self._offer(descend(source, start, self._stopping, self._watch))
        self.stages[k].ahead = gains and stage.ahead
        return gains

    def _grow(self, stage: Stage, k: int) -> None:
        while True:
            size = len(stage.costs)
            # In a long stride, few enough are split at once that only the deserving are.
            centers = self._split(stage, min(k - size, 1 + size // 4))
            if len(centers) == size:
                return
            descent = descend(self.source, self._put(centers), self._stopping, self._watch)
            if len(centers) == k:
                self._offer(descent)
                return
            stage = self._stage(descent)
            if descent.stopped:
                self.stopped = True
                return
            if stage.exact:  # the distinct rows ran out on the way, so this is the answer
                self._ks.insert(bisect_left(self._ks, len(centers)), len(centers))
                self.stages[len(centers)] = stage
                return

    def _split(self, stage: Stage, count: int) -> np.ndarray:
        """The stage's centres, with the `count` clusters that gain most by it cut in two."""
        centers = _host_centers(stage)
        gains: list[tuple[float, int]] = []
        for j in np.argsort(-stage.costs, stable=True).tolist():
            cost, weight = float(stage.costs[j]), float(stage.weights[j])
            if cost == 0 or weight == 0 or (len(gains) >= count and cost <= -gains[count - 1][0]):
                break
            known = self._splits.get(j)
            if known is None or not known.holds_for(self.source.metric, centers[j], cost, weight):
                own = np.flatnonzero(stage.labels == j)
                self._splits[j] = best_split(
                    self.source, self.probe[own], self.pull[own], centers[j].copy(), cost, weight
                )
            insort(gains, (-self._splits[j].share * cost, j))

        added = []
        for _, j in gains[:count]:
            halves = self._splits.pop(j).halves
            if halves is None:
                self.source.assign(stage.descent.centers)
                added.append(farthest_row(self.source, j))
            else:
                centers[j] = halves[0]
                added.append(halves[1:])
        return np.concatenate([centers, *added])


def _host_centers(stage: Stage) -> np.ndarray:
    return np.array(to_host(stage.descent.centers), np.float64)


def _at(kernel: Kernel, values: Array | None, rows: np.ndarray, dtype: type) -> np.ndarray:
    """`values` at those of `rows` that are in this block, and zero at the others. None means all ones."""
    block = kernel.block
    found: np.ndarray = np.zeros(len(rows), dtype)
    here = (rows >= block.start) & (rows < block.start + block.n)
    index = block.place.put(rows[here] - block.start, block.place.index)
    found[here] = 1 if values is None else to_host(block.place.xp.take(values, index))
    return found


def _labels_at(kernel: Kernel, rows: np.ndarray) -> np.ndarray:
    return _at(kernel, kernel.labels(), rows, np.int32)


def _pull_at(kernel: Kernel, rows: np.ndarray) -> np.ndarray:
    return _at(kernel, kernel.block.pull, rows, np.float64)


def _pulling_rows(kernel: Kernel) -> int:
    block = kernel.block
    return block.n if block.pull is None else int(block.place.xp.count_nonzero(block.pull))
