"""What moves cost, and comparisons of those costs that rounding cannot sway."""

import numpy as np

from ..arrays import Array, namespace
from ..metrics import Metric

# Costs this close, relatively, are equal, so that rounding cannot decide between them.
MARGIN = 1e-9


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
    xp = namespace(a)
    return xp.abs(xp.vecdot(a, a)[:, None] + (xp.vecdot(b, b) - 2 * (a @ b.T)))


def ranking(values: np.ndarray) -> np.ndarray:
    """Indices by rising value. Values that agree to about six digits keep their order."""
    fractions, exponents = np.frexp(values)
    return np.argsort(np.ldexp(np.rint(fractions * 2**22), exponents - 22), kind="stable")
