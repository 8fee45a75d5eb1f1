"""Empty clusters, and rows too few to fill them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans as TheirKMeans

from anymeans import ConvergenceWarning, kmeans
from tests import oracle
from tests.oracle import host

X = np.random.default_rng(0).normal(size=(300, 3)) + 4


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_centres_that_attract_nothing_end_up_in_use(backend, metric):
    start = np.vstack([X[:1], X[:1], X[:1], [[-1e3, -1e3, -1e3], [-1e9, 0, 0]]])
    result = backend.kmeans(X, 5, init=start, metric=metric)
    assert result.converged and host(result.sizes).min() > 10


def test_a_refill_is_scikit_learns(backend):
    start = np.vstack([X[:3], [[-50, 0, 0]]])
    for max_iter in (1, 300):
        theirs = TheirKMeans(4, init=start, tol=0, max_iter=max_iter).fit(X)
        ours = backend.kmeans(X, 4, init=start, tol=0, max_iter=max_iter)
        assert_allclose(host(ours.centers), theirs.cluster_centers_, atol=1e-12)
        assert ours.n_iter == theirs.n_iter_


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_row_without_weight_founds_no_cluster(backend, metric):
    rows = np.array([[-7e3], [2], [4], [20], [24]])
    result = backend.kmeans(rows, 2, init=[[12], [-7e3]], sample_weight=[0, 1, 1, 1, 1], metric=metric)
    assert sorted(host(result.centers)[:, 0]) == [3, 22]


def test_copies_of_the_worst_row_found_one_cluster_between_them(backend):
    rows = np.repeat([[0.0], [1], [30], [50]], [40, 40, 5, 5], axis=0)
    result = backend.kmeans(rows, 3, init=np.zeros((3, 1)), max_iter=1)
    assert host(result.centers)[1:, 0].tolist() == [50, 30]


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_many_clusters_are_refilled_at_once_from_rows_that_cost_alike(backend, metric):
    result = backend.kmeans(np.eye(60).repeat(2, axis=0), 50, init=np.ones((50, 60)), metric=metric)
    assert host(result.sizes).min() > 0 and result.n_iter < 10


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("init", ["k-means++", "random", "box"])
def test_too_few_distinct_rows_give_a_warning_and_an_exact_answer(backend, metric, init):
    rows = (X[:4] / 3).repeat([3, 7, 49, 11], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"\(4\).*\(7\).*fewer clusters") as caught:
        result = backend.kmeans(rows, 7, init=init, n_init=1, metric=metric, random_state=0)
    assert len(caught) == 1 and result.converged and result.n_iter < 10
    assert sorted(host(result.sizes)) == [0, 0, 0, 3, 7, 11, 49]
    assert result.inertia <= (1e-28 if metric == "cosine" else 0)
    assert_array_equal(host(result.labels), oracle.labels(rows, host(result.centers), metric))


@given(
    distinct=st.integers(1, 9),
    spare=st.integers(1, 5),
    dtype=st.sampled_from(["float16", "float32", "float64"]),
    seed=st.integers(0, 2**32),
)
def test_spare_centres_never_blur_a_row(distinct, spare, dtype, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(distinct, 3)).astype(dtype).repeat(rng.integers(6, 30, distinct), axis=0)
    start, weights = rng.normal(size=(distinct + spare, 3)), rng.random(len(rows))
    with pytest.warns(ConvergenceWarning):
        result = kmeans(rows, len(start), init=start, sample_weight=weights)
    assert_array_equal(result.centers[result.labels], rows)


def test_rows_without_weight_are_not_counted_as_distinct():
    with pytest.warns(ConvergenceWarning, match=r"\(2\)"):
        result = kmeans(X, 3, sample_weight=np.arange(len(X)) < 2, random_state=0)
    assert result.inertia == 0


def test_a_fit_that_ends_before_a_refill_says_so():
    with pytest.warns(ConvergenceWarning, match="more iterations") as caught:
        kmeans([[0], [1], [10], [11]], 3, init=[[-5], [5.5], [16]], max_iter=1)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_one_cluster_and_as_many_as_rows(backend, metric):
    one = backend.kmeans(X[:12], 1, metric=metric, random_state=0)
    assert_allclose(host(one.centers), oracle.centers(X[:12], np.zeros(12, int), 1, metric), rtol=1e-14)
    every = backend.kmeans(X[:12], 12, metric=metric, random_state=0)
    assert sorted(host(every.labels)) == list(range(12)) and every.inertia < 1e-28
