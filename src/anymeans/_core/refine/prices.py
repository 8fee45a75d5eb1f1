"""What moves cost, and comparisons of those costs that rounding cannot sway."""

import numpy as np

from ..arrays import Array, namespace, spans
from ..metrics import Metric

# Costs this close, relatively, are equal, so that rounding cannot decide between them.
MARGIN = 1e-9
_LONE_DOT, _LONE_PRODUCT = 2**13, 2**18  # multiplications that OpenBLAS leaves to one thread


def masses(metric: Metric, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How firmly each cluster holds its centre: its weight or, under cosine, the length of its sum."""
    held = weights * np.linalg.norm(sums / weights[:, None], axis=1) if metric.unit else weights
    return np.maximum(held, 1e-15 * weights.max())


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
    xp, step = namespace(a), min(_LONE_DOT, _LONE_PRODUCT // (a.shape[0] * b.shape[0]))
    # A larger product wakes BLAS's threads, which then spin on beside the kernel's.
    runs = spans(a.shape[1], step if xp is np and step >= 32 else a.shape[1])
    parts = ((a[:, run], b[:, run]) for run in runs)
    return xp.abs(sum(xp.vecdot(x, x)[:, None] + (xp.vecdot(y, y) - 2 * (x @ y.T)) for x, y in parts))


def ranking(values: np.ndarray) -> np.ndarray:
    """Indices by rising value. Values that agree to about six digits keep their order."""
    fractions, exponents = np.frexp(values)
    return np.argsort(np.ldexp(np.rint(fractions * 2**22), exponents - 22), kind="stable")
