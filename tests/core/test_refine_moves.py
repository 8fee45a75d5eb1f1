"""Refinement's moves, against costs worked out from the rows."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from anymeans._core.lloyd import descend
from anymeans._core.metrics import METRICS
from anymeans._core.refine import breathing
from anymeans._core.refine.polish import polished
from anymeans._core.refine.prices import coordinates, gaps_between, joining, masses, ranking
from anymeans._core.stopping import Stopping
from anymeans._kernels import Job
from anymeans._sources import Request, open_source
from tests import oracle


def opened(X, weights=None):
    return open_source(np.asarray(X, float), Request(METRICS["euclidean"], Job("portable"), weights))


def cluster_cost(name, X, weights):
    if name == "cosine":
        return weights.sum() - np.linalg.norm(weights @ X)
    return weights @ ((X - np.average(X, axis=0, weights=weights)) ** 2).sum(axis=1)


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("size", [2, 3, 20])
def test_a_row_is_priced_exactly_when_it_joins_and_when_it_leaves(name, size):
    rng, metric = np.random.default_rng(size), METRICS[name]
    X, weights = metric.view(rng.normal(size=(size, 3))), rng.uniform(0.1, 5, size)
    difference = cluster_cost(name, X, weights) - cluster_cost(name, X[1:], weights[1:])
    for members, sign in ((slice(1, None), 1), (slice(None), -1)):
        sums, weight = (weights[members] @ X[members])[None], weights[members].sum(keepdims=True)
        share = sign * weights[0] / masses(metric, sums, weight)
        gap = metric.gap(X[:1], metric.view(sums / weight))
        assert_allclose(weights[0] * joining(metric, share, gap), difference)


def test_rounding_does_not_reorder_a_ranking():
    assert ranking(np.array([0.1 + 0.2, 0.3, 1 + 2e-16, 1 - 2e-16, 0.2999])).tolist() == [4, 0, 1, 2, 3]


def test_polish_moves_a_row_that_lloyd_leaves():
    with opened([[0], [2], [3.4], [3.4]]) as source:
        stuck = descend(source, np.array([[1], [3.4]]), Stopping())
        assert stuck.cost == pytest.approx(2)
        centers = polished(source, stuck)
        assert_allclose(centers, [[0], [8.8 / 3]])
        assert polished(source, descend(source, centers, Stopping())) is None


@pytest.mark.parametrize(("count", "d"), [(3, 5), (9, 300), (70, 2100)])
@pytest.mark.parametrize("scale", [1e-130, 1, 1e130])
def test_coordinates_keep_the_gaps_between_points_that_depend_on_one_another(count, d, scale):
    points = np.random.default_rng(0).normal(1e3, size=(count, d)) * scale
    points[1], points[-1] = points[2], (points[0] + points[2]) / 2
    spots, expected = coordinates(points, points[0]), ((points[:, None] - points) ** 2).sum(axis=2)
    assert spots.shape == (count, count if d > 5 else d)
    assert_allclose(gaps_between(spots, spots), expected, atol=1e-9 * expected.max())


@pytest.mark.parametrize("d", [2, 200, 20_000])
def test_a_twin_takes_a_fair_share_of_its_cluster_in_any_number_of_columns(d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, d)) + np.arange(150)[:, None] % 3 * 50
    with opened(X) as source:
        now = descend(source, X[:3], Stopping())
        centers = np.concatenate([now.centers, breathing.twins(source, now, 3, 0, rng)])
    assert np.bincount(oracle.costs(X, centers, "euclidean").argmin(axis=1), minlength=6).min() >= 5


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_polishing_wide_rows_lowers_their_cost(name, kind):
    rng = np.random.default_rng(0)
    X, weights = rng.random((90, 3000)) * (rng.random((90, 3000)) < 0.02), rng.uniform(0.5, 2, 90)
    with open_source(kind(X), Request(METRICS[name], Job("portable", passes=9), weights)) as source:
        stuck = descend(source, source.metric.view(X[:5]), Stopping(tol=0))
        centers = polished(source, stuck)
    assert oracle.costs(X, centers, name).min(axis=1) @ weights < stuck.cost * (1 - 1e-5)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("d", [3, 400])
def test_the_cheapest_pair_is_merged(seed, d):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(8, d)), rng.uniform(0.1, 9, 8)
    pair = min(map(list, combinations(range(8), 2)), key=lambda p: cluster_cost("", X[p], weights[p]))
    with opened(X, weights) as source:
        centers = breathing.merged(source, descend(source, X, Stopping()), 7, 0, rng)
    expected = X.copy()
    expected[pair] = np.average(X[pair], axis=0, weights=weights[pair]), X[7]
    assert_allclose(centers, expected[:7])


def test_a_dear_merge_is_not_made_while_cheap_ones_wait_their_turn():
    X = np.array([[0.0], [1], [3], [7], [100], [200]])
    with opened(X) as source:
        centers = breathing.merged(source, descend(source, X, Stopping()), 3, 0, np.random.default_rng(0))
    assert_allclose(np.sort(centers, axis=0), [[2.75], [100], [200]])


def test_merging_takes_few_rounds_when_one_cluster_is_the_partner_of_all(monkeypatch):
    X, rounds, partners = np.r_[np.zeros((1, 60)), np.eye(60)], [], breathing._partners
    monkeypatch.setattr(breathing, "_partners", lambda *args: rounds.append(1) or partners(*args))
    with opened(X) as source:
        centers = breathing.merged(source, descend(source, X, Stopping()), 30, 0, np.random.default_rng(0))
    assert len(rounds) <= 5 and len(np.unique(centers, axis=0)) == 30
