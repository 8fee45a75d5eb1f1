"""Every loop over stored values, in NumPy and SciPy. `compiled.py` has quicker ones with the same bits.

That holds because sums run in storage order (`bincount` and `add.at` do) and no multiply is fused with an
add, except in `products`, whose results only narrow a choice or are promised to ten digits.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._core.arrays import spans

_RUN = 2**17  # values in a temporary


class Entries(NamedTuple):
    """The stored values of some rows, in float64 and as the metric sees them."""

    values: np.ndarray
    columns: np.ndarray
    counts: np.ndarray

    def spread(self, each: np.ndarray) -> np.ndarray:
        """One number a row as one a value."""
        return np.repeat(each, self.counts)

    def totals(self, terms: np.ndarray) -> np.ndarray:
        """One number a value, summed by row."""
        size = len(self.counts)
        return np.bincount(self.spread(np.arange(size)), terms, size).astype(np.float64, copy=False)


class Centers:
    """Centres as the metric sees them, with what is worked out from them more than once."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.k = values, len(values)
        # BLAS would be no quicker, and its sums depend on its threads.
        self.norms = np.einsum("ij,ij->i", values, values)

    @cached_property
    def by_column(self) -> np.ndarray:
        return np.ascontiguousarray(self.values.T)


class Rows:
    """A CSR matrix in any column order. Row i is seen as its values times `scales[i]`."""

    def __init__(self, X: Any, unit: bool, threads: int | None) -> None:
        self.n, self.d = X.shape
        self.values, self.columns, self.starts = X.data, X.indices, X.indptr
        self.unit, self.threads = unit, threads
        self.scales = np.ones(self.n)
        self.norms = np.empty(self.n)  # squared, as seen
        self.least, self.repeats = self._survey()

    def _survey(self) -> tuple[float, bool]:
        """Fill in scales and norms. Return the least magnitude but zero, and whether a column repeats."""
        least, repeats = np.inf, False
        for span, rows in self.runs(np.arange(self.n)):
            with np.errstate(all="ignore"):
                norms = rows.totals(rows.values * rows.values)
                if self.unit:
                    self.scales[span] = 1 / np.sqrt(np.where(norms > 0, norms, 1))
                    norms = rows.totals(np.square(rows.values * rows.spread(self.scales[span])))
            self.norms[span] = norms
            least = min(least, np.abs(rows.values).min(initial=np.inf, where=rows.values != 0))
            cells = rows.spread(np.arange(len(norms)) * self.d) + rows.columns
            repeats = repeats or not np.diff(np.sort(cells)).all()
        return float(least), repeats

    def runs(self, index: np.ndarray, width: int = 1) -> Iterator[tuple[slice, Entries]]:
        """The rows at `index`, in runs that leave room for `width` more values a row."""
        for part in spans(len(index), max(64, _RUN // width)):
            firsts = self.starts[index[part]].astype(np.int64)
            counts = self.starts[index[part] + 1] - firsts
            ends, low = np.cumsum(counts), 0
            offsets = firsts - (ends - counts)
            while low < len(counts):
                begin = int(ends[low] - counts[low])
                high = max(low + 1, int(np.searchsorted(ends, begin + _RUN, side="right")))
                span, sizes = slice(part.start + low, part.start + high), counts[low:high]
                at: Any = (
                    slice(begin + offsets[low], ends[high - 1] + offsets[low])
                    if np.all(offsets[low:high] == offsets[low])
                    else np.arange(begin, ends[high - 1]) + np.repeat(offsets[low:high], sizes)
                )
                values = self.values[at].astype(np.float64, copy=False)
                if self.unit:
                    values = values * np.repeat(self.scales[index[span]], sizes)
                yield span, Entries(values, self.columns[at], sizes)
                low = high

    def products(self, index: np.ndarray, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of the rows at `index` times every centre."""
        few = (self.starts[index + 1] - self.starts[index]).sum() < self.d
        for span, rows in self.runs(index, centers.k):
            table, columns = (
                (centers.values.T[rows.columns], np.arange(len(rows.columns)))
                if few
                else (centers.by_column, rows.columns)
            )
            starts = np.concatenate([[0], np.cumsum(rows.counts)], dtype=columns.dtype)
            yield span, csr_array((rows.values, columns, starts), (len(rows.counts), len(table))) @ table

    def dots(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        """Each row at `index` times the centre that `labels` names for it."""
        dots = np.empty(len(index))
        for span, rows in self.runs(index):
            dots[span] = rows.totals(rows.values * centers.values[rows.spread(labels[span]), rows.columns])
        return dots

    def scatter(
        self, sums: np.ndarray, index: np.ndarray, labels: np.ndarray, factors: np.ndarray, pivots: np.ndarray
    ) -> None:
        """Add the rows at `index`, times `factors`, to the clusters that `labels` names.

        With no pivots `sums` is (1, k, d). Otherwise each of its tables takes the limb on one pivot's grid.
        """
        tables = sums.reshape(len(sums), -1)
        for span, rows in self.runs(index):
            cells = rows.spread(labels[span].astype(np.int64) * self.d) + rows.columns
            values = rows.values * rows.spread(factors[span])
            if not len(pivots):
                np.add.at(tables[0], cells, values)
            for table, pivot in zip(tables, pivots, strict=False):
                limbs = (values + pivot) - pivot
                np.add.at(table, cells, limbs)
                values -= limbs

    def sift(self, centers: Centers, barred: np.ndarray | None, remember: bool) -> np.ndarray:
        """Each row's nearest centre where a shortcut proves it, and -1 elsewhere."""
        return np.full(self.n, -1, np.int32)

    def close(self) -> None:
        """Release threads and buffers."""
