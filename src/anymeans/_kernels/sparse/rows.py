"""Every loop over stored values, in NumPy and SciPy. `compiled.py` has quicker ones with the same bits.

That holds because sums run in a fixed order (`bincount` and `add.at` keep to storage order) and no multiply
is fused with an add, unless SciPy does so in `products`, whose results are promised to ten digits only.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._core.arrays import spans
from .spare import Spares

_RUN = 2**17  # values in a temporary
LANES = 32  # a sum along a centre is first made for every 32nd column, as vectors would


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


@dataclass(eq=False)
class Centers:
    """A (k, d) float64 table and its rows' squared norms, as `Rows.sweep` returns it."""

    values: np.ndarray
    norms: np.ndarray
    cross: np.ndarray  # each row's product with, or gap to, the same row of `facing`
    facing: "weakref.ref[np.ndarray] | None"  # weak, or every iteration would keep the one before

    @property
    def k(self) -> int:
        return len(self.values)

    @cached_property
    def by_column(self) -> np.ndarray:
        return np.ascontiguousarray(self.values.T)


class Sweep(NamedTuple):
    values: np.ndarray
    plus: np.ndarray | None
    over: np.ndarray | None
    narrow: bool
    facing: np.ndarray | None
    gaps: bool
    out: np.ndarray
    lanes: np.ndarray  # (2, k, LANES): the norms and `cross`, before their last sum


class Rows:
    """A CSR matrix in any column order. Row i is seen as its values times `scales[i]`."""

    def __init__(self, X: Any, unit: bool, threads: int | None) -> None:
        self.n, self.d = X.shape
        self.values, self.columns, self.starts = X.data, X.indices, X.indptr
        self.unit, self.threads = unit, threads
        self._spares = Spares()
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
        self,
        sums: list[np.ndarray],
        index: np.ndarray,
        labels: np.ndarray,
        factors: np.ndarray,
        pivots: np.ndarray,
    ) -> None:
        """Add the rows at `index`, times `factors`, to the clusters that `labels` names.

        With no pivots `sums` is one table. Otherwise it is two, and each takes the limb on one pivot's grid.
        """
        tables = [table.reshape(-1) for table in sums]
        for span, rows in self.runs(index):
            cells = rows.spread(labels[span].astype(np.int64) * self.d) + rows.columns
            values = rows.values * rows.spread(factors[span])
            if not len(pivots):
                np.add.at(tables[0], cells, values)
            for table, pivot in zip(tables, pivots, strict=False):
                limbs = (values + pivot) - pivot
                np.add.at(table, cells, limbs)
                values -= limbs

    def table(self, k: int) -> np.ndarray:
        return self._spares.table(k, self.d)

    def sweep(
        self,
        values: np.ndarray,
        *,
        plus: np.ndarray | None = None,
        over: np.ndarray | None = None,
        narrow: bool = False,
        facing: np.ndarray | None = None,
        gaps: bool = True,
    ) -> Centers:
        """One pass over (k, d) tables, which on wide data costs more than a pass over the rows.

        The result is `values` itself, `values + plus`, or `values / over` rounded to float32 if `narrow`.
        It comes with its gaps to `facing`, or else its products with it.
        """
        out = values if plus is None and over is None else self.table(len(values))
        lanes = np.zeros((2, len(values), LANES))
        self._sweep(Sweep(values, plus, over, narrow, facing, gaps, out, lanes))
        norms, cross = lanes.sum(axis=2)
        return Centers(out, norms, cross, None if facing is None else weakref.ref(facing))

    def _sweep(self, sweep: Sweep) -> None:
        values, plus, over, narrow, facing, gaps, out, lanes = sweep
        whole = self.d // LANES * LANES
        for span in spans(len(values), _RUN // self.d + 1):
            if plus is not None:
                np.add(values[span], plus[span], out=out[span])
            if over is not None:
                quotients = values[span] / over[span, None]
                out[span] = quotients.astype(np.float32) if narrow else quotients
            new = out[span]
            with np.errstate(over="ignore"):
                terms = [new * new]
                if facing is not None:
                    terms.append(np.square(new - facing[span]) if gaps else new * facing[span])
            for table, part in zip(lanes, terms, strict=False):
                table[span] = part[:, :whole].reshape(len(new), -1, LANES).sum(axis=1)
                table[span, : self.d - whole] += part[:, whole:]

    def sift(self, centers: Centers, barred: np.ndarray | None, lasting: bool) -> np.ndarray:
        """Each row's nearest centre where a shortcut proves it, and -1 elsewhere.

        `lasting` says that what is learnt about the rows may shorten the next such call.
        """
        return np.full(self.n, -1, np.int32)

    def close(self) -> None:
        """Release threads and buffers."""
        self._spares = Spares()
