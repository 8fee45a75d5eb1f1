"""Costs of tight clusters far from zero, in both dense kernels."""

import math
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel
from anymeans._kernels.portable import PortableKernel
from tests import oracle


def tuned(X, metric="euclidean", weights=None):
    return closing(CpuKernel(Block(X, METRICS[metric], weights, threads=3), mirror=True))


def towns(rng, n, d, apart):
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(3, d))[np.arange(n) % 3]


@settings(max_examples=60)
@given(
    metric=st.sampled_from(list(METRICS)),
    shape=st.sampled_from([(60, 2), (900, 17), (300, 140), (25_000, 5)]),
    apart=st.sampled_from([3e2, 2e3, 1e4, 1e5, 1e6, 1e9]),
    steps=st.lists(st.sampled_from([0, 1e-9, 1e-3, 0.05, 1, 1e4]), min_size=3, max_size=5),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_costs_are_right_and_do_not_depend_on_earlier_centres(metric, shape, apart, steps, weighted, seed):
    rng = np.random.default_rng(seed)
    X = towns(rng, *shape, apart)
    X[-1] = 0
    weights = rng.lognormal(0, 2, len(X)) * (rng.random(len(X)) < 0.9) if weighted else None
    centers, block = X[:7], Block(X, METRICS[metric], weights)
    portable = PortableKernel(block)
    with tuned(X, metric, weights) as kernel:
        for step in steps:
            centers = centers + step * rng.normal(size=centers.shape) * (rng.random((7, 1)) < 0.6)
            fresh = PortableKernel(block).assign(centers).costs
            assert kernel.assign(centers).costs.tolist() == fresh.tolist()
            assert portable.assign(centers).costs.tolist() == fresh.tolist()
            labels = kernel.labels()
            offsets = block.rows(slice(None)) - block.see(centers)[labels]
            each = np.abs(offsets).sum(axis=1) if metric == "manhattan" else (offsets**2).sum(axis=1)
            each = np.where(oracle.blank(X, metric), 1, each / 2) if metric == "cosine" else each
            each = each * weights if weighted else each
            np.testing.assert_allclose(fresh, np.bincount(labels, each, 7), rtol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_creeping_centres_keep_their_anchors(offset):
    rng = np.random.default_rng(0)
    X = towns(rng, 3000, 8, 0 if offset else 5e3) + offset
    with tuned(X) as kernel:
        kernel.assign(X[:6])
        assert kernel.assign(X[:6] + rng.normal(0, 0.01, (6, 8))).changed
        assert kernel._sums.book.anchored.all() and not kernel._sums.book.flags.any()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [1e3, 1e5, 1e7, 1e12])
def test_costs_far_from_zero_have_nine_digits_and_the_same_bits_in_both_kernels(offset, weighted):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(3000, 3)) + np.array([offset, 0, -2 * offset])
    X[1] = 0
    weights, centers = rng.lognormal(0, 2, len(X)) if weighted else None, X[:6]
    block = Block(X, METRICS["euclidean"], weights)
    with closing(CpuKernel(block, mirror=True)) as kernel:
        costs, labels = kernel.assign(centers).costs, kernel.labels()
        assert kernel._sums.book.anchored.any()
    gaps = ((X - centers[labels]) ** 2).sum(axis=1) * (weights if weighted else 1)
    np.testing.assert_allclose(costs, np.bincount(labels, gaps), rtol=2e-10)
    assert costs.tobytes() == PortableKernel(block).assign(centers).costs.tobytes()


def test_remote_rows_leave_no_trace_in_a_cluster_near_zero():
    X = np.full((5000, 1), 2.0**130)
    X[1:9, 0], X[9] = np.linspace(0.1, 0.9, 8), 2.0**70
    with tuned(X) as kernel:
        kernel.assign(np.array([[0.0], [-1.0], [-2.0]]))
        sums = kernel.assign(X[[1, 9, 10]]).sums
    assert sums[0, 0] == math.fsum(X[1:9, 0])


def test_outliers_leave_no_trace_in_a_cost_far_from_zero():
    rng, far = np.random.default_rng(0), 1.7e15
    X = rng.normal(size=(20_000, 4))
    X[:, 0], X[1:200, 0] = far, rng.uniform(0, far / 3, 199)
    with tuned(X) as kernel:
        kernel.assign(np.array([[far, 0, 0, 0], [-2 * far, 0, 0, 0]]))
        cost = kernel.assign(np.array([[far, 0, 0, 0], [0, 0, 0, 0]])).costs[0]
    assert cost == pytest.approx((X[X[:, 0] == far, 1:] ** 2).sum(), rel=1e-9)


def test_one_tight_cluster_takes_one_more_copy_of_the_centres():
    def peak(X):
        kernel = PortableKernel(Block(X, METRICS["euclidean"]))
        tracemalloc.start()
        kernel.assign(centers)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    rng = np.random.default_rng(0)
    centers = rng.normal(size=(300, 1000))
    X = np.tile(centers, (2, 1)) + rng.normal(0, 0.1, (600, 1000))
    loose = peak(X)
    X[::300] = centers[0]
    assert peak(X) < loose + 1.5 * centers.nbytes


def test_rows_leave_no_trace_where_the_layout_decides_their_last_bits():
    xs, rng = pytest.importorskip("array_api_strict"), np.random.default_rng(0)
    p, q = rng.normal(size=(2, 20))
    X = np.vstack([np.tile(p, (300, 1)), p + 0.3 * q + rng.normal(0, 0.01, (50, 20)), [-p]]).astype("f4")
    block = Block(xs.asarray(np.asfortranarray(X), device=xs.Device("no_float64")), METRICS["cosine"])
    kernel, centers = PortableKernel(block), X[[0, 300]]
    kernel.assign(X[[0, -1]])
    assert kernel.assign(centers).costs.tolist() == PortableKernel(block).assign(centers).costs.tolist()
