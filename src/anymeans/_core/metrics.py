"""The three metrics: how each sees a row, what a row costs, and where a centre belongs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import Array, in_runs, namespace, place_of

if TYPE_CHECKING:
    from .contract import Source, Tally


class Metric:
    """The Euclidean metric, which the others amend."""

    name = "euclidean"
    additive = True  # centres follow from sums of rows
    unit = False  # rows and centres are scaled to unit length
    cost_factor = 1.0  # cost for each unit of gap

    def view(self, rows: Array) -> Array:
        """Floating-point rows or centres as the metric compares them."""
        return rows

    def gap(self, a: Array, b: Array) -> Array:
        """The measure that defines the nearest centre: direct differences along the last axis."""
        difference = a - b
        return namespace(difference).sum(difference * difference, axis=-1)

    def distance(self, gap: Array) -> Array:
        return namespace(gap).sqrt(gap)

    def variance(self, mean_cost: float, n_features: int) -> float:
        """The squared spread for each feature that goes with this cost for each unit of weight."""
        return mean_cost / self.cost_factor / n_features

    def noise(self, epsilon: float) -> float:
        """The cost below which a row is on its centre, given the centres' precision."""
        return 0.0

    def project(self, centers: Array, dtype: Any, *, copy: bool = True) -> Array:
        """float64 points as valid centres of type `dtype`."""
        return namespace(centers).astype(centers, dtype, copy=copy)

    def centers(self, source: Source, tally: Tally, weights: Array) -> Array:
        """The best centre for each cluster, in float64. `weights` has no zeros."""
        return tally.sums / weights[:, None]


def unit_limit(largest: Any) -> float:
    """The squared norm past which a row is first rescaled, given its type's largest value."""
    return 2.0 ** (math.frexp(largest)[1] * 5 // 8)


class Cosine(Metric):
    name = "cosine"
    unit = True
    cost_factor = 0.5

    def view(self, rows: Array) -> Array:
        xp = namespace(rows)
        limit = unit_limit(xp.finfo(rows.dtype).max)
        with np.errstate(all="ignore"):
            squares = xp.sum(rows * rows, axis=-1, keepdims=True)
            if xp.any((squares > limit) | (squares < 1 / limit)):
                # A power of two brings the squares into range and changes no digit.
                rows = xp.where(
                    squares > limit, rows / limit, xp.where(squares < 1 / limit, rows * limit, rows)
                )
                squares = xp.sum(rows * rows, axis=-1, keepdims=True)
                squares = xp.where(squares == 0, xp.ones_like(squares), squares)
            return rows / xp.sqrt(squares)

    def distance(self, gap: Array) -> Array:
        return gap * self.cost_factor

    def noise(self, epsilon: float) -> float:
        return (4 * epsilon) ** 2

    def project(self, centers: Array, dtype: Any, *, copy: bool = True) -> Array:
        return in_runs(centers, lambda span: self._aimed(centers[span, :], dtype))

    def _aimed(self, centers: Array, dtype: Any) -> Array:
        place = place_of(centers)
        xp = place.xp
        centers = self.view(centers)
        aimless = ~xp.any(centers != 0, axis=1, keepdims=True)
        if xp.any(aimless):
            # When the pulls cancel, every direction costs the same.
            centers = xp.where(
                aimless & (place.arange(centers.shape[1]) == 0), xp.ones_like(centers), centers
            )
        return xp.astype(centers, dtype, copy=False)

    def centers(self, source: Source, tally: Tally, weights: Array) -> Array:
        return tally.sums  # only the direction counts


class Manhattan(Metric):
    name = "manhattan"
    additive = False

    def gap(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        return xp.sum(xp.abs(a - b), axis=-1)

    def distance(self, gap: Array) -> Array:
        return gap

    def variance(self, mean_cost: float, n_features: int) -> float:
        return (mean_cost / n_features) ** 2

    def centers(self, source: Source, tally: Tally, weights: Array) -> Array:
        return source.medians() + 0.0  # which zero a selection lands on is chance


METRICS = {metric.name: metric for metric in (Metric(), Cosine(), Manhattan())}
