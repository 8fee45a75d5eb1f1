"""Starting centres, and restarts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from anymeans import kmeans, kmeans_plusplus
from anymeans._core import seeding
from anymeans._core.seeding import SEEDINGS
from anymeans._options import Options
from anymeans._sources import open_source
from tests import oracle
from tests.kernels import cases
from tests.oracle import host

X = cases.blobs(np.random.default_rng(0), 300, 4)


def starts(rows, k, init, count=1, **options):
    rng = np.random.default_rng(0)
    with open_source(rows, Options(k, **{"kernel": "portable", **options}).request()) as source:
        return np.array([host(SEEDINGS[init](source, k, rng)) for _ in range(count)])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_greedy_plusplus_takes_the_best_of_its_draws(backend, metric):
    rng, weights = np.random.default_rng(0), np.linspace(0, 2, len(X))
    costs, expected = None, []
    for _ in range(9):
        running = np.cumsum(weights if costs is None else weights * costs)
        drawn = np.searchsorted(running, rng.random(1 if costs is None else 4) * running[-1], side="right")
        after = oracle.costs(X, X[drawn], metric)
        after = after if costs is None else np.minimum(after, costs[:, None])
        best = (weights @ after).argmin()
        costs = after[:, best]
        expected.append(X[drawn[best]])
    found = starts(
        backend.put(X), 9, "k-means++", metric=metric, sample_weight=weights, kernel=backend.kernel
    )
    assert_array_equal(found[0], expected)


def test_one_trial_draws_by_weight_times_squared_distance():
    rows, weights = np.array([[0.0], [1], [3]]), np.array([1, 2, 1])
    rng, seen = np.random.default_rng(0), np.zeros((3, 3))
    for _ in range(600):
        seen[
            tuple(kmeans_plusplus(rows, 2, sample_weight=weights, random_state=rng, n_local_trials=1)[1])
        ] += 1
    masses = oracle.costs(rows, rows) * weights
    chances = (weights / 4)[:, None] * masses / masses.sum(axis=1, keepdims=True)
    assert not seen[chances == 0].any()
    assert chisquare(seen[chances > 0], 600 * chances[chances > 0]).pvalue > 1e-3


def test_rounds_from_a_pool_draw_by_the_mass_at_the_time():
    # Each centre takes most of the mass from its fellows in a pair, so a stale draw would show.
    rows = np.array([[0.0], [20], [23], [50], [54], [-30], [-38]])
    rng, seen, expected = np.random.default_rng(0), np.zeros((4, 7)), np.zeros((4, 7))
    with pytest.MonkeyPatch.context() as patch, open_source(rows, Options(5).request()) as source:
        patch.setattr(seeding, "_POOLED_FROM", 1)
        for _ in range(500):
            seeder, costs = source.seeder(), np.ones(7)
            for turn, (drawn, places) in enumerate(seeding._rounds(seeder, 5, 2, rng)):
                if turn:
                    assert len(places) == 2
                    seen[turn - 1] += np.bincount(drawn, minlength=7)
                    expected[turn - 1] += 2 * costs / costs.sum()
                assert costs[drawn].all()
                seeder.add(rows[drawn], 0)
                costs = np.minimum(costs if turn else np.inf, oracle.costs(rows, rows[drawn[:1]])[:, 0])
    assert chisquare(seen.ravel(), expected.ravel()).pvalue > 1e-3


@pytest.mark.parametrize("distinct", [20, 30, 40])
def test_pools_pick_no_row_twice_and_stop_when_none_is_left(backend, distinct):
    rows = X[np.arange(300) % distinct] * 2.0 ** (np.arange(300) % distinct)[:, None]
    found = starts(backend.put(rows), 30, "k-means++", kernel=backend.kernel)[0]
    assert len(np.unique(found, axis=0)) == min(distinct, 30)
    assert (found[distinct:] == found[0]).all()
    assert_array_equal(found, starts(rows, 30, "k-means++")[0])


def test_random_takes_different_rows_evenly():
    drawn = starts(np.arange(10.0)[:, None], 4, "random", 300)[..., 0].astype(int)
    assert all(len(set(start)) == 4 for start in drawn)
    assert chisquare(np.bincount(drawn.ravel())).pvalue > 1e-3


def test_random_follows_the_weights():
    weights = np.array([0, 1, 2, 5])
    drawn = starts(np.arange(4.0)[:, None], 1, "random", 400, sample_weight=weights).astype(int).ravel()
    assert drawn.min() == 1 and chisquare(np.bincount(drawn)[1:], 50 * weights[1:]).pvalue > 1e-3


def test_box_fills_the_bounding_box_of_the_rows_that_count(backend):
    rows = backend.put(np.array([[0.0, 100], [8, 104], [1e6, 1e6]]))
    points = starts(rows, 2, "box", 100, sample_weight=[1, 1, 0], kernel=backend.kernel).reshape(-1, 2)
    fractions = (points - [0, 100]) / [8, 4]
    assert fractions.min() >= 0 and fractions.max() <= 1
    assert chisquare(np.histogram2d(*fractions.T, 3, [(0, 1)] * 2)[0].ravel()).pvalue > 1e-3


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_no_start_is_a_row_without_weight(backend, init):
    weights = np.arange(len(X)) % 50 == 7
    found = starts(backend.put(X), 6, init, sample_weight=weights, kernel=backend.kernel)[0]
    assert sorted(found.tolist()) == sorted(X[weights].tolist())


def test_a_callable_is_called_as_scikit_learn_calls_it_once_for_each_restart(backend):
    rows, calls = backend.put(X), []

    def init(given, k, random_state):
        calls.append(X[random_state.permutation(len(X))[:k]])
        assert given is rows and isinstance(random_state, np.random.RandomState)
        return calls[-1]

    result = kmeans(rows, 8, init=init, n_init=4, refine=False, random_state=1, kernel=backend.kernel)
    alone = [kmeans(X, 8, init=start) for start in calls]
    best = min(alone, key=lambda fit: fit.inertia)
    assert len({fit.inertia for fit in alone}) == 4
    assert result.n_iter == best.n_iter == len(result.history)
    assert_array_equal(host(result.labels), best.labels)
    assert_array_equal(host(result.sizes), best.sizes)


@pytest.mark.parametrize(
    ("init", "restarts"),
    [("k-means++", 1), ("random", 10), ("box", 10), (lambda X, k, **_: X[:k], 10), (X[:3], 1)],
)
def test_auto_restarts(init, restarts):
    iterations = []
    kmeans(X, 3, init=init, refine=False, callback=lambda step: iterations.append(step.iteration))
    assert iterations.count(1) == restarts


def test_restarts_from_one_array_are_skipped_with_a_warning():
    iterations = []
    with pytest.warns(RuntimeWarning, match="only one init") as caught:
        kmeans(X, 3, init=X[:3], n_init=5, callback=lambda step: iterations.append(step.iteration))
    assert iterations.count(1) == 1 and caught[0].filename == __file__
