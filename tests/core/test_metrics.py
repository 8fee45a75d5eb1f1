import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import ConvergenceWarning, kmeans
from tests.kernels import cases
from tests.oracle import host

X = cases.blobs(np.random.default_rng(0), 400, 6)
PLAIN = {"random_state": 0, "refine": False}


def test_cosine_costs_one_minus_the_cosine_to_unit_centres(backend):
    result = backend.kmeans(X, 5, metric="cosine", **PLAIN)
    centers = host(result.centers)
    cosines = X @ centers.T / np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(np.linalg.norm(centers, axis=1), 1, rtol=1e-15)
    assert_array_equal(host(result.labels), cosines.argmax(axis=1))
    assert result.inertia == pytest.approx((1 - cosines.max(axis=1)).sum(), rel=1e-10)


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 100), ("float64", 990)])
def test_the_length_of_a_row_changes_nothing_under_cosine(backend, dtype, reach):
    rng, rows = np.random.default_rng(1), X.astype(dtype)
    plain = backend.kmeans(rows, 7, metric="cosine", **PLAIN)
    doubled = np.ldexp(rows, rng.integers(-reach, reach, (len(X), 1)))
    exact = backend.kmeans(doubled, 7, metric="cosine", **PLAIN)
    assert_array_equal(host(exact.centers), host(plain.centers))
    assert exact.history == plain.history
    stretched = (rows * rng.uniform(0.01, 100, (len(X), 1))).astype(dtype)
    assert_array_equal(
        host(backend.kmeans(stretched, 7, metric="cosine", **PLAIN).labels), host(plain.labels)
    )


@pytest.mark.parametrize("copies", [1, 3000])
def test_a_row_opposed_to_every_centre_goes_to_the_least_opposed(backend, copies):
    directions = np.array([[1, 0.2], [1, 1], [0.2, 1]])
    result = backend.kmeans(directions, 3, init=directions, metric="cosine")
    opposed = np.tile([[-1, -0.3], [-0.3, -1]], (copies, 1))
    assert host(result.predict(backend.put(opposed))).tolist() == [2, 0] * copies


@pytest.mark.parametrize("init", ["k-means++", "random", "box"])
def test_a_blank_row_has_label_zero_and_cost_one_and_no_pull(backend, init):
    rows = np.vstack([np.zeros((300, 6)), X])
    result = backend.kmeans(rows, 4, metric="cosine", init=init, n_init=1, tol=0, **PLAIN)
    assert not host(result.labels)[:300].any() and not host(result.predict(backend.put(rows[:2]))).any()
    without = backend.kmeans(X, 4, metric="cosine", init=result.centers)
    assert_allclose(host(without.centers), host(result.centers), atol=1e-15)
    assert result.inertia == pytest.approx(without.inertia + 300, rel=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "random", "box", "k-means||"])
def test_nothing_but_blank_rows(backend, init):
    with pytest.warns(ConvergenceWarning):
        result = backend.kmeans(np.zeros((9, 3)), 2, metric="cosine", init=init, n_init=1, random_state=0)
    assert result.inertia == 9 and host(result.sizes).tolist() == [9, 0]
    assert_array_equal(np.linalg.norm(host(result.centers), axis=1), 1)


def test_rows_that_cancel_leave_a_unit_centre(backend):
    result = backend.kmeans([[0.0, 3], [0, -5]], 1, metric="cosine", random_state=0)
    assert np.linalg.norm(host(result.centers)) == 1 and result.inertia == pytest.approx(2)


def test_parallel_rows_are_one_distinct_row_under_cosine():
    with pytest.warns(ConvergenceWarning, match=r"\(2\)"):
        result = kmeans(
            np.vstack([X[:2] * length for length in (1, 2, 0.25, 8)]), 3, metric="cosine", **PLAIN
        )
    assert result.converged and result.inertia < 1e-28


@pytest.mark.parametrize(
    ("weights", "median"),
    [(None, 3), ([1, 1, 1, 0], 2), ([5, 1, 1, 1], 1), ([3, 1, 0, 4], 51), ([0.1, 0.2, 0.15, 0.15], 3)],
)
def test_a_manhattan_centre_is_the_weighted_median_and_the_midpoint_on_a_tie(backend, weights, median):
    result = backend.kmeans([[1.0], [2], [4], [100]], 1, metric="manhattan", sample_weight=weights)
    assert host(result.centers).tolist() == [[median]]


def test_manhattan_cost_never_rises_where_means_would_raise_it(backend):
    rows = cases.heavy_tails(np.random.default_rng(2), 600, 3)
    costs = [step.cost for step in backend.kmeans(rows, 8, metric="manhattan", tol=0, **PLAIN).history]
    assert len(costs) > 3 and costs == sorted(costs, reverse=True)
