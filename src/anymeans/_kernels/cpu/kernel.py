"""The tuned CPU kernel's face. See `Kernel` for what each method promises."""

from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Seeder, Tally
from ..portable import PortableKernel
from .codes import Codes
from .jit import Entry
from .ledger import Ledger
from .own import OwnCosts, own_costs
from .panels import Panels, group_shape, nearby_order
from .processor import HAS_INT8, LANES
from .rows import Rows
from .scratch import CHANGED, DOTS, GAPS, MOST_GROUPS, MOST_ROWS, REREAD, STEP, WILD, Scratch
from .search import Search, search_tile
from .seeder import CpuSeeder
from .structs import Struct, aligned
from .team import Team

import os

_NARROW_FROM = int(
    os.environ.get("NARROW", 48)
)  # columns; with fewer, int8 saves less than its rereading costs
_GROUP_WORDS = int(os.environ.get("GW", 64))  # a group's dot products must outweigh the upkeep of its bounds
_TILE_BYTES = int(os.environ.get("TB", 2**19))
_LARGEST_GROUP = 2**14  # leaves a key enough digits beside its index


class CpuKernel(PortableKernel):
    """With `mirror`, sums that would be rounded go to the portable ledger, so both kernels always agree."""

    name = "tuned"

    def __init__(self, block: Block, *, mirror: bool = False) -> None:
        super().__init__(block)
        self._mirror = mirror
        self._rows = rows = Rows(block.X, block.metric.name, block.weights)
        tile = max(4 * STEP, min(MOST_ROWS, _TILE_BYTES // rows.d, rows.n // 8)) // STEP * STEP
        self._codes = Codes(block, rows, tile)
        self._codes.use(narrow=HAS_INT8 and rows.d >= _NARROW_FROM)
        self._team = Team(block.threads, partial(Scratch, rows, tile))
        self._search: Search | None = None
        self._sums: Ledger | None = None
        self._scattered = False  # the groups no longer reflect where the centres are
        self._regret = 0.0  # cycles that int8 has cost over int16
        self._cycles = 0.0  # of the last search

    def assign(self, centers: Array) -> Tally:
        codes, search, n = self._codes, self._search, self.block.n
        self._reconsider_format()
        codes.keep()
        restart = search is None or search.panels.k != len(centers)
        if search is None:
            search = self._search = self._new_search(tracked=True)
        if restart or search.panels.narrow != codes.narrow or (self._scattered and search.panels.groups > 1):
            groups = self._groups(len(centers), tracked=True)
            size, groups = group_shape(len(centers), groups)
            order = nearby_order(centers, size) if groups > 1 and not restart else None
            search.panels = search.bounds = None
            search.panels = Panels(codes, Rows(centers, self.block.metric.name), groups, order)
            search.bounds = aligned(len(search.labels) * (groups + 1), np.float32, zeroed=False)
            search.fresh = True
        self._centers = centers
        search.panels.pack(self._team, centers)
        changed = self._sweep(search_tile, search, len(centers), fresh=search.fresh)
        changed = n if restart else changed
        search.fresh, self._scattered = False, restart or (2 * changed > n and not self._scattered)

        if restart or self._sums is None:
            self._sums = Ledger(self._rows, len(centers), codes.tile)
            self._sums.labels, self._sums.moves, self._sums.move_counts = (
                search.labels,
                search.moves,
                search.move_counts,
            )
        if self._sums.__dict__.get("centers") is not search.panels.exact:
            self._sums.centers = search.panels.exact
        tally = self._sums.tally(self._team, changed)
        if self._mirror and self._sums.rounded:
            return self._tally(self.labels(), self.block.see(centers))._replace(changed=changed)
        return tally

    def labels(self) -> Array:
        assert self._search is not None
        return self._search.labels[: self.block.n].copy()

    def predict(self, centers: Array) -> Array:
        return self._search_once(centers, None)

    def runner_up(self) -> tuple[Array, Array]:
        assert self._search is not None
        labels = self._search_once(self._centers, self._search.labels)
        return labels, self._costs_to(labels)

    def _costs_to(self, labels: Array) -> Array:
        assert self._search is not None
        rows, codes = self._rows, self._codes
        job = OwnCosts(
            rows=rows, tile=codes.tile, labels=labels, centers=self._search.panels.exact, out=np.empty(rows.n)
        )
        self._team.run(own_costs, job, codes.tiles, rows.n * (rows.d + 15))
        return job.out

    def seeder(self) -> Seeder:
        self._codes.keep()
        return CpuSeeder(self._codes, self._team, self._seeding_sweep)

    def close(self) -> None:
        super().close()
        self._team.close()
        self._search = self._sums = None
        self._codes.use(narrow=self._codes.narrow)

    def _new_search(self, *, tracked: bool) -> Search:
        codes = self._codes
        padded = codes.tiles * codes.tile
        search = Search(codes=codes, labels=np.zeros(padded, np.int32), fresh=True, tracked=tracked)
        if tracked:
            search.moves, search.move_counts = np.empty(padded, np.int32), np.zeros(codes.tiles, np.int32)
        return search

    def _search_once(self, centers: Array, barred: np.ndarray | None) -> np.ndarray:
        search = self._new_search(tracked=False)
        search.barring, search.barred = barred is not None, barred
        search.panels = Panels(
            self._codes, Rows(centers, self.block.metric.name), self._groups(len(centers), tracked=False)
        )
        search.panels.pack(self._team, centers)
        self._sweep(search_tile, search, len(centers), fresh=True)
        return search.labels[: self.block.n]

    def _groups(self, k: int, *, tracked: bool) -> int:
        """As many groups as pay for their bounds, and as the memory promise has room for."""
        block, width = self.block, self._codes.width
        groups = -(-k // LANES) * (width + 8) // (_GROUP_WORDS if tracked else 4 * _GROUP_WORDS)
        if tracked:
            spare = 0.7 * block.d * max(4, block.X.itemsize) - 4 * width if block.resident else 12
            groups = min(groups, int(spare + 2**24 / block.n) // 4)
        return max(1, -(-k // _LARGEST_GROUP), min(groups, MOST_GROUPS))

    def _seeding_sweep(self, entry: Entry, job: Struct, k: int) -> None:
        self._sweep(entry, job, k, fresh=True)

    def _sweep(self, entry: Entry, job: Struct, k: int, *, fresh: bool) -> int:
        """Run a task that opens each tile. Returns the number of labels that changed."""
        codes, rows = self._codes, self._rows
        dense = rows.n * -(-k // LANES) * (codes.width + 8) * 0.6
        cycles = (dense if fresh else self._cycles) + rows.n * (4 if codes.ready else rows.d + 30)
        self._team.run(entry, job, codes.tiles, cycles)
        counts = sum(scratch.counts for scratch in self._team.scratches).tolist()
        for scratch in self._team.scratches:
            scratch.counts[:] = 0
        if counts[WILD]:
            codes.check()
            return self._sweep(entry, job, k, fresh=fresh)
        codes.ready = codes.kept
        filtering, rereading = (
            0.6 * counts[DOTS],
            counts[REREAD] * (rows.d + 60) + counts[GAPS] * (rows.d / 4 + 20),
        )
        self._cycles = filtering + rereading
        self._regret = max(0, self._regret + rereading - 2 * filtering)
        self.counts = counts
        return int(counts[CHANGED])

    def _reconsider_format(self) -> None:
        if self._codes.narrow and self._regret > 4 * self.block.n * self.block.d:
            self._codes.use(narrow=False)
