"""k-means by brute force in float64. It shares no code with the package."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

METRICS = ("euclidean", "cosine", "manhattan")


def host(array):
    """Any library's array as a NumPy array of its own."""
    if hasattr(array, "get"):
        return array.get()
    return np.array(array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu"))


def seen(X, metric="euclidean"):
    """Rows in float64, and of unit length under cosine."""
    X = np.array(X, np.float64, order="C")
    if metric != "cosine":
        return X
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=1, keepdims=True))[1])
    lengths = np.sqrt((X * X).sum(axis=1, keepdims=True))
    return X / np.where(lengths == 0, 1, lengths)


def blank(X, metric):
    return ~np.asarray(X).any(axis=1) & (metric == "cosine")


def pull(X, metric="euclidean", weights=None):
    return np.where(blank(X, metric), 0.0, 1.0 if weights is None else np.asarray(weights, np.float64))


def costs(X, centers, metric="euclidean"):
    """What each row would cost at each centre."""
    rows, table = seen(X, metric), np.empty((len(X), len(centers)))
    for j, center in enumerate(seen(centers, metric)):
        table[:, j] = (np.abs(rows - center) if metric == "manhattan" else (rows - center) ** 2).sum(axis=1)
    if metric == "cosine":
        table /= 2  # 1 - cos, without its cancellation
        table[blank(X, metric)] = 1
    return table


def distances(X, centers, metric="euclidean"):
    table = costs(X, centers, metric)
    return np.sqrt(table) if metric == "euclidean" else table


def labels(X, centers, metric="euclidean"):
    return costs(X, centers, metric).argmin(axis=1)


def inertia(X, centers, metric="euclidean", weights=None):
    return math.fsum(costs(X, centers, metric).min(axis=1) * (1 if weights is None else weights))


def totals(values, labels, k):
    """Each cluster's sum of `values`, rounded once."""
    values = np.asarray(values, np.float64)
    columns = values.reshape(len(values), -1)
    table = [[math.fsum(column) for column in columns[labels == j].T.tolist()] for j in range(k)]
    return np.reshape(table, (k, *values.shape[1:]))


def median(rows, weights=None):
    """The weighted median of each column: the midpoint, where a whole range halves the weight."""
    rows = np.asarray(rows, np.float64)
    if weights is None:
        return np.median(rows, axis=0)
    rows, weights = rows[weights > 0], [Fraction(w) for w in weights[weights > 0].tolist()]
    half, middles = sum(weights) / 2, []
    for column in rows.T:
        order, below = np.argsort(column), 0
        for rank, row in enumerate(order):
            below += weights[row]
            if below >= half:
                middles.append((column[row] + column[order[rank + (below == half)]]) / 2)
                break
    return np.array(middles)


def centers(X, labels, k, metric="euclidean", weights=None):
    """The best centre for each cluster. None may be empty."""
    rows, pulls = seen(X, metric), pull(X, metric, weights)
    if metric == "manhattan":
        groups = [labels == j for j in range(k)]
        return np.array([median(rows[own], None if weights is None else pulls[own]) for own in groups])
    return seen(totals(rows * pulls[:, None], labels, k) / totals(pulls, labels, k)[:, None], metric)


class Step(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    cost: float


def lloyd(X, start, metric="euclidean", weights=None, max_iter=300):
    """Every step to the fixed point, the last of which moves nothing. No cluster may run empty."""
    dtype = np.float32 if X.dtype in (np.float16, np.float32) else np.float64
    current, steps = seen(start, metric).astype(dtype), []
    while len(steps) < max_iter:
        moved = centers(X, labels(X, current, metric), len(start), metric, weights).astype(dtype)
        steps.append(Step(moved, labels(X, moved, metric), inertia(X, moved, metric, weights)))
        if np.array_equal(moved, current):
            break
        current = moved
    return steps
