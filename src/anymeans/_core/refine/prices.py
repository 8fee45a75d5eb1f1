"""What moves cost, and comparisons of those costs that rounding cannot sway."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array, in_runs, namespace, spans
from ..metrics import Metric

# Costs this close, relatively, are equal, so that rounding cannot decide between them.
MARGIN = 1e-9
_LONE_DOT, _LONE_PRODUCT = 2**13, 2**18  # multiplications that OpenBLAS leaves to one thread


def masses(metric: Metric, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How firmly each cluster holds its centre: its weight or, under cosine, the length of its sum."""
    held = weights * mean_lengths(sums, weights) if metric.unit else weights
    return np.maximum(held, 1e-15 * weights.max())


def mean_lengths(sums: np.ndarray, weights: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    """The length of each cluster's mean, counting only the columns at which a mask is one."""

    def squares(span: slice) -> np.ndarray:
        means = sums[span] / weights[span, None]
        return np.einsum("ij,ij->i", means, means if columns is None else means * columns)

    return np.sqrt(in_runs(sums, squares))


def joining(metric: Metric, share: Array, gap: Array) -> Array:
    """The rise in cost, for each unit of its weight, when a row joins a cluster whose centre is `gap` away.

    `share` is the row's weight over the cluster's mass. A negative one gives the fall when the row leaves,
    or zero if nothing would stay.
    """
    xp, grown = namespace(gap), 1 + share
    if metric.unit:
        grown = grown + xp.sqrt(xp.abs(grown * grown - share * gap))
    return gap / xp.where(grown > MARGIN, grown, xp.full_like(grown, np.inf))


def gaps_between(a: Array, b: Array) -> Array:
    """Squared distances from each of `a` to each of `b`. Both should be centred: it uses a product."""
    xp = namespace(a)
    parts = ((a[:, run], b[:, run]) for run in _runs(a, b))
    return xp.abs(sum(xp.vecdot(x, x)[:, None] + (xp.vecdot(y, y) - 2 * (x @ y.T)) for x, y in parts))


def coordinates(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """`points - origin` or, if that is much narrower, the same in a basis of the space that they span."""
    count, d = points.shape
    if d < max(256, 4 * count):
        return points - origin
    products = np.eye(count) * 1e-290
    for run in _runs(points, points, 2**18 // count + 1):
        part = points[:, run] - origin[run]
        products += part @ part.T
    # Points that depend on one another are moved a little apart, by far less than `ranking` can see.
    return np.linalg.cholesky(products + np.diag(products.diagonal() * count * 2.0**-44))


def _runs(a: Array, b: Array, most: int | None = None) -> Iterator[slice]:
    """Runs of columns for a product. A larger one wakes BLAS's threads, which spin on beside the kernel's."""
    step = min(_LONE_DOT, _LONE_PRODUCT // (a.shape[0] * b.shape[0]))
    return spans(a.shape[1], step if isinstance(a, np.ndarray) and step >= 32 else most or a.shape[1])


def ranking(values: np.ndarray) -> np.ndarray:
    """Indices by rising value. Values that agree to about six digits keep their order."""
    fractions, exponents = np.frexp(values)
    return np.argsort(np.ldexp(np.rint(fractions * 2**22), exponents - 22), kind="stable")
