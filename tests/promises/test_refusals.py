"""Bad input is refused with the argument, the place and the remedy."""

import numpy as np
import pandas as pd
import pytest

from anymeans import kmeans
from tests import oracle

X = np.random.default_rng(0).normal(size=(50, 3))


def spoiled(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random", "box", "k-means||", X[:3]], ids=lambda i: str(i)[:9])
def test_a_value_that_is_not_finite(backend, metric, init):
    for value, word in ((np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")):
        with pytest.raises(ValueError, match=f"X contains {word} at row 49, column 1. Drop that row or fill"):
            backend.kmeans(spoiled(X, (49, 1), value), 3, metric=metric, init=init)


def test_the_first_bad_value_is_named_however_late_and_whatever_its_weight(backend):
    rows, weights = np.ones((200_000, 2), np.float32), np.arange(200_000) < 10
    rows[[199_998, 199_999], [1, 0]] = np.nan
    with pytest.raises(ValueError, match="row 199998, column 1"):
        backend.kmeans(rows, 1, sample_weight=weights)


def test_values_that_cannot_be_squared(backend):
    with pytest.raises(ValueError, match=r"X holds -1e\+200 at row 7, column 2, too large.*Divide"):
        backend.kmeans(spoiled(X, (7, 2), -1e200), 3)
    with pytest.raises(ValueError, match=r"in X is .*too small.*Multiply"):
        backend.kmeans(X * 1e-200, 3)


def test_weights_so_small_that_costs_would_vanish(backend):
    with pytest.raises(ValueError, match=r"sample_weight.*Multiply"):
        backend.kmeans(X, 3, sample_weight=np.full(50, 1e-300))


def test_more_clusters_than_rows(backend):
    with pytest.raises(ValueError, match=r"n_samples=50.*n_clusters=51.*fewer clusters"):
        backend.kmeans(X, 51)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (spoiled(np.ones(50), 31, np.nan), "is NaN at row 31. Use finite"),
        (spoiled(np.ones(50), 31, np.inf), "is inf at row 31. Use finite"),
        (spoiled(np.ones(50), 0, -1e-9), "is -1e-09 at row 0. Use finite weights of zero or more"),
        (np.full(50, 1e200), "at row 0. Divide"),
        (np.zeros(50), "zero for every row. Give"),
        (np.ones(49), r"\(49,\), expected \(50,\)"),
        (np.ones((50, 1)), r"\(50, 1\), expected \(50,\)"),
        (["a"] * 50, "must hold numbers"),
    ],
)
def test_bad_weights(backend, weights, message):
    for init in ("k-means++", X[:3]):
        with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
            backend.kmeans(X, 3, init=init, sample_weight=weights)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[:, 0], r"shape is \(50,\).*reshape\(-1, 1\)"),
        (X[None], r"shape is \(1, 50, 3\)"),
        (5.0, r"shape is \(\)"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        ([[1, 2], [3]], "rows of equal length"),
        ([["a", "b"]], "must hold numbers"),
        ([[1, None]], "NaN at row 0, column 1"),
        (X + 1j, "as separate columns"),
        (X.astype("datetime64[s]"), "must hold numbers"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), r"masked value at \(1, 0\)"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), "NaN at row 1, column 1"),
        (pd.DataFrame({"a": [1, 2], "town": ["x", "y"]}), "'town'"),
    ],
)
def test_what_is_not_a_table_of_numbers(rows, message):
    with pytest.raises(ValueError, match=f"X.*{message}"):
        kmeans(rows, 1)


def test_a_bad_start_is_named_by_place(backend):
    with pytest.raises(ValueError, match="init contains NaN at row 2, column 0"):
        backend.kmeans(X, 3, init=spoiled(X[:3], (2, 0), np.nan))
