import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anymeans._core.arrays import HOST
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.portable.nearest import Nearest, _Sieve
from tests import oracle
from tests.kernels import cases


def candidates(X, centers, dtype):
    sieve, rows = _Sieve(HOST, centers, dtype), X.astype(dtype)
    return sieve.near(sieve.scores(rows.T), sieve.margins(rows))


@settings(max_examples=100)
@given(
    d=st.sampled_from([1, 2, 3, 16, 300]),
    offset=st.sampled_from([0, 1, 30, 1e4]),
    reach=st.sampled_from([1e-3, 1, 1e3]),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 2**32),
)
def test_the_sieve_keeps_the_nearest_centre(d, offset, reach, dtype, seed):
    rng = np.random.default_rng(seed)
    middle, arms = offset + rng.normal(size=d), oracle.seen(rng.normal(size=(8, d)), "cosine")
    # Every centre is about as far from every row as any other is.
    X = middle + reach * rng.normal(size=(300, d)) * 10.0 ** rng.integers(-17, -3, (300, 1))
    centers = middle + reach * arms
    assert candidates(X, centers, dtype)[oracle.labels(X, centers), np.arange(300)].all()


def test_one_remote_centre_does_not_blur_the_others():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    assert candidates(X, np.vstack([X[:9], np.full(8, 1e9)]), np.float32).sum() < 1.01 * len(X)


@pytest.mark.parametrize("k", [255, 256, 257, 2**15 - 1, 2**15 + 1])
def test_labels_and_counts_of_candidates_fit_their_narrow_type(k):
    rows = np.array([[0.0], [k - 1], [k - 1.5]] * 8)
    nearest = Nearest(Block(rows, METRICS["euclidean"]))
    assert nearest(np.arange(k, dtype=float)[:, None]).tolist() == [0, k - 1, k - 2] * 8
    assert not nearest(np.ones((k, 1))).any()


@pytest.mark.parametrize("kind", ["ties", "far_groups", "huge_offset"])
@pytest.mark.parametrize(("n", "d", "k"), [(70_000, 4, 20), (1500, 200, 5)])
def test_rows_too_many_to_keep_a_copy_of(kind, n, d, k):
    X = cases.KINDS[kind](np.random.default_rng(1), n, d)
    assert_array_equal(Nearest(Block(X, METRICS["euclidean"]))(X[:k]), oracle.labels(X, X[:k]))


@pytest.mark.parametrize(("apart", "dtype"), [(0, np.float32), (1e4, np.float64)])
def test_products_widen_when_they_cannot_tell_centres_apart(apart, dtype):
    X = np.random.default_rng(2).normal(size=(3000, 5)) + apart * (np.arange(3000) % 2)[:, None]
    nearest = Nearest(Block(X, METRICS["euclidean"]))
    assert_array_equal(nearest(X[:12]), oracle.labels(X, X[:12]))
    assert nearest._product_type(X[:12]) == dtype
