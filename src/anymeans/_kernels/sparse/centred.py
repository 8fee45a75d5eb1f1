"""Sparse rows with a few full columns far from zero, such as a year beside one-hot columns.

Those columns would make every product cancel and send every row the slow way, so a kernel is bound to a copy
with them moved to zero. Only values near the origin qualify, from which it can be subtracted exactly.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.block import Block
from ..._core.contract import Tally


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
    if not 0 <= X.indices.min() <= X.indices.max() < block.d:  # the kernel will refuse them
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


class Centred:
    """A `Kernel`, or its `Seeder`, whose centres have the origin taken off on their way in."""

    def __init__(self, inner: Any, block: Block, origin: np.ndarray) -> None:
        self.block, self._inner, self._origin = block, inner, origin

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._inner, name)
        if name not in ("conclude", "predict", "cost", "distances", "gains", "add"):
            return found
        return lambda centers, *others: found(self._moved(centers), *others)

    def _moved(self, centers: Array) -> Array:
        _ = self.block.peak
        return centers - self._origin

    def assign(self, centers: Array) -> Tally:
        tally = self._inner.assign(self._moved(centers))
        return tally._replace(sums=tally.sums + tally.weights[:, None] * self._origin)

    def means(self, centers: Array, tally: Tally) -> None:
        return None

    def seeder(self) -> "Centred":
        _ = self.block.peak
        return Centred(self._inner.seeder(), self.block, self._origin)


def moved_to(origin: np.ndarray, block: Block) -> Block:
    X = type(block.X)(block.X.shape)
    X.data, X.indices, X.indptr = block.X.data - origin[block.X.indices], block.X.indices, block.X.indptr
    return replace(block, X=X, fitting=False)
