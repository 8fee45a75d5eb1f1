"""Every loop over stored values, in NumPy and SciPy. `compiled.py` has quicker ones with the same bits.

That holds because sums run in a fixed order (`bincount` and `add.at` keep to storage order) and no multiply
is fused with an add, except in `gaps` and `gains`, whose results are promised to ten digits only.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..._core.arrays import spans
from .block import refuse_format
from .spare import Spares

_RUN = 2**17  # values in a temporary
LANES = 16  # a sum along a centre is first made for every 16th column, as vectors would
WAYS = 8  # and one along a row, or over a cluster's rows, for every eighth term
# The rows of a sweep's facts, which have a column for each cluster.
COUNTS, WEIGHTS = 0, 1
HELD = 2  # the rows' weighted norms
CROSS = 3  # the sum's product with the present centre's values
GAPS = 4  # see `summed_gaps`
OVER = 5  # what the sum was divided by
SQUARES = 6  # of the result
SHIFTS = 7  # its gap to the present centre's values
AHEAD = 8  # its product with the sum
FACTS = 9
WIDE = np.dtype(np.float64)
_ones = lru_cache(4)(np.ones)


def summed_gaps(held: Any, weight: Any, cross: Any, norm: Any, length: Any) -> Any:
    """A cluster's weighted gaps to its centre, or zero if they are too far below its norms to be sure."""
    gaps = held + weight * norm - 2 * cross / length
    return gaps * (gaps > 2.0**-6 * held)


def rounding(d: int) -> float:
    """A bound on the error of a gap from products, as a share of `|x|^2 + |c|^2`."""
    return (d + 8) * 2.0**-51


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
        firsts, size = np.cumsum(self.counts) - self.counts, len(self.counts)
        places = (np.arange(len(terms)) - self.spread(firsts)) % WAYS + self.spread(np.arange(size) * WAYS)
        return _folded(np.bincount(places, terms, size * WAYS).reshape(size, WAYS).astype(float, copy=False))


class Centers:
    """A (k, d) table in float32 or float64. Centre j is seen as its values over `lengths[j]`."""

    def __init__(self, values: np.ndarray, squares: np.ndarray, unit: bool) -> None:
        self.values, self.k = values, len(values)
        self.lengths = np.sqrt(squares + (squares == 0)) if unit else _ones(self.k)
        self.norms = np.sign(squares) if unit else squares  # squared, as seen
        self.packed = 0  # see `Work.serial`


@dataclass
class Book:
    """What `Rows.step` carries from one labelling to the next."""

    k: int
    pull: np.ndarray
    pivots: np.ndarray  # these round a value to each limb's grid; zeros leave it whole, in the first limb
    limbs: np.ndarray | None = None  # (k, d and padding, 2): with pivots, the sums for `labels`, if any
    labels: np.ndarray | None = None


class Sweep(NamedTuple):
    """One pass along every cluster's sums."""

    table: np.ndarray  # the sums, or the centres that follow from them
    facts: np.ndarray


class Rows:
    """A CSR matrix in any column order. Row i is seen as its values times `scales[i]`.

    `lasting` says that many assignments will follow.
    """

    def __init__(self, X: Any, unit: bool, threads: int | None, lasting: bool) -> None:
        self.n, self.d = X.shape
        self.values, self.columns, self.starts = X.data, X.indices, X.indptr
        self.unit, self.threads, self.lasting = unit, threads, lasting
        self.spares = Spares()
        self.scales = np.ones(self.n)
        self.norms = np.empty(self.n)  # squared, as seen
        self.least, self.repeats = self._survey()
        if unit:
            np.divide(1, np.sqrt(self.norms), out=self.scales, where=self.norms > 0)
            np.sign(self.norms, out=self.norms, where=self.norms < np.inf)
        self.longest = float(self.norms.max())

    def _survey(self) -> tuple[float, bool]:
        """Fill in the norms. Return the least magnitude but zero, and whether a column repeats."""
        least, repeats = np.inf, False
        self._check_columns(self.columns.view(f"u{self.columns.itemsize}").max(initial=0))
        for span, rows in self.runs(np.arange(self.n)):
            with np.errstate(all="ignore"):
                self.norms[span] = rows.totals(rows.values * rows.values)
            least = min(least, np.abs(rows.values).min(initial=np.inf, where=rows.values != 0))
            cells = rows.spread(np.arange(len(rows.counts)) * self.d) + rows.columns
            repeats = repeats or not (np.all(cells[1:] > cells[:-1]) or np.diff(np.sort(cells)).all())
        return float(least), repeats

    def _check_columns(self, highest: float) -> None:
        """`highest` counts a negative column as unsigned. All other loops index by columns unchecked."""
        if highest >= self.d:
            refuse_format(f"its column numbers must be from 0 to {self.d - 1}")

    def has_room_for_limbs(self, k: int) -> bool:
        """Whether two numbers for each value of k centres are few beside the stored values."""
        return k * self.d < min(2 * len(self.values), 2**21 + len(self.values) // 4)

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

    def gaps(self, index: np.ndarray, centers: Centers) -> Iterator[tuple[slice, np.ndarray]]:
        """`|x|^2 + |c|^2 - 2 x.c` for runs of the rows at `index` and every centre."""
        few = (self.starts[index + 1] - self.starts[index]).sum() < self.d
        table = centers.values.T if few else np.ascontiguousarray(centers.values.T, np.float64)
        for span, rows in self.runs(index, centers.k):
            lines, at = (table[rows.columns], np.arange(len(rows.columns))) if few else (table, rows.columns)
            starts = np.concatenate([[0], np.cumsum(rows.counts)], dtype=at.dtype)
            gaps = csr_array((rows.values, at, starts), (len(rows.counts), len(lines))) @ lines
            gaps *= -2 / centers.lengths
            gaps += centers.norms
            yield span, np.add(gaps, self.norms[index[span], None], out=gaps)

    def dots(self, index: np.ndarray, labels: np.ndarray, centers: Centers) -> np.ndarray:
        """Each row at `index` times the centre that `labels` names for it."""
        dots = np.empty(len(index))
        for span, rows in self.runs(index):
            dots[span] = rows.totals(rows.values * centers.values[rows.spread(labels[span]), rows.columns])
        return dots / centers.lengths[labels]

    def gains(self, centers: Centers, gaps: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By how much each of up to eight centres would lower `gaps @ pull`.

        With it comes a byte for each row, whose bit j is set if centre j may lower that row's gap.
        """
        total, marks, error = np.zeros(centers.k), np.empty(self.n, np.uint8), 2 * rounding(self.d)
        for span, theirs in self.gaps(np.arange(self.n), centers):
            saved = np.subtract(gaps[span], theirs.T, order="C")
            near = saved >= -error * (centers.norms[:, None] + self.norms[span])
            marks[span] = np.packbits(near, axis=0, bitorder="little")[0]
            total += (np.maximum(saved, 0, out=saved) * pull[span]).sum(axis=1)
        return total, marks

    def sift(self, centers: Centers, barred: np.ndarray | None, tracked: bool) -> np.ndarray:
        """Each row's nearest centre where a shortcut proves it, and -1 elsewhere.

        `tracked` says that a `step` comes next, and then perhaps the same call for its means.
        """
        return np.full(self.n, -1, np.int32)

    def step(
        self, book: Book, labels: np.ndarray, moved: np.ndarray | None, centers: Centers | None
    ) -> Sweep:
        """The sweep of the sums for `labels`. They differ from the book's, if any, at the rows that `moved`.

        Its table is the means if there are `centers` and the rows are `lasting`.
        """
        sums, pull = self.spares.table(book.k, self.d, WIDE)[0], book.pull
        if book.limbs is None:
            sums.fill(0)
            for cells, values in self._cells(np.arange(self.n), labels, pull, self.d):
                np.add.at(sums.reshape(-1), cells, values)
        else:
            if moved is None:
                book.limbs.fill(0)
            for owners, factors in [(labels, pull)] + [(book.labels, -pull)] * (moved is not None):
                index = np.arange(self.n) if moved is None else moved
                for cells, values in self._cells(index, owners, factors, book.limbs.shape[1]):
                    for level, pivot in enumerate(book.pivots):
                        limbs = (values + pivot) - pivot
                        np.add.at(book.limbs.reshape(-1, 2)[:, level], cells, limbs)
                        values -= limbs
            np.add(book.limbs[:, : self.d, 0], book.limbs[:, : self.d, 1], out=sums)
        places = labels * np.intp(WAYS) + np.arange(self.n) % WAYS
        parts = [np.bincount(places, terms, book.k * WAYS) for terms in (None, pull, pull * self.norms)]
        _, weights, held = census = _folded(np.reshape(parts, (-1, WAYS))).reshape(3, -1)
        if centers is None:
            return Sweep(sums, census)
        table, facts = self.sweep(sums, centers.values, weights if self.lasting else None)
        facts[:3], facts[GAPS] = (
            census,
            summed_gaps(held, weights, facts[CROSS], centers.norms, centers.lengths),
        )
        return Sweep(table, facts)

    def _cells(self, index: np.ndarray, labels: Any, factors: np.ndarray, width: int) -> Iterator[Any]:
        """Runs of the rows at `index`, times their factors, with their places in a (k, width) table."""
        for span, rows in self.runs(index):
            firsts = labels[index[span]].astype(np.int64) * width
            yield rows.spread(firsts) + rows.columns, rows.values * rows.spread(factors[index[span]])

    def sweep(self, sums: np.ndarray, centers: np.ndarray, weights: np.ndarray | None) -> Sweep:
        """With `weights`, the table is the means, in the type of `centers`. Without, it is the sums."""
        k = len(sums)
        table = sums if weights is None else self.spares.table(k, self.d, centers.dtype)[0]
        facts = np.ones((FACTS, k))
        for span in spans(k, _RUN // 4 // self.d + 1):
            with np.errstate(all="ignore"):
                facts[CROSS, span] = _along(sums[span] * centers[span])
                if weights is not None:
                    facts[OVER, span] = np.sqrt(self.squares(sums[span])) if self.unit else weights[span]
                    np.divide(sums[span], facts[OVER, span, None], out=table[span], casting="same_kind")
                    facts[SQUARES, span] = self.squares(table[span])
                    facts[SHIFTS, span] = self.squares(np.subtract(table[span], centers[span], dtype=float))
        return Sweep(table, facts)

    def squares(self, table: np.ndarray) -> np.ndarray:
        """The squared length of each row of a (k, d) table."""
        with np.errstate(over="ignore"):
            runs = spans(len(table), _RUN // self.d + 1)
            return np.concatenate([_along(np.square(table[span], dtype=float)) for span in runs])

    def close(self) -> None:
        """Release threads and buffers."""
        self.spares.release()


def _along(terms: np.ndarray) -> np.ndarray:
    """The sum of each row, in the order that vectors take."""
    k, d = terms.shape
    whole = d // LANES * LANES
    lanes = terms[:, :whole].reshape(k, -1, LANES).sum(axis=1)
    lanes[:, : d - whole] += terms[:, whole:]
    return _folded(lanes)


def _folded(lanes: np.ndarray) -> np.ndarray:
    while lanes.shape[1] > 1:
        lanes = lanes[:, ::2] + lanes[:, 1::2]
    return lanes[:, 0]
