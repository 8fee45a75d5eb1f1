"""Sums of distances between tiles of sparse rows, for silhouettes. See `Pairs`."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.block import Block
from ..._core.metrics import Metric
from .block import seen_rows


class Tile(NamedTuple):
    rows: Any
    norms: np.ndarray
    edges: np.ndarray


class SparsePairs:
    rows = 1024

    def __init__(self, metric: Metric, values_per_row: int) -> None:
        self._metric, self.width = metric, 2 * values_per_row + 2
        self._turned: tuple[Tile, Any] | None = None

    def load(self, block: Block, edges: np.ndarray) -> Tile:
        rows = seen_rows(block.X, block.metric)
        return Tile(rows, rows.multiply(rows).sum(axis=1), edges)

    def distances(self, a: Tile, b: Tile) -> np.ndarray:
        if self._turned is None or self._turned[0] is not b:
            self._turned = b, b.rows.T.tocsr()
        products = (a.rows @ self._turned[1]).toarray()
        scale = 1 if self._metric.unit else a.norms[:, None] + b.norms
        gaps = scale - (products if self._metric.unit else 2 * products)
        gaps[gaps < scale * 2.0**-48] = 0  # rounding is all that is left of equal rows
        if a is b:
            np.fill_diagonal(gaps, 0)
        return gaps if self._metric.unit else np.sqrt(gaps, out=gaps)

    def sums(self, a: Tile, b: Tile) -> tuple[np.ndarray, np.ndarray]:
        distances = self.distances(a, b)
        return np.add.reduceat(distances, b.edges[:-1], axis=1).T, np.add.reduceat(distances, a.edges[:-1])
