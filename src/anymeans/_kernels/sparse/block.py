"""A block whose rows are a CSR matrix."""

import math
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ..._core.arrays import HOST, Array, Place
from ..._core.block import Block, refuse_value
from ..._core.metrics import Metric

# Up to this many columns, close calls are settled on dense rows, and so exactly as for dense input.
NARROW = 64


def refuse_format(reason: object) -> NoReturn:
    raise ValueError(f"X is not a valid sparse matrix: {reason}. Build it again.")


def seen_rows(X: Any, metric: Metric) -> Any:
    """CSR rows in float64 as the metric sees them, and still sparse."""
    rows = X.astype(np.float64, copy=True)
    if metric.unit and rows.nnz:
        lengths = np.diff(rows.indptr)
        starts, lengths = rows.indptr[:-1][lengths > 0], lengths[lengths > 0]
        norms = np.hypot.reduceat(np.abs(rows.data), starts)
        rows.data /= np.repeat(np.where(norms > 0, norms, 1), lengths)
    return rows


class SparseBlock(Block):
    """Rows come out dense when they are asked for, a few at a time. Nothing else visits a zero."""

    @cached_property
    def place(self) -> Place:
        return HOST

    def raw(self, index: slice | Array) -> Array:
        return self.X[index].toarray()

    def rows(self, index: slice | Array) -> Array:
        if isinstance(index, slice) or self.d <= NARROW:
            return super().rows(index)
        X, rows = self.X, np.full((len(index), self.d), 0.0)
        for row, i in zip(rows, index.tolist(), strict=True):
            span = slice(X.indptr[i], X.indptr[i + 1])
            np.add.at(row, X.indices[span], self.metric.view(X.data[span].astype(np.float64)))
        return rows

    @cached_property
    def blank(self) -> Array | None:
        if not self.metric.unit:
            return None
        starts = self.X.indptr
        mask = starts[1:] == starts[:-1]
        mask[~mask] = ~np.logical_or.reduceat(self.X.data != 0, starts[:-1][~mask])
        return mask if mask.any() else None

    def extent(self) -> tuple[Array, Array]:
        pulling = np.arange(self.n) if self.pull is None else np.flatnonzero(self.pull)
        low, high = np.full(self.d, math.inf), np.full(self.d, -math.inf)
        for span in self.spans(self.X.nnz // self.n + 1, len(pulling)):
            rows = seen_rows(self.X[pulling[span]], self.metric)
            low = np.minimum(low, rows.min(axis=0).toarray().ravel())
            high = np.maximum(high, rows.max(axis=0).toarray().ravel())
        return low, high

    @cached_property
    def peak(self) -> float:
        low, high = float(self.X.data.min(initial=0)), float(self.X.data.max(initial=0))
        peak = max(-low, high) if low <= high else math.inf
        self.check(peak)
        return 1.0 if self.metric.unit else peak

    def _refuse(self) -> NoReturn:
        ceiling = np.finfo(np.float64).max if self.metric.unit else np.float64(self.ceiling)
        at = int(np.argmin(np.abs(self.X.data) <= ceiling))
        row = int(np.searchsorted(self.X.indptr, at, side="right")) - 1
        refuse_value(float(self.X.data[at]), self.start + row, int(self.X.indices[at]))
