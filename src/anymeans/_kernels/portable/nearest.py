"""Exact nearest centres: a matrix product rules out most, and direct differences decide the rest."""

import math
from functools import cached_property
from typing import Any

from ..._core.arrays import HOST, Array, Place, joined, patch
from ..._core.block import Block

# Up to this many values, direct differences cost less than setting up a product.
_FEW_VALUES = 30_000


def is_few(n: int, k: int, d: int) -> bool:
    return n * k * (d + 10) <= _FEW_VALUES


def pair_gaps(block: Block, rows: Array, centers: Array, mask: Array) -> Array:
    """Direct gaps for the true entries of a (rows, centres) mask, in row order."""
    xp = block.place.xp
    i, j = xp.nonzero(mask)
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
        self._norms: dict[Any, Array] = {}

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
        if in_range and countable and self._products_are_precise:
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
        block, xp, parts = self._block, self._xp, []
        for span in block.spans(centers.shape[0] * block.d):
            gaps = block.metric.gap(block.rows(span)[:, None, :], centers)
            if barred is not None:
                gaps = self._bar(gaps.T, barred[span]).T
            parts.append(xp.astype(xp.argmin(gaps, axis=1), xp.int32))
        return joined(parts)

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

    def _sifted(self, centers: Array, barred: Array | None, dtype: Any) -> Array:
        block, xp, k = self._block, self._xp, centers.shape[0]
        sieve = _Sieve(block.place, centers if self.origin is None else centers - self.origin, dtype)
        width, least = max(k, block.d) // 2 + 1, min(512, 2**22 // max(k, block.d) + 1)
        if dtype not in self._norms:
            chunks = (self._shifted(span, dtype) for span in block.spans(block.d))
            self._norms[dtype] = joined([xp.vecdot(rows, rows) for rows in chunks])
        norms = self._norms[dtype]

        def near(index: slice | Array) -> Array:
            scores = sieve.scores(self._shifted(index, dtype))
            if barred is not None:
                scores = self._bar(scores, barred[index])
            return sieve.near(scores, norms[index])

        # A lone candidate's tag is its label plus k. Several tags sum to more than any one.
        tags = block.place.arange(k, dtype) + k
        parts = [tags @ xp.astype(near(span), dtype) for span in block.spans(width, least=least)]
        sums = joined(parts)
        del parts
        unsure = sums >= 2 * k
        labels = xp.astype(xp.clip(sums, max=2 * k), xp.int32) - k
        index = xp.nonzero(unsure)[0]
        settled = [
            self._settle(index[span], near, centers) for span in block.spans(2 * width, index.shape[0])
        ]
        return patch(labels, unsure, joined(settled)) if settled else labels

    def _settle(self, index: Array, near: Any, centers: Array) -> Array:
        block, xp, mask = self._block, self._xp, near(index).T
        gaps = patch(
            block.place.full(mask.shape, math.inf), mask, pair_gaps(block, block.rows(index), centers, mask)
        )
        return xp.astype(xp.argmin(gaps, axis=1), xp.int32)


class _Sieve:
    """Scores `|c|^2 - 2 x.c` in a narrow type, and the centres whose scores are too close to call.

    Rounding moves a score by at most `error * (|x|^2 + |c|^2)`. The `|c|^2` share is taken off every
    score, and the winner's is bounded through `|c|^2 <= 4 |x|^2 + 2 |score|`, so one remote centre does not
    blur the others.
    """

    def __init__(self, place: Place, centers: Array, dtype: Any) -> None:
        xp = self._xp = place.xp
        info = xp.finfo(dtype)
        self._error = (centers.shape[1] + 8) * float(info.eps) * (0.51 if dtype != place.wide else 2)
        self._underflow = (centers.shape[1] + 8) * 4 * float(info.smallest_normal)
        self._factors = xp.astype(-2 * centers, dtype)
        self._terms = xp.astype(xp.sum(centers * centers, axis=1) * (1 - self._error), dtype)[:, None]

    def scores(self, rows: Array) -> Array:
        scores = self._factors @ rows.T
        scores += self._terms
        return scores

    def near(self, scores: Array, norms: Array) -> Array:
        xp = self._xp
        best = xp.min(scores, axis=0)
        return scores <= best + (self._error * (11 * norms + 5 * xp.abs(best)) + self._underflow)
