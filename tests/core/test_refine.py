"""Refinement: what it finds, against brute force, and what it leaves as it was."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from anymeans import ConvergenceWarning, kmeans
from anymeans._core.contract import Source
from tests import oracle
from tests.oracle import host


def groups(count=9, size=12):
    """Tight groups that every metric tells apart, and a start that leaves the last two with one centre."""
    rng = np.random.default_rng(0)
    means = 10 * np.eye(count) + 5 * np.eye(count)[-1] * (np.arange(count) == count - 2)[:, None]
    truth = np.repeat(np.arange(count), size)
    X = means[truth] + rng.normal(0, 0.1, (len(truth), count))
    return X, truth, np.r_[X[:2], means[1:-2], means[-2:].mean(axis=0, keepdims=True)]


def same_partition(labels, truth):
    return len(set(zip(labels.tolist(), truth.tolist(), strict=True))) == len(set(truth)) == len(set(labels))


def least_cost(X, k, weights):
    """The optimum over every labelling."""
    members = np.array(list(product(range(k), repeat=len(X))))[:, None, :] == np.arange(k)[:, None]
    masses, sums = members @ weights, members @ (X * weights[:, None])
    explained = ((sums**2).sum(axis=2) / np.maximum(masses, 1e-300)).sum(axis=1)
    return weights @ (X**2).sum(axis=1) - explained.max()


@pytest.fixture
def assignments(monkeypatch):
    """The number of centres in each assignment that is made."""
    seen, assign = [], Source._assign
    monkeypatch.setattr(Source, "_assign", lambda self, C: seen.append(C.shape[0]) or assign(self, C))
    return seen


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_badly_placed_centre_is_moved(backend, metric):
    X, truth, start = groups()
    weights = np.random.default_rng(1).integers(1, 4, len(X)).astype(float)
    options = {"init": start, "metric": metric, "sample_weight": weights}
    assert not same_partition(host(backend.kmeans(X, 9, **options).labels), truth)
    assert same_partition(host(backend.kmeans(X, 9, refine=True, random_state=0, **options).labels), truth)


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_every_backend_makes_the_same_moves_among_ties(backend, metric):
    X = np.random.default_rng(2).integers(0, 4, (90, 4)).astype(float)
    X[:3] = 0
    expected = kmeans(X, 7, metric=metric, random_state=1, kernel="portable")
    result = backend.kmeans(X, 7, metric=metric, random_state=1)
    assert expected.history[-1].phase == "refine"
    assert_array_equal(host(result.labels), expected.labels)
    assert_allclose([record.cost for record in result.history], [record.cost for record in expected.history])


@pytest.mark.parametrize("form", ["sparse", "disk", "dask"])
def test_every_source_makes_the_same_moves(form, tmp_path):
    X = np.random.default_rng(3).random((120, 3))
    if form == "sparse":
        other = pytest.importorskip("scipy.sparse").csr_array(X)
    elif form == "disk":
        np.save(tmp_path / "X.npy", X)
        other = np.load(tmp_path / "X.npy", mmap_mode="r")
    else:
        other = pytest.importorskip("dask.array").from_array(X, chunks=(70, 3))
    expected, result = (kmeans(rows, 5, init=X[:5], refine=True, random_state=0) for rows in (X, other))
    assert expected.history[-1].phase == "refine"
    assert_array_equal(np.asarray(result.labels), expected.labels)
    assert [record.changed for record in result.history] == [record.changed for record in expected.history]


@pytest.mark.filterwarnings("ignore::anymeans.ConvergenceWarning")
@given(
    st.integers(0, 2**32),
    st.sampled_from(oracle.METRICS),
    st.integers(1, 12),
    st.sampled_from([1e-30, 1, 1e30]),
    st.booleans(),
)
def test_the_result_is_a_fixed_point_that_costs_no_more(seed, metric, k, scale, coarse):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(k, 50), rng.integers(1, 4)))
    X, weights = (X.round() if coarse else X) * scale, np.r_[1, rng.choice([0, 0.01, 1, 30], len(X) - 1)]
    options = {"metric": metric, "sample_weight": weights, "tol": 0}
    plain, result = (kmeans(X, k, refine=refine, random_state=seed, **options) for refine in (False, True))
    assert result.converged and result.inertia <= plain.inertia
    again = kmeans(X, k, init=result.centers, **options)
    assert again.inertia == pytest.approx(result.inertia, rel=1e-9, abs=1e-25 * (metric == "cosine"))


@pytest.mark.parametrize("seed", range(6))
def test_thorough_reaches_the_optimum_of_a_tiny_table(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(9, 4)), rng.uniform(0.5, 3, 9)
    result = kmeans(X, 3, sample_weight=weights, refine="thorough", random_state=seed)
    assert result.inertia == pytest.approx(least_cost(X, 3, weights))


def test_thorough_goes_on_from_the_default():
    X = np.random.default_rng(4).random((100, 6))
    default, thorough = (kmeans(X, 8, refine=refine, random_state=0) for refine in (True, "thorough"))
    assert thorough.history[: len(default.history)] == default.history


def test_a_few_remote_rows_get_a_centre():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(1500, 2)), rng.normal(size=(1500, 2)) + 20, [[0, -90], [1, -90]]]
    result = kmeans(X, 3, init=X[[0, 1, 1500]], refine=True, random_state=0)
    assert sorted(result.sizes) == [2, 1500, 1500]


@pytest.mark.parametrize("seed", range(4))
def test_groups_of_very_different_sizes_are_all_found(seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(27), rng.choice([20, 100, 500], 27))
    X = 16.0 * np.indices((3, 3, 3)).reshape(3, -1).T[truth] + rng.normal(size=(len(truth), 3))
    assert same_partition(kmeans(X, 27, init="random", n_init=1, random_state=seed).labels, truth)


def test_the_history_and_the_callback_show_each_accepted_move():
    X, steps = np.random.default_rng(5).random((300, 2)), []
    plain = kmeans(X, 20, refine=False, random_state=0)
    result = kmeans(X, 20, random_state=0, callback=lambda s: steps.append((s.centers, s.labels, s.cost)))
    first, moves = result.history[: plain.n_iter], result.history[plain.n_iter :]
    assert first == plain.history and result.n_iter == plain.n_iter and len(moves) > 1
    assert [record.iteration for record in result.history] == list(range(1, len(steps) + 1))
    for record, (before, after) in zip(moves, pairwise(steps[plain.n_iter - 1 :]), strict=True):
        centers, labels, cost = after
        assert record.phase == "refine" and record.cost == cost < before[2]
        assert cost == pytest.approx(((X - centers[labels]) ** 2).sum())
        assert record.shift == pytest.approx(((centers - before[0]) ** 2).sum())
        assert record.changed == np.count_nonzero(labels != before[1])
    assert_array_equal(result.labels, steps[-1][1])


def test_a_callback_stops_it_at_a_converged_clustering():
    X = np.random.default_rng(5).random((300, 2))
    result = kmeans(X, 20, refine="thorough", random_state=0, callback=lambda step: step.phase == "refine")
    assert result.converged and len(result.history) == result.n_iter + 1
    assert result.inertia == result.history[-1].cost


def test_an_exact_answer_is_left_alone(assignments):
    X = np.repeat(np.eye(4), 5, axis=0)
    assert kmeans(X, 4, random_state=0).inertia == 0
    with pytest.warns(ConvergenceWarning):
        assert kmeans(X, 6, random_state=0).inertia == 0
    assert kmeans(X, 1).inertia == pytest.approx(15)
    assert len(assignments) <= 6


def test_large_data_gets_about_one_more_fit(assignments):
    X = np.random.default_rng(6).random((12_000, 100), np.float32)
    plain = kmeans(X, 100, refine=False, random_state=0)
    count = len(assignments)
    assert kmeans(X, 100, random_state=0).inertia <= plain.inertia
    assert 0 < len(assignments) - 2 * count < 2 * count
