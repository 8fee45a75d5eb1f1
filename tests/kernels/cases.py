"""Rows that are hard on a kernel, and the sequences of centres to walk over them."""

import numpy as np


def blobs(rng, n, d):
    return rng.normal(size=(n, d)) + 3 * rng.normal(size=(5, d))[rng.integers(5, size=n)]


def ties(rng, n, d):
    return rng.integers(-2, 3, size=(n, d)).astype(float)


def near_ties(rng, n, d):
    return ties(rng, n, d) + rng.normal(size=(n, d)) * 10.0 ** rng.integers(-13, -2, size=(n, 1))


def offset(rng, n, d):
    return blobs(rng, n, d) + 3e5


def huge_offset(rng, n, d):
    return blobs(rng, n, d) + 1.7e12


def far_groups(rng, n, d):
    return blobs(rng, n, d) + 1e6 * rng.integers(-1, 2, size=(n, 1))


def outliers(rng, n, d):
    X = blobs(rng, n, d)
    X[[n // 3, n // 2]] *= [[1e13], [-1e7]]
    return X


def heavy_tails(rng, n, d):
    return rng.standard_cauchy(size=(n, d))


def mixed_columns(rng, n, d):
    return blobs(rng, n, d) * np.logspace(-7, 7, d)


def duplicates(rng, n, d):
    return blobs(rng, 6, d)[rng.integers(6, size=n)]


def constant(rng, n, d):
    return np.full((n, d), 0.1)


def mostly_zero(rng, n, d):
    """Some rows are blank."""
    return blobs(rng, n, d) * (rng.random((n, d)) < 0.2) * (rng.random((n, 1)) < 0.9)


def sorted_rows(rng, n, d):
    return np.sort(blobs(rng, n, d), axis=0)


KINDS = {
    make.__name__: make
    for make in (
        *(blobs, ties, near_ties, offset, huge_offset, far_groups, outliers),
        *(heavy_tails, mixed_columns, duplicates, constant, mostly_zero, sorted_rows),
    )
}

WEIGHTS = {
    "whole": lambda rng, n: np.append(rng.integers(0, 4, size=n - 1), 1.0),
    "real": lambda rng, n: rng.random(n) + 0.01,
    "wide": lambda rng, n: 10.0 ** rng.uniform(-4, 4, size=n),
    "few": lambda rng, n: np.append(rng.random(n - 1) < 0.03, 1.0),
}


def _strided(X):
    room = np.zeros((2 * X.shape[0], 3 * X.shape[1]), X.dtype)
    room[::2, 1::3] = X
    return room[::2, 1::3]


def _unaligned(X):
    room = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    room[:] = X
    return room


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": _strided,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": _unaligned,
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}

MOVES = ("mean", "nudge", "same", "jump", "swap", "twin", "back", "remote", "back", "grow", "mean", "shrink")


def move(name, rng, X, visited, means):
    """The centres after `visited[-1]`, whose clusters have these `means`."""
    centers = visited[-1].astype(np.float64)
    k, j = len(centers), rng.integers(len(centers))
    if name == "mean":
        return means
    if name == "nudge":
        return centers + 1e-3 * (X[rng.integers(len(X), size=k)] - centers)
    if name == "back":
        return visited[max(0, len(visited) - 3)]
    if name == "swap":
        return np.roll(centers, 1, axis=0)
    if name == "grow":
        return np.concatenate([centers, X[rng.integers(len(X), size=3)]])
    if name == "shrink":
        return centers[: max(1, k // 2)]
    if name == "jump":
        centers[j] = X[rng.integers(len(X))]
    elif name == "twin":
        centers[j] = centers[j - 1]
    elif name == "remote":
        centers[j] = 100 * np.abs(X).max() * rng.choice([-1, 1], size=X.shape[1])
    return centers
