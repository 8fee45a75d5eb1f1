"""Sums of distances between tiles of rows, for silhouettes. See `Pairs`."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import HOST, Array, Place, joined, patch, to_host
from ..._core.block import Block
from ..._core.metrics import Metric
from .gaps import all_gaps
from .nearest import pair_gaps

# A gap this far below a squared norm is left with under nine digits, and is worked out directly.
_CANCELLED = 2.0**-20


_WIDE = 64  # columns, from which a pass over the rows costs as much as one over their distances


class Tile(NamedTuple):
    block: Block  # of widened rows, as the metric sees them
    edges: np.ndarray
    norms: Array  # of wide rows, which are all seen from one origin; otherwise None
    members: Array  # (clusters, rows) ones and zeros; None where NumPy adds up runs directly


class PortablePairs:
    """Euclidean and Manhattan distances, pair by pair."""

    def __init__(self, place: Place, metric: Metric, d: int) -> None:
        self._place, self._metric = place, metric
        self._origin: Array | None = None
        self.rows = max(16, min((384 if d < _WIDE else 1024) if place is HOST else 2048, 2**20 // d))
        self.width = d if place is HOST else d + 256

    def load(self, block: Block, edges: np.ndarray) -> Tile:
        rows, norms = block.rows(slice(0, block.n)), None
        if block.d >= _WIDE and self._metric.additive and self._place.has_float64:
            self._origin = rows[0, :] + 0 if self._origin is None else self._origin
            rows = rows - self._origin
            norms = self._place.xp.vecdot(rows, rows)
        return Tile(
            Block(rows, self._metric), edges, norms, None if self._place is HOST else self._members(edges)
        )

    def _members(self, edges: np.ndarray) -> Array:
        place = self._place
        at, bounds = place.arange(int(edges[-1])), place.put(edges[:, None], place.index)
        return place.xp.astype((at >= bounds[:-1, :]) & (at < bounds[1:, :]), place.wide)

    def sums(self, a: Tile, b: Tile) -> tuple[np.ndarray, np.ndarray]:
        distances = self._metric.distance(
            self._gaps(a.block, b.block.X) if a.norms is None else self._wide_gaps(a, b)
        )
        if self._place is not HOST:
            return to_host(b.members @ distances.T), to_host(a.members @ distances)
        down = [distances[low:high].sum(axis=0) for low, high in zip(a.edges, a.edges[1:], strict=False)]
        return np.add.reduceat(distances, b.edges[:-1], axis=1).T, np.stack(down)

    def _wide_gaps(self, a: Tile, b: Tile) -> Array:
        xp = self._place.xp
        gaps = a.block.X @ b.block.X.T
        gaps *= -2
        gaps += b.norms
        gaps += a.norms[:, None]
        cancelled = gaps <= a.norms[:, None] * _CANCELLED
        count = int(xp.count_nonzero(cancelled))
        if count > 16 * a.block.n:  # a tight cluster far from the origin
            return self._gaps(a.block, b.block.X)
        return patch(gaps, cancelled, pair_gaps(a.block, a.block.X, b.block.X, cancelled)) if count else gaps

    def _gaps(self, a: Block, others: Array) -> Array:
        xp, rows = self._place.xp, a.X
        if not self._metric.additive and self._place is HOST and a.d < 32:
            # NumPy is slow to sum along a short axis.
            gaps, term = np.zeros((a.n, len(others))), np.empty((a.n, len(others)))
            for ours, theirs in zip(rows.T, others.T.copy(), strict=True):
                gaps += np.abs(np.subtract(ours[:, None], theirs, out=term), out=term)
            return gaps
        if not (self._metric.additive and self._place.has_float64):
            return joined([gaps for _, gaps in all_gaps(a, others, None)])

        # Seen from one of the rows, the norms are small. As two more columns, they cost no pass of their own.
        x, y = rows - rows[0, :], others - rows[0, :]
        x_norms, y_norms = xp.vecdot(x, x)[:, None], xp.vecdot(y, y)[:, None]
        left = xp.concat([-2 * x, x_norms, xp.ones_like(x_norms)], axis=1)
        gaps = left @ xp.concat([y, xp.ones_like(y_norms), y_norms], axis=1).T
        floor = x_norms * _CANCELLED
        if xp.min(gaps) > xp.max(floor):
            return gaps
        cancelled = gaps <= floor
        return patch(gaps, cancelled, pair_gaps(a, rows, others, cancelled)) if xp.any(cancelled) else gaps


class CosinePairs(PortablePairs):
    """The sum of 1 - cos over a cluster follows from the sum of its rows, so no pair is visited."""

    def __init__(self, place: Place, metric: Metric, d: int) -> None:
        super().__init__(place, metric, d)
        self.rows, self.width = max(16, min(4096, 2**20 // d)), 2 * d

    def load(self, block: Block, edges: np.ndarray) -> Tile:
        """`members` holds each cluster's sum of rows."""
        rows = block.rows(slice(0, block.n))
        return Tile(Block(rows, self._metric), edges, None, self._members(edges) @ rows)

    def sums(self, a: Tile, b: Tile) -> tuple[np.ndarray, np.ndarray]:
        return self._one_way(a, b), self._one_way(b, a)

    def _one_way(self, a: Tile, b: Tile) -> np.ndarray:
        xp, rows, counts = self._place.xp, a.block.X, np.diff(b.edges)[:, None]
        sums = counts - to_host(b.members @ rows.T).astype(np.float64, copy=False)
        if a is b:  # a blank row is at 1 from every row but itself
            own = np.repeat(np.arange(len(counts)), counts[:, 0])
            sums[own, np.arange(len(own))] -= to_host(~xp.any(rows, axis=1))
        sums[sums < counts * 16 * float(xp.finfo(rows.dtype).eps)] = 0
        return sums
