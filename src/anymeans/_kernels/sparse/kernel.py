"""The sparse kernel's face. See `Kernel` for what each method promises."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Brackets, Counts, Seeder, Tally
from .gaps import Gaps
from .ledger import Ledger
from .rows import Centers, Rows
from .seeder import SparseSeeder

_NO_MEDIANS = 'metric="manhattan" needs dense rows. Pass X.toarray(), or use "euclidean" or "cosine".'


class SparseKernel:
    """`block` may be swapped for a tidied copy. `lasting` says that many assignments will follow."""

    def __init__(self, block: Block, loops: type[Rows] = Rows, lasting: bool = True) -> None:
        if not block.metric.additive:
            raise ValueError(_NO_MEDIANS)
        self.name = "portable" if loops is Rows else "tuned"
        rows = loops(block.X, block.metric.unit, block.threads)
        if rows.repeats or (block.metric.unit and not (rows.least > 1e-100 and rows.scales.min() > 1e-100)):
            rows.close()
            block = _tidied(block)
            rows = loops(block.X, block.metric.unit, block.threads)
        self.block, self._rows, self._lasting = block, rows, lasting
        self._gaps = Gaps(block, rows)
        self._given: Array = None
        self._centers: Centers
        self._ledger: Ledger | None = None
        self._moved: tuple[Array, Centers] | None = None

    def assign(self, centers: Array) -> Tally:
        _ = self.block.peak
        before = self._centers.values if self._ledger and self._ledger.k == len(centers) else None
        moved = self._moved
        seen = self._gaps.see(moved[1] if moved and moved[0] is centers else centers, before)
        self._given, self._centers, self._moved = centers, seen, None
        self._labels = self._gaps.nearest(seen, lasting=self._lasting)
        if self._ledger is None or self._ledger.k != seen.k:
            self._ledger = Ledger(self.block, self._rows, self._gaps, seen.k, self._lasting)
        return self._ledger.tally(self._labels, seen)

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        """See `Source.means`. The pass that finds them also finds what the next `assign` needs."""
        sweep, stays = self._rows.sweep, tally.costs == 0
        sums, over = tally.sums, tally.weights
        if self.block.metric.unit:
            over = np.sqrt(sweep(sums).norms)
        if not (tally.weights.all() and over.min() > 1e-100 and over.max() < 1e100):
            return None
        widened = centers is self._given and not self.block.metric.unit
        before = self._centers.values if widened else np.require(centers, np.float64, ["C", "A"])
        moved = sweep(sums, over=over, narrow=centers.dtype == np.float32, facing=before)
        if stays.any():
            moved.values[stays], moved.norms[stays] = before[stays], sweep(before[stays]).norms
            moved.cross[stays] = 0
        self._moved = moved.values.astype(centers.dtype, copy=False), moved
        return self._moved[0], float(moved.cross.sum())

    def labels(self) -> Array:
        return self._labels.copy()

    def costs(self) -> Array:
        return self._costs_to(self._labels)

    def runner_up(self) -> tuple[Array, Array]:
        labels = self._gaps.nearest(self._centers, barred=self._labels)
        return labels, self._costs_to(labels)

    def _costs_to(self, labels: Array) -> Array:
        block = self.block
        costs = self._gaps.to(np.arange(block.n), labels, self._centers) * block.metric.cost_factor
        if block.blank is not None:
            costs[block.blank] = 1
        return costs

    def medians(self) -> Array:
        raise ValueError(_NO_MEDIANS)

    def count(self, brackets: Brackets) -> Counts:
        raise ValueError(_NO_MEDIANS)

    def predict(self, centers: Array) -> Array:
        _ = self.block.peak
        return self._gaps.nearest(self._gaps.see(centers))

    def conclude(self, centers: Array) -> Tally:
        return self.assign(centers)

    def cost(self, centers: Array) -> float:
        return float(self.assign(centers).costs.sum())

    def distances(self, centers: Array, dtype: Any) -> Array:
        block, _ = self.block, self.block.peak
        out = np.empty((block.n, len(centers)), dtype)
        for span, gaps in self._gaps.to_all(self._gaps.see(centers)):
            out[span] = block.metric.distance(gaps)
        if block.blank is not None:
            out[block.blank] = 1
        return out

    def seeder(self) -> Seeder:
        _ = self.block.peak
        return SparseSeeder(self.block, self._rows, self._gaps)

    def close(self) -> None:
        self._ledger = self._moved = None
        self._rows.close()


def _tidied(block: Block) -> Block:
    """A copy with repeated columns summed and, under cosine, rows whose squares stay in range."""
    X = block.X.copy()
    X.has_canonical_format = False
    X.sum_duplicates()
    if block.metric.unit and X.dtype == np.float64:
        _ = replace(block, X=X).peak  # refuses what cannot be scaled
        X.data = np.ldexp(X.data, np.repeat(-np.frexp(abs(X).max(axis=1).toarray())[1], np.diff(X.indptr)))
    return replace(block, X=X)
