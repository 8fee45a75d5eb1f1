"""The sparse kernel's face. See `Kernel` for what each method promises."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Brackets, Counts, Seeder, Tally
from ..census import census
from .gaps import Gaps
from .ledger import Ledger
from .rows import Centers, Rows
from .seeder import SparseSeeder

_NO_MEDIANS = 'metric="manhattan" needs dense rows. Pass X.toarray(), or use "euclidean" or "cosine".'


class SparseKernel:
    """`block` may be swapped for a tidied copy."""

    def __init__(self, block: Block, loops: type[Rows] = Rows, lasting: bool = True) -> None:
        if not block.metric.additive:
            raise ValueError(_NO_MEDIANS)
        self.name = "portable" if loops is Rows else "tuned"
        rows = loops(block.X, block.metric.unit, block.threads, lasting)
        if rows.repeats or (block.metric.unit and not (rows.least > 1e-100 and rows.scales.min() > 1e-100)):
            rows.close()
            block = _tidied(block)
            rows = loops(block.X, block.metric.unit, block.threads, lasting)
        if rows.norms.all():
            block.blank = None  # which spares a pass over X
        self.block, self._rows = block, rows
        self._gaps = Gaps(block, rows)
        self._ledger = Ledger(block, rows, self._gaps)
        self._centers: Centers
        longest = rows.longest
        self._sound = longest * min(block.heaviest, 1) > 1e-260 and longest < block.ceiling**2

    def _see(self, centers: Array) -> Centers:
        self._check()
        offered = self._ledger.offered
        return offered if offered and offered.values is centers else self._gaps.see(centers)

    def _check(self) -> None:
        if not self._sound:  # the norms do not vouch for the values
            _ = self.block.peak

    def assign(self, centers: Array) -> Tally:
        self._centers = seen = self._see(centers)
        self._labels = self._gaps.nearest(seen, tracked=self._rows.lasting)
        return self._ledger.tally(self._labels, seen)

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        return self._ledger.means(centers, tally)

    def labels(self) -> Array:
        return self._labels.copy()

    def costs(self) -> Array:
        return self._costs_to(self._labels, self._centers)

    def runner_up(self) -> tuple[Array, Array]:
        labels = self._gaps.nearest(self._centers, barred=self._labels)
        return labels, self._costs_to(labels, self._centers)

    def _costs_to(self, labels: Array, centers: Centers) -> Array:
        block = self.block
        costs = self._gaps.to(np.arange(block.n), labels, centers) * block.metric.cost_factor
        if block.blank is not None:
            costs[block.blank] = 1
        return costs

    def medians(self) -> Array:
        raise ValueError(_NO_MEDIANS)

    def count(self, brackets: Brackets) -> Counts:
        raise ValueError(_NO_MEDIANS)

    def predict(self, centers: Array) -> Array:
        return self._gaps.nearest(self._see(centers))

    def conclude(self, centers: Array) -> Tally:
        self._ledger.clear()
        self._centers = seen = self._see(centers)
        self._labels = self._gaps.nearest(seen)
        return census(self.block, self._labels, self.costs(), seen.k)

    def cost(self, centers: Array) -> float:
        return self.conclude(centers).cost

    def distances(self, centers: Array, dtype: Any) -> Array:
        block = self.block
        out = np.empty((block.n, len(centers)), dtype)
        for span, gaps in self._gaps.to_all(self._see(centers)):
            out[span] = block.metric.distance(gaps)
        if block.blank is not None:
            out[block.blank] = 1
        return out

    def seeder(self) -> Seeder:
        self._check()
        return SparseSeeder(self.block, self._rows, self._gaps)

    def forget(self) -> None:
        """Nothing goes, as the same buffers serve the next k."""

    def close(self) -> None:
        self._ledger.clear()
        self._rows.close()


def _tidied(block: Block) -> Block:
    """A copy with repeated columns summed and, under cosine, rows whose squares stay in range."""
    X = block.X.copy()
    X.has_canonical_format = X.has_sorted_indices = False
    X.sum_duplicates()
    if block.metric.unit and X.dtype == np.float64:
        _ = replace(block, X=X).peak  # refuses what cannot be scaled
        X.data = np.ldexp(X.data, np.repeat(-np.frexp(abs(X).max(axis=1).toarray())[1], np.diff(X.indptr)))
    return replace(block, X=X)
