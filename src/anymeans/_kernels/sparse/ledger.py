"""Tallies from labels."""

import math
from collections.abc import Callable

import numpy as np

from ..._core.block import Block
from ..._core.contract import Tally
from .gaps import Gaps
from .rows import LANES, Book, Centers, Rows, Sweep
from .spare import zeros

# A cluster's cost follows from its sums, unless it is this far below its rows' squared norms.
_CANCELLED = 2.0**-6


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


class Ledger:
    """Sums by cluster. They depend on the labels alone, however those were reached.

    Unless the centres hold far more values than X, the sums are kept as two limbs on fixed grids, which add
    without error, so only rows that change cluster are visited. Otherwise they are summed afresh.
    """

    def __init__(self, block: Block, rows: Rows, gaps: Gaps, lasting: bool) -> None:
        self._block, self._rows, self._gaps, self._lasting = block, rows, gaps, lasting
        self._pull = np.ones(block.n) if block.pull is None else block.pull
        self._book = Book(0, self._pull, np.zeros(2))

    def _open(self, k: int, memory: np.ndarray | None = None) -> Book:
        rows, book = self._rows, Book(k, self._pull, np.zeros(2))
        if self._lasting and 2 * len(rows.values) > k * rows.d:
            bits = min(50, 52 - math.ceil(math.log2(rows.n)))
            top = math.frexp(math.sqrt(rows.longest) * self._block.heaviest)[1] + 1
            least = rows.least * rows.scales.min() * self._pull.min(initial=math.inf, where=self._pull > 0)
            if 2.0 ** (top - 2 * bits + 48) <= least < math.inf:  # or two limbs would lose digits
                book.pivots = np.ldexp(1.5, [top - bits + 52, top - 2 * bits + 52])
                book.limbs = zeros(k * -(-rows.d // LANES) * LANES * 16, memory).view(float).reshape(k, -1, 2)
        return book

    def _moved(self, book: Book, labels: np.ndarray) -> np.ndarray:
        return np.arange(len(labels)) if book.labels is None else (labels != book.labels).nonzero()[0]

    def _sums(self, labels: np.ndarray, k: int) -> np.ndarray:
        book = self._book if self._book.labels is labels else self._open(k)
        sums = self._rows.step(book, labels, self._moved(book, labels), None, None).table
        self._rows.spares.release()  # whoever reads the sums is about to need room
        return sums

    def tally(
        self, labels: np.ndarray, centers: Centers, exact: np.ndarray | None
    ) -> tuple[Tally, Sweep | None]:
        """The tally and, if more assignments are to follow, the sweep that has the clusters' means.

        `exact` marks the clusters that cost nothing last time, if they have kept their centres.
        """
        block, k = self._block, centers.k
        if self._book.k != k:
            self._book = self._open(k, self._book.limbs)
        book, moved = self._book, self._moved(self._book, labels)
        counts, weights, squares = self._rows.census(book, labels)
        sweep = self._rows.step(book, labels, moved, centers.values, weights if self._lasting else None)
        book.labels = labels

        gaps = squares + weights * centers.norms - 2 * sweep.cross / centers.lengths
        unsure = (gaps <= _CANCELLED * squares) & (weights > 0)
        if exact is not None and np.count_nonzero(exact):
            exact[labels[moved]] = False
            gaps[exact], unsure[exact] = 0, False
        if np.count_nonzero(unsure):
            index = np.flatnonzero(unsure[labels])
            own = labels[index]
            gaps[unsure] = np.bincount(own, self._gaps.to(index, own, centers) * self._pull[index], k)[unsure]
        costs = gaps * block.metric.cost_factor
        if block.blank is not None:
            costs[0] += block.blank.sum() if block.weights is None else block.weights[block.blank].sum()
        if not self._lasting:
            return Tally(sweep.table, weights, costs, counts, len(moved)), None
        return LazyTally(_Later(lambda: self._sums(labels, k)), weights, costs, counts, len(moved)), sweep
