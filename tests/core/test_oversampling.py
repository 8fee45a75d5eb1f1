"""k-means||."""

import numpy as np
import pytest

import anymeans
from anymeans._core.oversampling import weighted_candidates
from anymeans._kernels import Job
from anymeans._options import request
from anymeans._sources import open_source
from tests import oracle

PARALLEL = {"init": "k-means||", "refine": False}


def grid(side=5, each=30):
    means = 30.0 * np.indices((side, side)).reshape(2, -1).T + 10
    return np.repeat(means, each, axis=0) + np.random.default_rng(0).normal(size=(side * side * each, 2))


def candidates(X, k, metric="euclidean", weights=None, seed=0):
    with open_source(X, request(metric, Job("portable", k), weights, fitting=True)) as source:
        return weighted_candidates(source, k, np.random.default_rng(seed))


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_candidates_carry_the_weight_of_their_nearest_rows(metric):
    X, weights = grid(), np.arange(750) % 3 * 0.5
    X[::50] = 0
    rows, carried = candidates(X, 10, metric, weights)
    pull = oracle.pull(X, metric, weights)
    assert 10 <= len(rows) < 200 and np.all(np.diff(rows) > 0) and np.all(pull[rows] > 0)
    np.testing.assert_allclose(carried, np.bincount(oracle.labels(X, X[rows], metric), pull))


@pytest.mark.parametrize("seed", range(5))
def test_separate_blobs_are_all_found(seed):
    result = anymeans.kmeans(grid(), 25, max_iter=1, random_state=seed, **PARALLEL)
    assert result.sizes.tolist() == [30] * 25


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_seed_means_the_same_on_every_backend(backend, metric):
    X, options = grid(4), {"metric": metric, "max_iter": 1, "random_state": 1, **PARALLEL}
    ours, expected = backend.kmeans(X, 7, **options), anymeans.kmeans(X, 7, kernel="portable", **options)
    np.testing.assert_allclose(oracle.host(ours.centers), expected.centers, rtol=1e-12)


def test_rounds_go_on_until_copies_no_longer_hide_the_other_rows():
    X = np.repeat(100.0 ** np.arange(12), 200)[:, None]
    assert anymeans.kmeans(X, 12, max_iter=1, random_state=0, **PARALLEL).inertia == 0


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_fewer_distinct_rows_than_clusters(metric):
    X = np.tile(np.float32([[1, 2], [3, 1], [-1, 0.3]]), (40, 1))
    with pytest.warns(anymeans.ConvergenceWarning, match=r"distinct clusters \(3\)"):
        result = anymeans.kmeans(X, 5, metric=metric, random_state=0, **PARALLEL)
    assert result.inertia < 1e-12


def test_as_many_clusters_as_rows():
    assert anymeans.kmeans(grid(3, 20), 180, random_state=0, **PARALLEL).inertia == 0


def test_no_row_pulls():
    with pytest.warns(anymeans.ConvergenceWarning):
        assert anymeans.kmeans(np.zeros((9, 2)), 2, metric="cosine", **PARALLEL).inertia == 9
