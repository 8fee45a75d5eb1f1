"""`transform` on wide rows, which goes by dot products unless they cancel."""

from contextlib import closing

import numpy as np
import pytest

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel
from tests import oracle
from tests.kernels import cases


def distances(X, centers, metric="euclidean", threads=3):
    with closing(CpuKernel(Block(X, METRICS[metric], threads=threads))) as kernel:
        return kernel.distances(centers, np.float64)


@pytest.mark.parametrize("kind", cases.KINDS)
def test_every_distance_keeps_ten_digits(kind):
    rng = np.random.default_rng(0)
    X = cases.KINDS[kind](rng, 1031, 131)
    centers = X[rng.choice(len(X), 71)]
    np.testing.assert_allclose(distances(X, centers), oracle.distances(X, centers, "euclidean"), rtol=1e-10)


@pytest.mark.parametrize("nearness", [0, 1e-9, 1e-4, 0.01, 0.02])
def test_a_few_rows_beside_centres_keep_theirs(nearness):
    rng = np.random.default_rng(1)
    X, centers = rng.random((999, 300)), rng.random((65, 300))
    X[::37] = centers[-27:] + nearness * rng.random((27, 300))
    np.testing.assert_allclose(distances(X, centers), oracle.distances(X, centers, "euclidean"), rtol=1e-10)


@pytest.mark.parametrize("d", [48, 768, 16384])
@pytest.mark.parametrize("apart", [0.005, 0.02, 0.07])
def test_equal_terms_do_not_pile_up_their_rounding(d, apart):
    rng = np.random.default_rng(4)
    centers, X = rng.uniform(0.69, 0.7, (65, 1)), rng.uniform(0.7, 0.71, (64, 1)) + apart
    found = distances(np.tile(X, d), np.tile(centers, d))
    np.testing.assert_allclose(found, (X - centers.T) * d**0.5, rtol=1e-10)


def test_cosine_with_blank_rows():
    X = np.random.default_rng(2).normal(size=(203, 50))
    centers, X[::9] = X[1:41].copy(), 0
    expected = oracle.distances(X, centers, "cosine")
    np.testing.assert_allclose(distances(X, centers, "cosine"), expected, rtol=1e-10, atol=1e-15)


def test_threads_change_no_bit():
    X = cases.KINDS["far_groups"](np.random.default_rng(3), 9001, 64)
    np.testing.assert_array_equal(distances(X, X[:70], threads=1), distances(X, X[:70], threads=4))
