"""The tuned CPU kernel's face. See `Kernel` for what each method promises."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Brackets, Counts, Seeder, Tally
from ..census import census
from ..portable import PortableKernel
from . import boxes
from .boxes.atlas import Atlas
from .boxes.finder import Finder
from .costs import nearest_costs, own_costs, total_cost
from .counts import count_bins
from .distances import all_distances
from .ledger import Ledger
from .means import Means
from .medians import cluster_medians
from .rows import Rows
from .seeder import CpuSeeder
from .sweeper import Sweeper
from .tracker import Tracker

_WIDEST_STRIP = 2**14  # columns; past this a strip of centres outgrows the cache, and the memory promise
_WORKING_BYTES = 20  # a row, for its costs and what the caller makes of them


class CpuKernel(PortableKernel):
    """With `mirror`, the few steps whose last bit could differ are left to the portable kernel."""

    name = "tuned"

    def __init__(self, block: Block, *, mirror: bool = False) -> None:
        super().__init__(block)
        self._mirror = mirror
        self._sweeper = Sweeper(block)
        if block.n > block.chunk:
            block.threads = self._sweeper.team.size  # for `by_runs`
        self._tracker: Any = None
        self._sums: Any = None
        self._means: Means | None = None
        self._boxed = boxes.suits(block)

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self._sweeper)

    def assign(self, centers: Array) -> Tally:
        block, codes, restart = self.block, self._sweeper.codes, not self._follows(centers)
        if restart:
            self._tracker = self._sums = None  # let go before allocating
            if self._boxed and len(centers) <= boxes.MOST_CENTERS:
                self._tracker = Finder(self._sweeper, self._atlas, len(centers))
            else:
                self._close_atlas()
                self._tracker = Tracker(self._sweeper, tracked=True)
            self._sums = Ledger(self._tracker.trail, len(centers), watchful=self._mirror)
        self._centers = centers
        if block.fitting and isinstance(self._tracker, Tracker):
            self._sweeper.stay()
        team, streams = self._sweeper.team, self._sweeper.streams
        # On disk the sums keep just behind the search, or they would read the file a second time.
        changed = self._tracker.follow(
            centers, partial(self._sums.move_runs, team, codes) if streams else None
        )
        tally = self._sums.tally(team, block.n if restart else changed, moved=streams)
        if block.metric.unit and codes.ready and "blank" not in vars(block):
            block.blank = codes.blank()  # which spares a pass over X on one thread
        if self._sums.doubtful:
            return self._tally(self.labels(), block.see(centers))._replace(changed=tally.changed)
        return tally

    def _follows(self, centers: Array) -> bool:
        return self._sums is not None and len(self._centers) == len(centers)

    def conclude(self, centers: Array) -> Tally:
        if self._tracker is not None:
            self._tracker.keep_groups()
        if self._mirror or self._follows(centers):
            return self.assign(centers)
        self._tracker = self._sums = None
        self._make_room()
        self._tracker, costs = nearest_costs(self._sweeper, centers)
        self._centers = centers
        return census(self.block, self._tracker.labels, costs, len(centers))

    def _make_room(self) -> None:
        self._sweeper.codes.make_room(_WORKING_BYTES)
        if self._boxed and not boxes.fits(self.block, _WORKING_BYTES):
            self._close_atlas()

    def _close_atlas(self) -> None:
        if isinstance(self._tracker, Finder):
            self._tracker.forget()
        if "_atlas" in vars(self):
            self._atlas.close()

    def means(self, centers: Array, tally: Tally) -> tuple[Array, float] | None:
        metric = self.block.metric
        if not metric.additive:
            return None
        if self._means is None:
            self._means = Means(old=Rows(centers, "euclidean"), unit=metric.unit)
        return self._means.find(self._sweeper.team, centers, tally)

    def labels(self) -> Array:
        return self._tracker.copy_labels()

    def predict(self, centers: Array) -> Array:
        tracker = Tracker(self._sweeper, tracked=False)
        tracker.follow(centers)
        return tracker.labels

    def costs(self) -> Array:
        self._make_room()
        return self._costs_to(self._tracker.labels, self._centers)

    def runner_up(self) -> tuple[Array, Array]:
        self._make_room()
        tracker = Tracker(self._sweeper, tracked=False, barred=self._tracker.labels)
        tracker.follow(self._centers)
        return tracker.labels, self._costs_to(tracker.labels, self._centers)

    def _costs_to(self, labels: Array, centers: Array) -> Array:
        return own_costs(self._sweeper, centers, labels)

    def cost(self, centers: Array) -> float:
        return total_cost(self._sweeper, centers)

    def medians(self) -> Array:
        if self._mirror and self.block.weights is not None:
            return super().medians()
        self._make_room()
        return cluster_medians(self._sweeper.team, self.block, self._tracker.labels, self._centers)

    def count(self, brackets: Brackets) -> Counts:
        return count_bins(self._sweeper, self._tracker.labels, brackets)

    def distances(self, centers: Array, dtype: Any) -> Array:
        block = self.block
        if self._mirror or block.d > _WIDEST_STRIP:
            return super().distances(centers, dtype)
        _ = block.peak
        return all_distances(self._sweeper, block.see(centers), np.dtype(dtype))

    def seeder(self) -> Seeder:
        if self._tracker is not None:
            self._tracker.forget()
        if self.block.metric.unit:  # whose first rounds need codes
            self._close_atlas()
        return CpuSeeder(self._sweeper, (lambda: self._atlas) if self._boxed else None)

    def forget(self) -> None:
        super().forget()
        self._tracker = self._sums = self._means = None

    def close(self) -> None:
        super().close()
        self._sweeper.close()
        vars(self).pop("_atlas", None)
