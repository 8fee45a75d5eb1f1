"""Sparse rows with a few full columns far from zero, such as a year beside one-hot columns.

Those columns would make every product cancel and send every row the slow way, so a kernel is bound to a copy
with them moved to zero. Only values near the origin qualify, from which it can be subtracted exactly.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Seeder, Tally
from .kernel import SparseKernel


def origin_of(block: Block) -> np.ndarray | None:
    """What to subtract from each column, if that is worth a copy of the values."""
    X, n = block.X, block.n
    if block.metric.unit or n < 1024 or X.dtype == bool:
        return None
    spans = [slice(X.indptr[i], X.indptr[i + 1]) for i in (0, n // 2, n - 1)]
    sizes = np.sort(np.abs(X.data[spans[0]].astype(np.float64)))
    if len(sizes) > 16 and sizes[-1] < 32 * sizes[-17]:
        return None
    first, *others = (dict(zip(X.indices[s].tolist(), X.data[s].tolist(), strict=True)) for s in spans)
    alike = {f: x for f, x in first.items() if all(abs(row.get(f, 0) - x) < abs(x) / 8 for row in others)}
    rest = [x for f, x in first.items() if f not in alike]
    if not 0 < len(alike) <= 16 or max(map(abs, alike.values())) < 32 * max(map(abs, rest), default=0):
        return None
    origin = np.zeros(block.d)
    origin[list(alike)] = list(alike.values())
    held = np.flatnonzero((origin != 0)[X.indices])
    columns = X.indices[held]
    with np.errstate(all="ignore"):
        near = np.abs(X.data[held] / origin[columns] - 1) < 0.25
    # A column must be stored once in every row.
    cells = (np.searchsorted(X.indptr, held, side="right") - 1) * block.d + columns
    full = (np.bincount(columns, minlength=block.d) == n) & (np.bincount(columns, near, block.d) == n)
    return origin * full if full.any() and np.diff(np.sort(cells)).all() else None


class CentredKernel:
    """See `Kernel`."""

    def __init__(self, block: Block, origin: np.ndarray, bind: Callable[[Block], SparseKernel]) -> None:
        X = type(block.X)(block.X.shape)
        X.data, X.indices, X.indptr = block.X.data - origin[block.X.indices], block.X.indices, block.X.indptr
        inner = bind(replace(block, X=X, fitting=False))
        self.block, self.name, self._origin, self._inner = block, inner.name, origin, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _moved(self, centers: Array) -> Array:
        _ = self.block.peak
        return centers - self._origin

    def assign(self, centers: Array) -> Tally:
        tally = self._inner.assign(self._moved(centers))
        return tally._replace(sums=tally.sums + tally.weights[:, None] * self._origin)

    def conclude(self, centers: Array) -> Tally:
        return self._inner.conclude(self._moved(centers))

    def means(self, centers: Array, tally: Tally) -> None:
        return None

    def predict(self, centers: Array) -> Array:
        return self._inner.predict(self._moved(centers))

    def cost(self, centers: Array) -> float:
        return self._inner.cost(self._moved(centers))

    def distances(self, centers: Array, dtype: Any) -> Array:
        return self._inner.distances(self._moved(centers), dtype)

    def seeder(self) -> Seeder:
        _ = self.block.peak
        return _CentredSeeder(self._inner.seeder(), self._origin)


class _CentredSeeder:
    def __init__(self, inner: Seeder, origin: np.ndarray) -> None:
        self._inner, self._origin = inner, origin

    def mass(self) -> float:
        return self._inner.mass()

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        return self._inner.draw(fractions)

    def gains(self, candidates: Array) -> np.ndarray:
        return self._inner.gains(candidates - self._origin)

    def add(self, candidates: Array, index: int) -> None:
        self._inner.add(candidates - self._origin, index)
