"""The k-means++ state of one block."""

from collections.abc import Callable

import numpy as np

from .boxes.atlas import Atlas
from .boxes.prospector import Prospector
from .lots import TRIALS, Lots
from .measurer import WIDEST, Measurer, row_cycles
from .processor import LANES
from .scratch import MOST_ROWS
from .sifter import Sifter
from .structs import aligned
from .sweeper import Sweeper

_ROUND_CYCLES = 60_000  # by which a round's set-up is longer with the filter
_ROWS_A_CANDIDATE = 16  # in X, so that copies of a pool fit in the memory promise


class CpuSeeder:
    """See `Seeder`. Early candidates win many rows, so all are measured. Later, boxes or the filter pay."""

    def __init__(self, sweeper: Sweeper, atlas: Callable[[], Atlas] | None) -> None:
        """`atlas` gives the block's, if it may have one."""
        self._atlas = atlas
        self._sweeper, self._block, self._added = sweeper, sweeper.codes.block, 0
        gaps = aligned(self._block.n + MOST_ROWS, np.float64)
        measured = not self._block.metric.unit and self._block.d <= WIDEST
        self._method: Measurer | Sifter | Prospector
        self._method = Measurer(sweeper, gaps) if measured else Sifter(sweeper, gaps, 0)
        self._tried: np.ndarray | None = None
        self._screened = False  # the sifter has the rows last drawn

    def mass(self) -> float:
        factor = self._block.metric.cost_factor if self._added else 1
        return float(np.add.reduce(self._method.lots.weighed(self._sweeper.team).masses)) * factor

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        self._drawn = self._method.lots.weighed(self._sweeper.team).draw(fractions)
        self._screened = False
        return self._drawn

    def costs(self, rows: np.ndarray) -> np.ndarray:
        return self._method.gaps_of(rows) * self._block.metric.cost_factor

    def gains(self, candidates: np.ndarray, places: np.ndarray | None = None) -> np.ndarray:
        if places is not None and self._block.n < _ROWS_A_CANDIDATE * len(self._drawn):
            places = None
        self._reconsider(len(candidates), pooled=places is not None)
        if len(candidates) > TRIALS:
            gains = np.concatenate([self.gains(candidates[:TRIALS]), self.gains(candidates[TRIALS:])])
            self._tried = None
            return gains
        self._tried = candidates
        if not isinstance(self._method, Sifter):
            gains = self._method.gains(candidates)
        elif places is None:
            self._method.take_on(candidates)
            gains, self._screened = self._method.gains(np.arange(len(candidates))), False
        else:
            if not self._screened:
                self._method.take_on(self._block.rows(self._drawn))
            gains, self._screened = self._method.gains(places), True
        return gains * self._block.metric.cost_factor

    def add(self, candidates: np.ndarray, index: int) -> None:
        self._method.add(candidates, index, candidates is self._tried)
        self._added, self._tried = self._added + 1, None

    def _reconsider(self, trials: int, *, pooled: bool) -> None:
        if self._atlas is None:
            if isinstance(self._method, Measurer) and self._filter_pays(trials, pooled):
                self._method = Sifter(self._sweeper, self._hand_over().gaps, self._added)
        elif pooled and not isinstance(self._method, Prospector):
            lots = self._hand_over()
            self._method = Prospector(self._sweeper, self._atlas(), lots, self._added)

    def _hand_over(self) -> Lots:
        if isinstance(self._method, Measurer):
            self._method.catch_up()
        lots = self._method.lots
        del self._method  # let go before allocating
        return lots

    def _filter_pays(self, trials: int, pooled: bool) -> bool:
        """In cycles a row. A candidate wins about as many rows as each centre so far has."""
        rows, codes = self._method.lots.rows, self._sweeper.codes
        panels = 1.15 * trials / LANES if pooled else -(-trials // LANES)  # some of a pool is never used
        screening = panels * (7 + 0.6 * codes.width) + (0 if self._block.resident else rows.d + 30)
        measuring = 3 / self._added * (13 + rows.d / 2)
        return screening + measuring + _ROUND_CYCLES / rows.n < row_cycles(rows, trials)
