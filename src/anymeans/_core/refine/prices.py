"""What moves cost, and comparisons of those costs that rounding cannot sway."""

import math

import numpy as np

from ..arrays import Array, in_runs, namespace, spans
from ..metrics import Metric

# Costs this close, relatively, are equal, so that rounding cannot decide between them.
MARGIN = 1e-9
_LONE_DOT, _LONE_PRODUCT = 2**13, 200_000  # multiplications that OpenBLAS leaves to one thread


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
    return xp.abs(xp.sum(a * a, axis=1)[:, None] + (xp.sum(b * b, axis=1) - 2 * _products(a, b)))


def coordinates(points: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """`points - origin` or, if that is much narrower, the same in a basis of the space that they span."""
    count, d = points.shape
    if d < max(256, 4 * count):
        return points - origin
    table = np.eye(count) * 1e-290
    for run in spans(d, max(256, 2**16 // count)):
        part = points[:, run] - origin[run]
        table += _products(part, part, lower=True)
    # Points that depend on one another are moved a little apart, by far less than `ranking` can see.
    table += np.diag(table.diagonal() * count * 2.0**-44)
    for j in range(count):  # Cholesky's factor, for which LAPACK would wake its threads
        table[j:, j] -= table[j:, :j] @ table[j, :j]
        table[j:, j] /= math.sqrt(table[j, j])
    return np.tril(table)


def _products(a: Array, b: Array, *, lower: bool = False) -> Array:
    """`a @ b.T`, or at least its `lower` triangle.

    Small tables go in pieces that do not wake BLAS's threads, which would spin on beside the kernel's.
    """
    (m, d), n = a.shape, b.shape[0]
    if not isinstance(a, np.ndarray) or max(m, n) > 512:
        return a @ b.T
    out, side = np.zeros((m, n)), max(48, math.isqrt(_LONE_PRODUCT // d))
    for run in spans(d, min(_LONE_DOT, _LONE_PRODUCT // (min(m, side) * min(n, side)))):
        for i in spans(m, side):
            for j in spans(i.stop if lower else n, side):
                out[i, j] += a[i, run] @ b[j, run].T
    return out


def ranking(values: np.ndarray) -> np.ndarray:
    """Indices by rising value. Values that agree to about six digits keep their order."""
    fractions, exponents = np.frexp(values)
    return np.argsort(np.ldexp(np.rint(fractions * 2**22), exponents - 22), kind="stable")
