import numpy as np
import pytest
from numpy.testing import assert_array_equal

from anymeans import kmeans
from tests import oracle

X = np.random.default_rng(0).normal(size=(1500, 3))


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3])
def test_shift_is_measured_against_the_variance_within_clusters(tol):
    steps = oracle.lloyd(X, X[:6])
    shifts = (np.diff([X[:6], *(step.centers for step in steps)], axis=0) ** 2).sum(axis=(1, 2))
    expected = 1 + np.argmax(shifts <= tol * np.array([step.cost for step in steps]) / X.size)
    result = kmeans(X, 6, init=X[:6], tol=tol)
    assert result.converged and result.n_iter == expected < len(steps)


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_cost_stops_at_the_first_small_relative_fall(metric):
    costs = np.array([oracle.inertia(X, X[:6], metric), *(s.cost for s in oracle.lloyd(X, X[:6], metric))])
    expected = 1 + np.argmax(1 - costs[1:] / costs[:-1] <= 3e-3)
    result = kmeans(X, 6, init=X[:6], metric=metric, stop="cost", tol=3e-3)
    assert result.converged and result.n_iter == expected < len(costs) - 1


@pytest.mark.parametrize("stop", ["shift", "cost"])
def test_without_a_tolerance_each_centre_ends_as_its_rows_mean(stop):
    result = kmeans(X, 6, init=X[:6], stop=stop, tol=0)
    assert result.converged and result.history[-1].changed == 0
    assert_array_equal(result.centers, oracle.centers(X, result.labels, 6))


@pytest.mark.parametrize("stop", ["shift", "cost"])
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_the_units_of_rows_and_weights_do_not_move_the_end(metric, stop):
    options = {"metric": metric, "stop": stop, "tol": 3e-3}
    plain = kmeans(X, 6, init=X[:6], **options)
    for scale, weight in ((2.0**40, 1), (2.0**-40, 1), (1, 2.0**30), (1, 2.0**-30)):
        scaled = kmeans(X * scale, 6, init=X[:6] * scale, sample_weight=np.full(len(X), weight), **options)
        assert scaled.n_iter == plain.n_iter


@pytest.mark.parametrize("stop", ["shift", "cost"])
def test_a_placeholder_row_does_not_end_the_fit_of_the_others(stop):
    alone = kmeans(X, 6, init=X[:6], stop=stop)
    spoiled = np.vstack([[[-9e8, 0, 0]], X])
    assert kmeans(spoiled, 7, init=spoiled[:7], stop=stop).inertia == pytest.approx(alone.inertia, rel=1e-3)


@pytest.mark.parametrize("stop", ["shift", "cost"])
def test_blank_rows_do_not_end_a_cosine_fit_of_the_others(stop):
    narrow = X + 30
    options = {"init": narrow[:6], "metric": "cosine", "stop": stop}
    alone, padded = kmeans(narrow, 6, **options), kmeans(np.vstack([narrow, 0 * X]), 6, **options)
    assert padded.n_iter == alone.n_iter > 5
    assert_array_equal(padded.centers, alone.centers)


def test_no_tolerance_ends_a_fit_with_a_cluster_to_refill():
    result = kmeans(X, 5, init=np.full((5, 3), 50), tol=1e9)
    assert result.converged and result.sizes.min() > 0
