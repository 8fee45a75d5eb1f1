from contextlib import closing

import numpy as np
import pytest

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel


def medians(X, centers, weights=None):
    with closing(CpuKernel(Block(X, METRICS["manhattan"], weights, threads=4))) as kernel:
        kernel.assign(centers)
        return kernel.medians(), kernel.labels()


@pytest.mark.parametrize("slack", [0, 2**25])
@pytest.mark.parametrize("d", [3, 37])
@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda X: X[:, ::-1], lambda X: np.repeat(X, 2, 1)[:, ::2]]
)
def test_any_layout_at_any_strip_width(monkeypatch, slack, d, layout):
    monkeypatch.setattr("anymeans._kernels.cpu.medians.SLACK", slack)
    X = layout(np.random.default_rng(0).normal(size=(3000, d)) + 100 * np.arange(d))
    found, labels = medians(X, np.array(X[:2]))
    np.testing.assert_array_equal(found, [np.median(X[labels == j], axis=0) for j in range(2)])


def test_a_cluster_of_the_least_possible_weight():
    X = np.array([[0.0], [1.0], [2.0], [50.0]])
    assert medians(X, X[[0, 3]], np.array([1, 1, 1, 5e-324]))[0].tolist() == [[1.0], [50.0]]
