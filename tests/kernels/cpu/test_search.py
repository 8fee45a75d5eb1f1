"""The tuned kernel where it prunes and filters: many groups, int8 codes, several tiles and threads."""

import math
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans import KMeans, kmeans
from anymeans._apply import Model
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu import processor
from anymeans._kernels.cpu.kernel import CpuKernel
from anymeans._kernels.portable import PortableKernel
from tests import oracle
from tests.kernels import cases


def brute_force(X, centers, metric):
    X, centers = X.astype(np.float64), centers.astype(np.float64)
    power = 1 if metric == "manhattan" else 2
    return np.stack([(np.abs(X - center) ** power).sum(axis=1) for center in centers], axis=1).argmin(axis=1)


def tuned(X, metric="euclidean", **options):
    return closing(CpuKernel(Block(X, METRICS[metric], threads=3), **options))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize(("n", "d", "k"), [(1500, 70, 90), (2500, 3, 300)])
def test_labels_are_brute_force_at_every_iteration(metric, kind, n, d, k):
    rng = np.random.default_rng(0)
    X = cases.KINDS[kind](rng, n, d)
    centers = X[rng.choice(n, k, replace=False)]
    with tuned(X, metric) as kernel:
        for turn in range(5):
            kernel.assign(centers)
            labels = kernel.labels()
            np.testing.assert_array_equal(labels, brute_force(X, centers, metric))
            centers = np.array([X[labels == j].mean(0) if j in labels else centers[j] for j in range(k)])
            if turn == 2:
                centers[rng.integers(k)] = X[rng.integers(n)]


@given(
    d=st.sampled_from([1, 2, 9, 48, 130]),
    scale=st.integers(-120, 120),
    offset=st.integers(0, 12),
    nudge=st.integers(-16, -1),
    seed=st.integers(0, 1000),
)
def test_bounds_survive_tiny_moves_of_nearly_tied_centres(d, scale, offset, nudge, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-2, 3, (400, d)) + 10.0**offset) * 10.0**scale
    centers = X[rng.choice(len(X), 70)]
    with tuned(X) as kernel:
        for _ in range(5):
            kernel.assign(centers)
            np.testing.assert_array_equal(kernel.labels(), brute_force(X, centers, "euclidean"))
            moves = rng.normal(size=centers.shape) * (rng.random((len(centers), 1)) < 0.3)
            centers = centers + moves * 10.0 ** (scale + nudge)


@settings(max_examples=60)
@given(
    kind=st.sampled_from(list(cases.KINDS)),
    metric=st.sampled_from(list(METRICS)),
    d=st.sampled_from([1, 2, 3, 9, 31]),
    k=st.sampled_from([9, 17, 70, 400]),
    moves=st.lists(
        st.sampled_from([move for move in cases.MOVES if move != "shrink"]), min_size=2, max_size=6
    ),
    seed=st.integers(0, 1000),
)
def test_bounds_from_neighbours_survive_any_moves(kind, metric, d, k, moves, seed):
    rng = np.random.default_rng(seed)
    X = cases.KINDS[kind](rng, 700, d)
    visited = [oracle.seen(X[rng.integers(len(X), size=k)], metric)]
    with patch("anymeans._kernels.cpu.tracker._NEIGHBOURLY_ROWS", 1), tuned(X, metric) as kernel:
        for move in ("nudge", *moves):
            centers = visited[-1]
            centers[oracle.blank(centers, metric), 0] = 1
            kernel.assign(centers)
            assert kernel._tracker.search.neighbourly
            labels = kernel.labels()
            np.testing.assert_array_equal(labels, oracle.labels(X, centers, metric))
            means = [X[labels == j].mean(0) if j in labels else center for j, center in enumerate(centers)]
            visited.append(cases.move(move, rng, X, visited, np.array(means)).copy())


@pytest.mark.parametrize("metric", METRICS)
def test_a_long_descent_with_neighbours_is_exact_at_every_step(metric):
    X, seen = cases.KINDS["heavy_tails"](np.random.default_rng(5), 5000, 3), []
    X[::50] = 0
    kmeans(
        X,
        30,
        metric=metric,
        kernel="tuned",
        random_state=0,
        callback=lambda s: seen.append((s.centers, s.labels)),
    )
    assert len(seen) > 10
    for centers, labels in seen:
        np.testing.assert_array_equal(labels, oracle.labels(X, centers, metric))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "d"), [("f4", 3), ("f8", 20), ("f4", 150), ("f2", 9)])
def test_both_kernels_give_the_same_score(metric, dtype, d):
    rng = np.random.default_rng(6)
    X, weights = rng.standard_t(3, (3001, d)).astype(dtype), rng.lognormal(0, 8, 3001)
    X[5] = 0
    model = KMeans(6, metric=metric, random_state=0, refine=False).fit(X[:200])
    for given_weights in (None, weights):
        scores = {
            model.set_params(kernel=kernel, n_threads=threads).score(X, sample_weight=given_weights)
            for kernel, threads in (("portable", 1), ("tuned", 1), ("tuned", 3))
        }
        assert len(scores) == 1


@pytest.mark.filterwarnings("ignore::anymeans.ConvergenceWarning")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", cases.KINDS)
def test_both_kernels_give_the_same_bits(metric, kind):
    """This is what lets "auto" choose by whether the tuned kernel is loaded yet."""
    rng = np.random.default_rng(1)
    for dtype, d, weights in ((np.float32, 3, None), (np.float64, 150, rng.lognormal(0, 8, 200))):
        X = cases.KINDS[kind](rng, 200, d).astype(dtype)
        options = {
            "metric": metric,
            "sample_weight": weights,
            "random_state": 0,
            "refine": False,
            "max_iter": 8,
        }
        a, b = (kmeans(X, 4, kernel=name, **options) for name in ("portable", "tuned"))
        assert a.history == b.history
        assert a.centers.tobytes() == b.centers.tobytes()


@pytest.mark.parametrize("kernel", ["portable", "tuned"])
def test_a_score_is_rounded_once(kernel):
    X = np.array([[2.0**80], [2.0**53], [2.0**53], [1.0]])  # the last row breaks a tie
    assert Model(np.zeros((1, 1)), kernel=kernel).cost(X) == 2.0**160 + 2.0**108


def test_sums_too_wide_for_two_floats_still_match_the_portable_kernel():
    X = np.array([[1e60], [1e30], [1.0], [-1e60], [-1e30], [2.0]])
    with tuned(X, mirror=True) as kernel:
        assert kernel.assign(np.zeros((1, 1))).sums.item() == 3.0


@settings(max_examples=40)
@given(spread=st.integers(10, 90), n=st.sampled_from([40, 30_000]), seed=st.integers(0, 1000))
def test_sums_of_any_range_are_rounded_once(spread, n, seed):
    rng = np.random.default_rng(seed)
    # Few digits make ties common, which only the smallest values can break.
    X = rng.integers(-3, 4, (n, 4)) * 2.0 ** rng.integers(-spread, spread, (n, 4))
    with tuned(X, mirror=True) as kernel:
        for _ in range(3):
            sums, labels = kernel.assign(X[rng.integers(n, size=3)]).sums, kernel.labels()
            assert sums.tolist() == [[math.fsum(column) for column in X[labels == j].T] for j in range(3)]


def test_a_wide_range_alone_does_not_call_for_the_portable_ledger():
    X = np.random.default_rng(7).lognormal(0, 12, (3000, 5))
    with tuned(X, mirror=True) as kernel:
        kernel.assign(X[:2])
        assert kernel._ledger is None


def test_outliers_leave_no_trace_in_the_sums():
    X = np.random.default_rng(2).normal(size=(500, 2))
    X[:3, 0] = 1e90, 1e60, 1e30
    centers = np.array([[0.0, 0.0], [-9.0, 0.0], [-9.0, 1.0], [-9.0, 2.0]])
    with tuned(X) as kernel:
        kernel.assign(centers)
        sums = kernel.assign(np.vstack([centers[:1], X[:3]])).sums
    np.testing.assert_allclose(sums[0], X[3:].sum(axis=0), rtol=1e-12)


@pytest.mark.skipif(not processor.HAS_INT8, reason="this processor has no fast int8 products")
@pytest.mark.parametrize(("apart", "expected"), [(0, "int8"), (500, "int16"), (1e5, "float32")])
def test_codes_widen_when_they_cannot_tell_centres_apart(apart, expected):
    rng = np.random.default_rng(3)
    X = np.tile(rng.normal(size=(200, 64)), (100, 1)) + rng.normal(0, 0.1, (20_000, 64))
    X += apart * rng.normal(size=(2, 64))[np.arange(20_000) % 2]
    with tuned(X) as kernel:
        labels = kernel.predict(X[:200])
        assert kernel._sweeper.codes.kind == expected
    np.testing.assert_array_equal(labels, PortableKernel(kernel.block).predict(X[:200]))


def test_rows_are_right_after_the_codes_were_let_go(monkeypatch):
    monkeypatch.setattr("anymeans._kernels.cpu.codes.SLACK", 0)
    X = np.random.default_rng(4).random((5000, 2), np.float32)
    with tuned(X) as kernel:
        kernel.assign(X[:20])
        kernel.costs()
        assert not kernel._sweeper.codes.kept
        kernel.seeder()
        kernel.assign(X[:20] + np.float32(0.01))
        np.testing.assert_array_equal(kernel.labels(), brute_force(X, X[:20] + np.float32(0.01), "euclidean"))
