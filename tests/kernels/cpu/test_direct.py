"""`predict` and `score` on narrow rows with few centres, which measure every pair."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans import kmeans
from anymeans._apply import Model
from tests import oracle
from tests.kernels import cases


@settings(max_examples=120)
@given(
    kind=st.sampled_from(list(cases.KINDS)),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    dtype=st.sampled_from(["f4", "f8"]),
    layout=st.sampled_from([np.asarray, np.asfortranarray, lambda X: X[::-2]]),
    n=st.sampled_from([131, 1024, 4099]),
    d=st.integers(1, 28),
    k=st.integers(1, 40),
    seed=st.integers(0, 1000),
)
def test_labels_and_costs_are_the_portable_kernels(kind, metric, dtype, layout, n, d, k, seed):
    rng = np.random.default_rng(seed)
    X = layout(cases.KINDS[kind](rng, n, d).astype(dtype))
    centers = X[rng.integers(len(X), size=min(k, 160 // (d + 1)))]
    tuned, portable = (Model(centers, metric, kernel) for kernel in ("tuned", "portable"))
    np.testing.assert_array_equal(tuned.predict(X), oracle.labels(X, centers, metric))
    assert tuned.cost(X) == portable.cost(X)


@pytest.mark.parametrize("row", [1, 4098])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e\\+200")])
def test_bad_values_are_refused_wherever_they_are(row, value, word):
    X = np.random.default_rng(0).random((4099, 3))
    X[row, 2] = value
    with pytest.raises(ValueError, match=f"{word} at row {row}, column 2"):
        Model(X[2:5], kernel="tuned").predict(X)


def test_a_fit_goes_on_after_a_pass_that_made_no_codes():
    X = np.zeros((5000, 2))
    X[:3] = [[1, 0], [0, 2], [3, 3]]  # which the sample misses, so that all the rows must refill its clusters
    result = kmeans(X, 4, sample_size=10, random_state=0, kernel="tuned")
    assert result.inertia == 0 and sorted(result.sizes.tolist()) == [1, 1, 1, 4997]
