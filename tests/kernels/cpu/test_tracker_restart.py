import numpy as np
import pytest

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu.kernel import CpuKernel
from tests import oracle


@pytest.mark.parametrize("k", [24, 48])
def test_bounds_have_room_for_the_groups_of_wider_codes(k):
    """The first search gives up int8 after a few tiles, and starts again with more groups."""
    X = np.random.default_rng(0).normal(size=(20_000, 128)).astype(np.float32)
    kernel = CpuKernel(Block(X, METRICS["euclidean"], threads=1))
    kernel._sweeper.stakes = lambda k, passes: np.array([1.0, 0, 0, 500])
    kernel.assign(X[:k])
    search = kernel._tracker.search
    assert search.panels.kind != "int8"
    assert len(search.bounds) == len(search.labels) * (search.panels.groups + 1)
    np.testing.assert_array_equal(kernel.labels()[:2000], oracle.labels(X[:2000], X[:k]))
    kernel.close()
