"""Labels are those of direct float64 differences, and sums lose nothing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from anymeans import kmeans
from anymeans._apply import Model
from tests import oracle
from tests.kernels import cases
from tests.oracle import host


@pytest.mark.parametrize("kind", ["near_ties", "offset", "far_groups", "outliers", "mixed_columns"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fit_predict_and_score_agree_with_brute_force(backend, kind, dtype):
    X = cases.KINDS[kind](np.random.default_rng(0), 2000, 3).astype(dtype)
    result = backend.kmeans(X, 12, random_state=0, refine=False, max_iter=6)
    model, centers = Model(result.centers, kernel=backend.kernel), host(result.centers)
    assert_array_equal(host(result.labels), host(model.predict(backend.put(X))))
    costs = oracle.costs(X, centers)
    assert np.all(costs[np.arange(len(X)), host(result.labels)] <= costs.min(axis=1) * (1 + 1e-15))
    assert model.cost(backend.put(X)) == pytest.approx(costs.min(axis=1).sum(), rel=1e-14)
    assert result.inertia == pytest.approx(costs.min(axis=1).sum(), rel=1e-9)


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("copies", [1, 2000])
def test_the_lowest_index_wins_a_tie(backend, metric, copies):
    centers = np.array([[-9.0, -9], [0, 2], [2, 0], [0, 2]])
    rows = backend.put(np.tile([[1.0, 1], [0, 2]], (copies, 1)))
    assert set(host(Model(centers, metric, backend.kernel).predict(rows))) == {1}


def test_float32_rows_do_not_swamp_their_sums(backend):
    colours = np.array([[253.7, 0.1], [7.3, 199.9]], np.float32)
    X = colours.repeat([700_000, 300_000], axis=0)
    X[::2] += 1
    result = backend.kmeans(X, 2, init=colours, max_iter=1)
    assert_array_equal(
        host(result.centers), ((colours + 1.0).astype(float) / 2 + colours / 2).astype(np.float32)
    )
    assert result.inertia == pytest.approx(oracle.inertia(X, host(result.centers)), rel=1e-9)


def test_tight_clusters_far_from_zero_keep_their_cost(backend):
    rng = np.random.default_rng(1)
    X = 1.7e9 + rng.integers(3, size=(3000, 1)) * 1e5 + rng.normal(size=(3000, 2)) * 1e-3
    result = backend.kmeans(X, 3, random_state=0)
    assert result.inertia == pytest.approx(oracle.inertia(X, host(result.centers)), rel=1e-9)
    assert result.inertia < 0.01


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize("spread", ["rows", "columns"])
def test_offsets_past_32_bits(kernel, metric, spread):
    small = np.random.default_rng(2).integers(1, 256, (18, 18), np.uint8)
    room = np.zeros(17 * 2**28 + 18, np.uint8)  # pages that are never touched take no memory
    X = as_strided(room, small.shape, (2**28, 1) if spread == "rows" else (1, 2**28))
    X[:] = small
    options = {"metric": metric, "kernel": kernel, "random_state": 0}
    result, expected = kmeans(X, 4, **options), kmeans(small, 4, **options)
    assert_array_equal(result.centers, expected.centers)
    assert_array_equal(result.labels, oracle.labels(small, result.centers, metric))


def test_more_pairs_of_a_row_and_a_centre_than_32_bits_count():
    centers = np.indices((182, 182), np.float32).reshape(2, -1).T - 91
    expected = np.arange(66_000) % len(centers)
    assert len(expected) * len(centers) > 2**31
    assert_array_equal(Model(centers, kernel="tuned").predict(centers[expected] + 0.25), expected)
