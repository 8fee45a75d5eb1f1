"""Exact nearest centres: a matrix product rules out most, and direct differences decide the rest."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..._core.arrays import HOST, Array, Place, gathered, joined, patch, spans
from ..._core.block import Block

# Up to this many values, direct differences cost less than setting up a product.
_FEW_VALUES = 30_000


def is_few(n: int, k: int, d: int) -> bool:
    return n * k * (d + 10) <= _FEW_VALUES


def pair_gaps(block: Block, rows: Array, centers: Array, mask: Array) -> Array:
    """Direct gaps for the true entries of a (rows, centres) mask, in row order."""
    xp = block.place.xp
    flat = xp.nonzero(xp.reshape(mask, (-1,)))[0]  # far quicker than in two dimensions
    i, j = flat // mask.shape[1], flat % mask.shape[1]
    return joined(
        [
            block.metric.gap(xp.take(rows, i[span], axis=0), xp.take(centers, j[span], axis=0))
            for span in block.spans(block.d, i.shape[0])
        ]
    )


class Nearest:
    """Finds labels for one block, keeping what it learns about the rows."""

    def __init__(self, block: Block) -> None:
        self._block, self._xp = block, block.place.xp
        self._margins: dict[Any, Array] = {}
        self._kept: dict[Any, Array] = {}
        self._blurred = False  # float32 products have failed to tell the centres apart
        if block.place is HOST and block.n * block.d > 2**12:
            # glibc hands freed memory back to the system until it has seen a larger piece go, and faulting
            # it in again for each run of rows would take longer than the arithmetic.
            self._xp.empty(8 * block.chunk)

    def __call__(self, centers: Array, barred: Array | None = None) -> Array:
        """Each row's nearest centre, leaving out the one that `barred` names for it."""
        block, xp = self._block, self._xp
        _ = block.peak
        dtype = self._product_type(centers)
        labels = self._direct(centers, barred) if dtype is None else self._sifted(centers, barred, dtype)
        if block.blank is None:
            return labels
        return xp.where(block.blank, xp.full_like(labels, 0 if barred is None else 1), labels)

    def _product_type(self, centers: Array) -> Any:
        block, xp = self._block, self._xp
        if not block.metric.additive or is_few(block.n, centers.shape[0], block.d):
            return None
        in_range = block.peak > 1e-10 and max(block.peak, float(xp.max(xp.abs(centers)))) < 1e14
        countable = block.d <= 2**14 and centers.shape[0] <= 2**22
        if in_range and countable and not self._blurred and self._products_are_precise:
            return xp.float32
        return xp.float64 if block.place.has_float64 else None

    @cached_property
    def _products_are_precise(self) -> bool:
        """False where float32 products are quietly rounded to fewer bits, as on tensor cores."""
        place, xp = self._block.place, self._xp
        if place is HOST:
            return True
        a = place.full((256, 256), 1 + 2**-14, xp.float32)
        return bool(xp.all(a @ xp.ones_like(a) == 256 + 2**-6))

    def _direct(self, centers: Array, barred: Array | None) -> Array:
        block, xp = self._block, self._xp

        def labels(span: slice) -> Array:
            gaps = block.metric.gap(block.run(span)[:, None, :], centers)
            if barred is not None:
                gaps = self._bar(gaps.T, barred[span]).T
            return xp.astype(xp.argmin(gaps, axis=1), xp.int32)

        return gathered(block.n, ((span, labels(span)) for span in block.spans(centers.shape[0] * block.d)))

    def _bar(self, scores: Array, barred: Array) -> Array:
        place = self._block.place
        own = place.arange(scores.shape[0], barred.dtype)[:, None] == barred
        return self._xp.where(own, place.full(1, math.inf, scores.dtype), scores)

    @cached_property
    def origin(self) -> Array | None:
        """A typical row, if the rows lie so far from zero that products would lose their differences."""
        block, xp = self._block, self._xp
        sample = xp.sort(block.rows(slice(0, block.n, max(1, block.n // 15))), axis=0)
        size = sample.shape[0]
        middle, spread = sample[size // 2, :], sample[size * 3 // 4, :] - sample[size // 4, :]
        return middle if xp.sum(middle * middle) > 16 * xp.sum(spread * spread) else None

    def _shifted(self, index: slice | Array, dtype: Any) -> Array:
        block = self._block
        rows = block.rows(index) if block.metric.unit or self.origin is not None else block.raw(index)
        return self._xp.astype(rows if self.origin is None else rows - self.origin, dtype, copy=False)

    def _columns(self, index: slice | Array, dtype: Any) -> Array:
        """`_shifted` rows as columns. A small block's are kept."""
        block, xp = self._block, self._xp
        if block.n * block.d > 2 * block.chunk or not isinstance(index, slice):
            return self._shifted(index, dtype).T
        if dtype not in self._kept:
            flat = xp.reshape(self._shifted(slice(0, block.n), dtype).T, (-1,))
            self._kept[dtype] = xp.reshape(flat, (block.d, block.n))
        return self._kept[dtype][:, index]

    def _sifted(self, centers: Array, barred: Array | None, dtype: Any) -> Array:
        block, xp, k = self._block, self._xp, centers.shape[0]
        sieve = _Sieve(block.place, centers if self.origin is None else centers - self.origin, dtype)
        if dtype not in self._margins:
            runs = ((span, sieve.margins(self._shifted(span, dtype))) for span in block.spans(block.d))
            self._margins[dtype] = gathered(block.n, runs)
        margins = self._margins[dtype]

        def near(index: slice | Array) -> Array:
            scores = sieve.scores(self._columns(index, dtype))
            if barred is not None:
                scores = self._bar(scores, barred[index])
            return sieve.near(scores, margins[index])

        # A lone candidate is the nearest centre. Narrow integers are the quickest to count and name it in.
        narrow = xp.uint8 if k < 2**8 else xp.int16 if k < 2**15 else xp.int32
        tags = block.place.arange(k, narrow)[:, None]
        counts, names = [], []
        for span in spans(block.n, self._step(k)):
            marks = xp.astype(near(span), narrow)
            counts.append(xp.sum(marks, axis=0, dtype=narrow))
            marks *= tags
            names.append(xp.max(marks, axis=0))
        unsure, labels = joined(counts) != 1, xp.astype(joined(names), xp.int32)
        del counts, names
        index = xp.nonzero(unsure)[0]
        count = index.shape[0]
        if not count:
            return labels
        few = is_few(count, k, block.d)
        if 4 * count > block.n and not few and dtype != block.place.wide:
            self._blurred, self._margins, self._kept = True, {}, {}
            del unsure, labels, index
            return self._sifted(centers, barred, xp.float64)
        shortlist = None if barred is None and few else near
        settled = [
            self._settle(index[span], shortlist, centers) for span in block.spans(max(k, block.d), count)
        ]
        return patch(labels, unsure, joined(settled))

    def _step(self, k: int) -> int:
        """How many rows to score at once."""
        block, width = self._block, max(k, self._block.d)
        if block.place is not HOST:
            return max(6 * block.chunk // (k + 3 * block.d), min(512, 2**22 // width + 1))
        # NumPy broadcasts three times as fast along more than 4,096 values. An odd multiple of 16 keeps
        # the scores aligned, and clear of the cache conflicts that a power of two brings.
        rows = max(block.chunk // width, 4096 if width <= 128 else min(1024, 2**21 // width))
        return rows // 32 * 32 + 16 if rows >= 32 else max(rows, 1)

    def _settle(self, index: Array, near: Callable[[Array], Array] | None, centers: Array) -> Array:
        block, xp, rows = self._block, self._xp, self._block.rows(index)
        if near is None:
            gaps = block.metric.gap(rows[:, None, :], centers)
        else:
            mask = near(index).T
            gaps = patch(block.place.full(mask.shape, math.inf), mask, pair_gaps(block, rows, centers, mask))
        return xp.astype(xp.argmin(gaps, axis=1), xp.int32)


def _rounding(place: Place, dtype: Any, d: int) -> tuple[float, float]:
    """The relative error of a score over `d` columns, and what underflow can add."""
    info = place.xp.finfo(dtype)
    error = (d + 8) * float(info.eps) * (0.51 if dtype != place.wide else 2)
    return error, (d + 8) * 4 * float(info.smallest_normal)


class _Sieve:
    """Scores `|c|^2 - 2 x.c` in a narrow type, and the centres whose scores are too close to call.

    Rounding moves a score by at most `error * (|x|^2 + |c|^2)`. The `|c|^2` share is taken off every
    score, and the winner's is bounded through `|c|^2 <= 4 |x|^2 + 2 score`, so one remote centre does not
    blur the others. The nearest centre's score is then within `error * (10 |x|^2 + 4 best)` of the best.
    As no score is below `-|x|^2`, `error * (13 |x|^2 + 5 best)` has room for the comparison's own rounding.
    """

    def __init__(self, place: Place, centers: Array, dtype: Any) -> None:
        xp = self._xp = place.xp
        self._error, self._underflow = _rounding(place, dtype, centers.shape[1])
        self._factors = xp.astype(-2 * centers, dtype)
        self._terms = xp.astype(xp.vecdot(centers, centers) * (1 - self._error), dtype)[:, None]

    def margins(self, rows: Array) -> Array:
        """The part of each row's allowance that no centre affects."""
        return self._xp.vecdot(rows, rows) * (13 * self._error) + self._underflow

    def scores(self, columns: Array) -> Array:
        k, d = self._factors.shape
        # Each row's scores lie together where the rows are long and the centres few, which suits BLAS, and
        # where a run has far fewer rows than there are centres, which suits the loops that follow.
        by_row = d > 16 * k or k > 8 * columns.shape[1]
        scores = (columns.T @ self._factors.T).T if by_row else self._factors @ columns
        if by_row and k < 64 <= columns.shape[1]:  # loops across so few centres are slow
            scores = self._xp.reshape(self._xp.reshape(scores, (-1,)), scores.shape)
        scores += self._terms
        return scores

    def near(self, scores: Array, margins: Array) -> Array:
        limits = self._xp.min(scores, axis=0)
        limits *= 1 + 5 * self._error
        limits += margins
        return scores <= limits
