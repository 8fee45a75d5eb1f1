"""The portable kernel's face. See `Kernel` for what each method promises."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ..._core.arrays import Array, gathered
from ..._core.block import Block
from ..._core.contract import Brackets, Counts, Seeder, Tally
from .counts import count_bins
from .gaps import all_gaps
from .ledger import Ledger
from .medians import cluster_medians
from .nearest import Nearest, is_few
from .seeder import PortableSeeder
from .sums import weighted_total


class PortableKernel:
    name = "portable"

    def __init__(self, block: Block) -> None:
        self.block = block
        self._ledger: Ledger | None = None
        self._centers: Array = None
        self._labels: Array = None

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.block)

    def assign(self, centers: Array) -> Tally:
        self._centers, seen = centers, self.block.see(centers)
        self._labels = self._nearest(seen)
        return self._tally(self._labels, seen)

    def conclude(self, centers: Array) -> Tally:
        return self.assign(centers)

    def _tally(self, labels: Array, seen: Array) -> Tally:
        if self._ledger is None or self._ledger.k != seen.shape[0]:
            self._ledger = Ledger(self.block, seen.shape[0])
        return self._ledger.tally(labels, seen)

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        return None

    def labels(self) -> Array:
        return self.block.place.xp.asarray(self._labels, copy=True)

    def costs(self) -> Array:
        return self._costs_to(self.labels(), self._centers)

    def runner_up(self) -> tuple[Array, Array]:
        labels = self._nearest(self.block.see(self._centers), barred=self.labels())
        return labels, self._costs_to(labels, self._centers)

    def cost(self, centers: Array) -> float:
        return weighted_total(self.block, self._costs_to(self.predict(centers), centers))

    def _costs_to(self, labels: Array, centers: Array) -> Array:
        block, xp, centers = self.block, self.block.place.xp, self.block.see(centers)

        def costs(span: slice) -> Array:
            own = xp.take(centers, xp.astype(labels[span], block.place.index), axis=0)
            gaps = block.metric.gap(block.run(span), own)
            if not block.metric.unit:
                return gaps
            gaps = gaps * block.metric.cost_factor
            return gaps if block.blank is None else xp.where(block.blank[span], xp.ones_like(gaps), gaps)

        return gathered(block.n, ((span, costs(span)) for span in block.spans(block.d)))

    def medians(self) -> Array:
        return cluster_medians(self.block, self.labels(), self._centers.shape[0])

    def count(self, brackets: Brackets) -> Counts:
        return count_bins(self.block, self.labels(), brackets)

    def predict(self, centers: Array) -> Array:
        return self._nearest(self.block.see(centers))

    def _all_gaps(self, seen: Array) -> Iterator[tuple[slice, Array]]:
        block = self.block
        return all_gaps(
            block, seen, None if is_few(block.n, seen.shape[0], block.d) else self._nearest.origin
        )

    def distances(self, centers: Array, dtype: Any) -> Array:
        block, xp = self.block, self.block.place.xp
        _ = block.peak

        def finished(span: slice, gaps: Array) -> Array:
            distances = xp.astype(block.metric.distance(gaps), dtype, copy=False)
            if block.blank is None:
                return distances
            return xp.where(block.blank[span][:, None], xp.ones_like(distances), distances)

        runs = self._all_gaps(block.see(centers))
        return gathered(block.n, ((span, finished(span, gaps)) for span, gaps in runs))

    def seeder(self) -> Seeder:
        _ = self.block.peak
        return PortableSeeder(self.block, self._all_gaps)

    def forget(self) -> None:
        self._ledger = self._labels = None

    def close(self) -> None:
        self.forget()
        self.__dict__.pop("_nearest", None)
