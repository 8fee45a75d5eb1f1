"""The k-means++ state of one block."""

from collections.abc import Callable, Iterator

import array_api_compat as compat
import numpy as np

from ..._core.arrays import Array, gathered, to_host
from ..._core.block import Block
from .draws import Draws, run_totals


def costs_of(block: Block, gaps: Array, rows: np.ndarray) -> np.ndarray:
    place = block.place
    return to_host(place.xp.take(gaps, place.put(rows, place.index))) * block.metric.cost_factor


class PortableSeeder:
    """See `Seeder`. `all_gaps(centers)` yields the gaps from runs of rows to those centres."""

    def __init__(self, block: Block, all_gaps: Callable[[Array], Iterator[tuple[slice, Array]]]) -> None:
        self._block, self._all_gaps, self._xp = block, all_gaps, block.place.xp
        self._gaps: Array | None = None
        self._draws: Draws | None = None
        self._weigh(block.place.full(block.n, 1))

    def _weigh(self, gaps: Array) -> None:
        block, xp = self._block, self._xp
        masses = gaps if block.pull is None else gaps * block.pull
        if compat.is_cupy_array(masses):
            self._draws = Draws(block, gaps, run_totals(block, masses))
            self._total = self._draws.total
            return
        if block.home is not block.place:  # a running sum in float32 would stall
            masses = block.home.put(masses, block.home.wide)
            xp = block.home.xp
        self._running: Array = xp.cumulative_sum(masses)
        self._total = float(self._running[-1])

    def mass(self) -> float:
        return self._total * (1 if self._gaps is None else self._block.metric.cost_factor)

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        if self._draws is not None:
            return self._draws(fractions)
        home = self._block.home
        targets = np.minimum(fractions * self._total, np.nextafter(self._total, 0))
        return to_host(home.xp.searchsorted(self._running, home.put(targets), side="right")).astype(np.int64)

    def costs(self, rows: np.ndarray) -> np.ndarray:
        return costs_of(self._block, self._gaps, rows)

    def gains(self, candidates: Array, places: np.ndarray | None = None) -> np.ndarray:
        block, xp, total = self._block, self._xp, 0
        assert self._gaps is not None
        for span, gaps in self._all_gaps(block.see(candidates)):
            now = self._gaps[span][:, None]
            saved = now - xp.minimum(now, gaps)
            total = total + xp.sum(saved if block.pull is None else saved * block.pull[span][:, None], axis=0)
        return to_host(total) * block.metric.cost_factor

    def add(self, candidates: Array, index: int) -> None:
        block = self._block
        self._running = self._draws = None  # to make room
        gaps = self._gaps_to(block.see(candidates[index : index + 1, :]))
        self._gaps = gaps = gaps if self._gaps is None else self._xp.minimum(self._gaps, gaps)
        self._weigh(gaps)

    def _gaps_to(self, center: Array) -> Array:
        block = self._block
        return gathered(block.n, ((s, block.metric.gap(block.run(s), center)) for s in block.spans(block.d)))
