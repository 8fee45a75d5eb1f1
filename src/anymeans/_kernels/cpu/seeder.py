"""The k-means++ state of one block."""

import numpy as np

from .lots import TRIALS
from .measurer import WIDEST, Measurer, row_cycles
from .processor import LANES
from .scratch import MOST_ROWS
from .sifter import Sifter
from .structs import aligned
from .sweeper import Sweeper


class CpuSeeder:
    """See `Seeder`. The first candidates win many rows, so all are measured. Later the filter may pay."""

    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper, self._block, self._added = sweeper, sweeper.codes.block, 0
        gaps = aligned(self._block.n + MOST_ROWS, np.float64)
        measured = not self._block.metric.unit and self._block.d <= WIDEST
        self._method = Measurer(sweeper, gaps) if measured else Sifter(sweeper, gaps, 0)
        self._tried: np.ndarray | None = None

    def mass(self) -> float:
        factor = self._block.metric.cost_factor if self._added else 1
        return float(np.add.reduce(self._method.lots.masses)) * factor

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        return self._method.lots.draw(fractions)

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        if len(candidates) > TRIALS:
            gains = np.concatenate([self.gains(candidates[:TRIALS]), self.gains(candidates[TRIALS:])])
            self._tried = None
            return gains
        if isinstance(self._method, Measurer) and self._filter_pays(len(candidates)):
            self._method.catch_up()
            self._method = Sifter(self._sweeper, self._method.lots.gaps, self._added)
        self._tried = candidates
        return self._method.gains(candidates) * self._block.metric.cost_factor

    def add(self, candidates: np.ndarray, index: int) -> None:
        self._method.add(candidates, index, candidates is self._tried)
        self._added, self._tried = self._added + 1, None

    def _filter_pays(self, trials: int) -> bool:
        """In cycles a row. A candidate wins about as many rows as each centre so far has."""
        rows, codes = self._method.lots.rows, self._sweeper.codes
        keys = 7 + codes.width * 10 / LANES + (0 if self._block.resident else rows.d + 30)
        return keys + trials / self._added * (13 + rows.d / 2) < row_cycles(rows, trials)
