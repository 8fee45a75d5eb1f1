"""The filter with one row a lane, which finds a winner from the least keys of a grid's lines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans._apply import Model
from anymeans._kernels.cpu import across
from tests import oracle
from tests.kernels.cpu.test_search import tuned

pytestmark = pytest.mark.skipif(not across.suits("int16", 1), reason="this processor does not use it")


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 9, 64])
def test_any_two_centres_may_tie(d):
    """Each pair lies in one place of the grid, in one quad, or in neither."""
    k, rng = 23, np.random.default_rng(d)
    X = rng.integers(-9, 10, (99, d)).astype(np.float32)
    with tuned(X) as kernel:
        for first, second in zip(*np.triu_indices(k, 1), strict=True):
            centers = np.full((k, d), 1000, np.float32)
            centers[first, :], centers[second, :] = 2, -2
            kernel.assign(centers)
            np.testing.assert_array_equal(kernel.labels(), np.where(X.sum(axis=1) >= 0, first, second))


@settings(max_examples=60)
@given(
    metric=st.sampled_from(["euclidean", "manhattan"]),
    n=st.integers(1, 70),
    d=st.sampled_from([1, 2, 3, 4, 5, 7, 31, 32]),
    k=st.integers(81, 600),
    seed=st.integers(0, 1000),
)
def test_lists_and_groups_of_any_length(metric, n, d, k, seed):
    rng = np.random.default_rng(seed)
    X, centers = rng.integers(40, size=(n, d)) / 7, rng.integers(40, size=(k, d)) / 7
    np.testing.assert_array_equal(
        Model(centers, metric, "tuned").predict(X), oracle.labels(X, centers, metric)
    )
