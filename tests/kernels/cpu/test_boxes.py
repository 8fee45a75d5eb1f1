"""Labels and seeds from bounding boxes, for rows of a few columns."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from anymeans import kmeans
from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu import boxes
from anymeans._kernels.cpu.boxes.atlas import LEAF, Atlas
from anymeans._kernels.cpu.boxes.finder import Finder
from anymeans._kernels.cpu.kernel import CpuKernel
from anymeans._kernels.cpu.sweeper import Sweeper
from tests import oracle
from tests.kernels import cases
from tests.kernels.contract import KernelContract, Subject


def boxed(X, metric, weights=None):
    kernel = CpuKernel(Block(X, metric, weights, threads=3))
    kernel._boxed = X.shape[1] <= boxes.WIDEST
    return kernel


class TestContract(KernelContract):
    metrics = ("euclidean", "cosine")
    shape = (1403, 3, 9)
    shapes = ((1, 1, 1), (2, 3, 2), (7, 1, 9), (33, 2, 1), (513, 4, 33), (300, 3, 260), (17_001, 2, 18))

    @pytest.fixture
    def make_kernel(self):
        return boxed


@settings(max_examples=100)
@given(
    kind=st.sampled_from(list(cases.KINDS)),
    metric=st.sampled_from(["euclidean", "cosine"]),
    dtype=st.sampled_from(["f4", "f8"]),
    weights=st.sampled_from([None, *cases.WEIGHTS]),
    n=st.sampled_from([1025, 8192, 8193]),
    d=st.integers(1, 4),
    k=st.sampled_from([2, 16, 17, 70]),
    moves=st.lists(st.sampled_from(cases.MOVES), min_size=1, max_size=4),
    seed=st.integers(0, 1000),
)
def test_every_step_is_brute_force(kind, metric, dtype, weights, n, d, k, moves, seed):
    rng = np.random.default_rng(seed)
    X, weights = cases.KINDS[kind](rng, n, d).astype(dtype), weights and cases.WEIGHTS[weights](rng, n)
    with closing(Subject(boxed, X, metric, weights, np.float64, 1e-9)) as subject:
        subject.walk(rng, k, moves)
        assert isinstance(subject.kernel._tracker, Finder)
        subject.seed_from_pools(rng)


@pytest.mark.parametrize("apart", [1e-3, 1e-9, 1e-17])
@pytest.mark.parametrize("scale", [1e-130, 1, 1e130])
def test_a_centre_that_only_rounding_ties_is_kept(scale, apart):
    """Far from both centres their gaps round to the same, and the lower index wins even if it is further."""
    X = (np.random.default_rng(0).random((5000, 2)) + np.array([1, 1e4])) * scale
    centers = np.array([[0, 0], [apart, 0]]) * scale
    with closing(boxed(X, METRICS["euclidean"])) as kernel:
        kernel.assign(centers)
        assert_array_equal(kernel.labels(), oracle.labels(X, centers))


@pytest.mark.parametrize("kind", ["blobs", "far_groups", "outliers", "heavy_tails", "huge_offset"])
def test_leaves_are_small_at_any_scale(kind):
    rng = np.random.default_rng(0)
    X = cases.KINDS[kind](rng, 60_000, 3)
    with closing(Sweeper(Block(X, METRICS["euclidean"]))) as sweeper:
        order = Atlas(sweeper).order[: len(X)]
    assert_array_equal(np.sort(order), np.arange(len(X)))
    sides = np.ptp(X[order].reshape(-1, LEAF, 3), axis=1).max(axis=1)
    assert np.median(sides) < 2


@pytest.mark.parametrize("n", [50_000, 100_000, 1_000_003])
def test_the_grid_covers_rows_that_drift(n):
    X = np.random.default_rng(0).random((n, 2)) + np.linspace(0, 100, n)[:, None] * [1, 0]
    with closing(Sweeper(Block(X, METRICS["euclidean"]))) as sweeper:
        order = Atlas(sweeper).order[: n // LEAF * LEAF]
    assert np.median(np.ptp(X[order].reshape(-1, LEAF, 2), axis=1).max(axis=1)) < 0.5


def test_copies_of_a_centre_are_not_measured():
    X = np.random.default_rng(0).random((5000, 2))
    with closing(boxed(X, METRICS["euclidean"])) as kernel:
        kernel.assign(X[[0] * 300])
        assert not kernel.labels().any() and not kernel._tracker.tile_owners.any()


def test_many_rows_give_the_same_fit_on_any_threads():
    X = cases.blobs(np.random.default_rng(0), 300_005, 2).astype(np.float32)
    a, b = (kmeans(X, 20, max_iter=2, random_state=0, kernel="tuned", n_threads=count) for count in (1, 3))
    assert a.history == b.history
    assert_array_equal(a.labels, b.labels)
    assert_array_equal(a.labels[::7], oracle.labels(X[::7], a.centers))


def test_the_copy_is_let_go_and_made_again_when_room_is_short(monkeypatch):
    X = cases.blobs(np.random.default_rng(0), 6000, 2)
    options = {"random_state": 0, "n_init": 2, "sample_weight": np.arange(6000) % 4}
    expected, closed = kmeans(X, 24, kernel="portable", **options), []
    monkeypatch.setattr(boxes, "fits", lambda _, working: not working)
    monkeypatch.setattr(Atlas, "close", lambda atlas, close=Atlas.close: closed.append(close(atlas)))
    result = kmeans(X, 24, kernel="tuned", **options)
    assert closed
    assert_array_equal(result.labels, expected.labels)
    np.testing.assert_allclose(result.centers, expected.centers, rtol=1e-13)
