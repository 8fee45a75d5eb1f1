"""Tallies from labels, and means from tallies."""

import math
from collections.abc import Callable

import numpy as np

from ..._core.block import Block
from ..._core.contract import Tally
from .gaps import Gaps
from .rows import COUNTS, GAPS, LANES, OVER, SHIFTS, SQUARES, WEIGHTS, Book, Centers, Rows, Sweep
from .spare import room


class _Later:
    """An array that is worked out whenever it is read, and so holds no memory."""

    def __init__(self, make: Callable[[], np.ndarray]) -> None:
        self._make = make

    def __array__(self, dtype: None = None, copy: bool | None = None) -> np.ndarray:
        return self._make()


class LazyTally(Tally):
    """Lloyd's iteration gets its means from the kernel and never reads the sums, a table as large."""

    @property
    def sums(self) -> np.ndarray:
        return np.asarray(self[0])

    def own_sums(self) -> np.ndarray:
        return np.array(self[0])


class Ledger:
    """Sums by cluster. They depend on the labels alone, however those were reached.

    Unless the centres hold far more values than X, the sums are kept as two limbs on fixed grids, which add
    without error, so only rows that change cluster are visited. Otherwise they are summed afresh.
    """

    def __init__(self, block: Block, rows: Rows, gaps: Gaps) -> None:
        self._block, self._rows, self._gaps = block, rows, gaps
        self._pull = np.ones(block.n) if block.pull is None else block.pull
        self.clear()

    def clear(self) -> None:
        self._book = Book(0, self._pull, np.zeros(2))
        self._last: tuple[Tally, Centers, Sweep] | None = None
        self.offered: Centers | None = None  # the latest means

    def _open(self, k: int, memory: np.ndarray | None = None) -> Book:
        rows, book = self._rows, Book(k, self._pull, np.zeros(2))
        if rows.lasting and rows.has_room_for_limbs(k):
            bits = min(50, 52 - math.ceil(math.log2(rows.n)))
            top = math.frexp(math.sqrt(rows.longest) * self._block.heaviest)[1] + 1
            least = rows.least * (rows.scales.min() if rows.unit else 1)
            if self._block.pull is not None:
                least *= self._pull.min(initial=math.inf, where=self._pull > 0)
            if 2.0 ** (top - 2 * bits + 48) <= least < math.inf:  # or two limbs would lose digits
                book.pivots = np.ldexp(1.5, [top - bits + 52, top - 2 * bits + 52])
                book.limbs = room(k * -(-rows.d // LANES) * LANES * 16, memory).view(float).reshape(k, -1, 2)
        return book

    def _sums(self, labels: np.ndarray, k: int) -> np.ndarray:
        self._last = self.offered = None  # so that the sums can take the means' place
        current = self._book.labels is labels
        book, moved = (self._book, np.arange(0)) if current else (self._open(k), None)
        sums = self._rows.step(book, labels, moved, None).table
        self._rows.spares.release()  # whoever reads the sums is about to need room
        return sums

    def tally(self, labels: np.ndarray, centers: Centers) -> Tally:
        block, k = self._block, centers.k
        earlier = self._last[0].costs if self._last and centers is self.offered else None
        self._last = self.offered = None
        if self._book.k != k:
            self._book = self._open(k, self._book.limbs)
        book = self._book
        moved = None if book.labels is None else (labels != book.labels).nonzero()[0]
        table, facts = sweep = self._rows.step(book, labels, moved, centers)
        book.labels, gaps = labels, facts[GAPS]
        if 0 in gaps.tolist():
            unsure = gaps == 0
            if earlier is not None and moved is not None:
                exact = earlier == 0  # these kept their centres, so only a newcomer can cost anything
                exact[labels[moved]] = False
                gaps[exact], unsure[exact] = 0, False
            self._recount(gaps, unsure, labels, centers)
        costs = gaps * block.metric.cost_factor if block.metric.unit else gaps
        if block.blank is not None:
            costs[0] += block.blank.sum() if block.weights is None else block.weights[block.blank].sum()
        rest = facts[WEIGHTS], costs, facts[COUNTS], block.n if moved is None else len(moved)
        if not self._rows.lasting:
            return Tally(table, *rest)
        self._last = LazyTally(_Later(lambda: self._sums(labels, k)), *rest), centers, sweep
        return self._last[0]

    def _recount(self, gaps: np.ndarray, unsure: np.ndarray, labels: np.ndarray, centers: Centers) -> None:
        if np.count_nonzero(unsure):
            index = np.flatnonzero(unsure.take(labels))
            own = labels[index]
            terms = self._gaps.to(index, own, centers) * self._pull[index]
            gaps[unsure] = np.bincount(own, terms, centers.k)[unsure]

    def means(self, centers: np.ndarray, tally: Tally) -> tuple[np.ndarray, float] | None:
        """See `Source.means`. The pass that sums the clusters has usually found them already."""
        if 0 in tally.weights.tolist():
            self._last = None
            return None
        if self._last and self._last[0][0] is tally[0] and centers is self._last[1].values:
            table, facts = self._last[2]
        else:
            self._last = None
            centers, sums = (np.require(table, requirements=["C", "A"]) for table in (centers, tally.sums))
            table, facts = self._rows.sweep(sums, centers, tally.weights)
        over, shifts, costs = facts[OVER].tolist(), facts[SHIFTS], tally.costs.tolist()
        if not (min(over) > 1e-100 and sum(over) < 1e100):
            return None
        for j in np.flatnonzero((tally.costs == 0) & (shifts != 0)) if 0 in costs else ():
            table[j], shifts[j], facts[SQUARES, j] = centers[j], 0, self._rows.squares(centers[j : j + 1])[0]
        self.offered = Centers(table, facts[SQUARES], self._rows.unit)
        return table, math.fsum(shifts.tolist())
