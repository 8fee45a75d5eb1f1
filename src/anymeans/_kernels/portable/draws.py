"""Drawing rows by mass on a GPU.

A running sum taken there differs from run to run in its last bits, and can step at a row with no mass. So the
device only totals runs of rows, and the host takes running sums of those totals and within the runs drawn.
"""

import numpy as np

from ..._core.arrays import Array, to_host
from ..._core.block import Block

RUN = 512


def run_totals(block: Block, masses: Array) -> Array:
    xp = block.place.xp
    padded = xp.concat([masses, block.place.full(-block.n % RUN, 0)])
    return xp.sum(xp.reshape(padded, (-1, RUN)), axis=1)


class Draws:
    """A row's mass is its gap times its pull. `totals` has the mass of each run."""

    def __init__(self, block: Block, gaps: Array, totals: Array) -> None:
        self._block, self._gaps = block, gaps
        self._running = np.concatenate([[0], np.cumsum(to_host(totals))])
        self.total = float(self._running[-1])

    def __call__(self, fractions: np.ndarray) -> np.ndarray:
        block, take = self._block, self._block.place.xp.take
        targets = np.minimum(fractions * self.total, np.nextafter(self.total, 0))
        runs = np.searchsorted(self._running[1:-1], targets, side="right")
        rows = runs[:, None] * RUN + np.arange(RUN)
        index = block.place.put(np.minimum(rows, block.n - 1))
        masses = (
            take(self._gaps, index)
            if block.pull is None
            else take(self._gaps, index) * take(block.pull, index)
        )
        within = np.cumsum(to_host(masses) * (rows < block.n), axis=1)
        # A run's total was summed in another order, and may be a little above this one.
        left = np.minimum(targets - self._running[runs], np.nextafter(within[:, -1], 0))
        return (rows[:, 0] + np.argmax(within > left[:, None], axis=1)).astype(np.int64)
