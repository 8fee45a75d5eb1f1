"""The loop's steps and its counting, against brute force and against scikit-learn."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans as TheirKMeans

from tests import oracle
from tests.kernels import cases
from tests.oracle import host


def rows(n=500, d=5, seed=0):
    return cases.blobs(np.random.default_rng(seed), n, d)


def fit_and_record(backend, X, start, **options):
    steps = []

    def record(step):
        steps.append(oracle.Step(host(step.centers), host(step.labels), step.cost))

    return backend.kmeans(X, len(start), init=start, callback=record, **options), steps


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize(("dtype", "weighted"), [("float64", False), ("float32", True)])
def test_every_step_is_the_brute_force_step(backend, metric, dtype, weighted):
    X = rows().astype(dtype)
    weights = cases.WEIGHTS["whole"](np.random.default_rng(1), len(X)) if weighted else None
    result, steps = fit_and_record(backend, X, X[:7], metric=metric, sample_weight=weights, tol=0)
    expected = oracle.lloyd(X, X[:7], metric, weights)
    assert result.converged and result.n_iter == len(steps) == len(expected) > 3
    for step, wanted in zip(steps, expected, strict=True):
        assert_array_equal(step.labels, wanted.labels)
        assert_allclose(step.centers, wanted.centers, rtol=4 * np.finfo(dtype).eps, atol=1e-15)
        assert step.cost == pytest.approx(wanted.cost, rel=1e-9)


@pytest.mark.parametrize("max_iter", [1, 2, 5, 300])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_steps_and_their_count_are_scikit_learns(backend, max_iter, weighted):
    X = rows(600, 4, seed=max_iter)
    weights = np.linspace(0.5, 2, len(X)) if weighted else None
    theirs = TheirKMeans(9, init=X[:9], tol=0, max_iter=max_iter).fit(X, sample_weight=weights)
    ours = backend.kmeans(X, 9, init=X[:9], tol=0, max_iter=max_iter, sample_weight=weights)
    assert ours.n_iter == theirs.n_iter_
    assert_array_equal(host(ours.labels), theirs.labels_)
    assert_allclose(host(ours.centers), theirs.cluster_centers_, atol=1e-12)
    assert ours.inertia == pytest.approx(theirs.inertia_, rel=1e-10)


def test_a_start_at_the_fixed_point_takes_one_iteration(backend):
    X = rows()
    first = backend.kmeans(X, 5, init=X[:5], tol=0)
    again = backend.kmeans(X, 5, init=first.centers)
    assert (again.n_iter, again.converged, again.inertia) == (1, True, first.inertia)


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_fit_cut_short_agrees_with_itself(backend, metric):
    X = np.random.default_rng(2).random((700, 3))
    result = backend.kmeans(X, 11, init=X[:11], metric=metric, max_iter=2)
    centers, labels = host(result.centers), host(result.labels)
    assert (result.n_iter, result.converged) == (2, False)
    assert_array_equal(labels, oracle.labels(X, centers, metric))
    assert_array_equal(labels, host(result.predict(backend.put(X))))
    assert_array_equal(host(result.sizes), np.bincount(labels))
    costs = oracle.costs(X, centers, metric).min(axis=1)
    assert_allclose(host(result.cluster_inertia), np.bincount(labels, costs), rtol=1e-9)
    assert result.inertia == pytest.approx(costs.sum(), rel=1e-9)


def test_the_history_describes_the_steps(backend):
    X = rows()
    result, steps = fit_and_record(backend, X, X[:6], tol=0)
    centers = [X[:6], *(step.centers for step in steps)]
    labels = [np.full(len(X), -1), oracle.labels(X, X[:6]), *(step.labels for step in steps[:-1])]
    iterations, phases, costs, shifts, changes = zip(*result.history, strict=True)
    assert iterations == tuple(range(1, len(steps) + 1)) and set(phases) == {"lloyd"}
    assert costs == tuple(step.cost for step in steps) and costs[-1] == result.inertia
    assert_allclose(shifts, [((a - b) ** 2).sum() for a, b in pairwise(centers)], rtol=1e-12)
    assert changes == tuple(np.count_nonzero(a != b) for a, b in pairwise(labels))
    assert shifts[-1] == changes[-1] == 0


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_whole_weights_act_as_repeated_rows(backend, metric):
    X = rows(200)
    weights = np.random.default_rng(3).integers(0, 4, len(X))
    options = {"init": X[weights > 0][:5], "metric": metric}
    weighted = backend.kmeans(X, 5, sample_weight=weights, **options)
    repeated = backend.kmeans(X.repeat(weights, axis=0), 5, **options)
    assert_allclose(host(weighted.centers), host(repeated.centers), atol=1e-13)
    assert weighted.inertia == pytest.approx(repeated.inertia, rel=1e-10)


@pytest.mark.filterwarnings("ignore::anymeans.ConvergenceWarning")
@given(
    kind=st.sampled_from(list(cases.KINDS)),
    metric=st.sampled_from(oracle.METRICS),
    dtype=st.sampled_from(["float32", "float64"]),
    init=st.sampled_from(["k-means++", "random", "box"]),
    shape=st.tuples(st.integers(8, 80), st.integers(1, 4), st.integers(1, 8)),
    weights=st.sampled_from([None, *cases.WEIGHTS]),
    seed=st.integers(0, 2**32),
)
def test_any_descent_only_falls_and_ends_by_itself(backend, kind, metric, dtype, init, shape, weights, seed):
    rng, (n, d, k) = np.random.default_rng(seed), shape
    X = cases.KINDS[kind](rng, n, d).astype(dtype)
    weights = weights and cases.WEIGHTS[weights](rng, n)
    result = backend.kmeans(
        X,
        k,
        metric=metric,
        init=init,
        n_init=1,
        refine=False,
        tol=0,
        sample_weight=weights,
        random_state=seed,
    )
    # A unit vector cannot be rounded to the best direction that its type holds.
    slack = (
        (metric == "cosine") * 4 * float(np.finfo(dtype).eps) ** 2 * (n if weights is None else weights.sum())
    )
    assert result.converged and result.n_iter < 50
    for before, after in pairwise(result.history):
        assert after.cost <= before.cost * (1 + 1e-6 if metric == "cosine" else 1 + 1e-9) + slack
    expected = oracle.inertia(X, host(result.centers), metric, weights)
    assert result.inertia == pytest.approx(expected, rel=1e-9, abs=slack)
