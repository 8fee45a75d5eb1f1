import numpy as np
import pytest

from anymeans._core.block import Block
from anymeans._core.metrics import METRICS
from anymeans._kernels.cpu import costs
from anymeans._kernels.cpu.kernel import CpuKernel
from anymeans._kernels.cpu.search import Stakes
from tests import oracle


@pytest.mark.parametrize("k", [24, 48])
def test_bounds_have_room_for_the_groups_of_wider_codes(k):
    """The first search gives up int8 after a few tiles, and starts again with more groups."""
    X = np.random.default_rng(0).normal(size=(20_000, 128)).astype(np.float32)
    kernel = CpuKernel(Block(X, METRICS["euclidean"], threads=1))
    kernel._sweeper.stakes = lambda k, passes: Stakes(reading=1, allowance=500)
    kernel.assign(X[:k])
    search = kernel._tracker.search
    assert search.panels.kind != "int8"
    assert len(search.bounds) == len(search.labels) * (search.panels.groups + 1)
    np.testing.assert_array_equal(kernel.labels()[:2000], oracle.labels(X[:2000], X[:k]))
    kernel.close()


def test_a_pass_that_is_given_up_measures_no_more_costs():
    X = np.random.default_rng(0).normal(size=(40_000, 40)) + 1e5 * (np.arange(40_000) % 2)[:, None]
    kernel = CpuKernel(Block(X, METRICS["euclidean"], threads=1))
    stream, costed = kernel._sweeper.stream, []

    def watched(entry, search, *rest):
        parts = costs._Job.from_address(search.sequel_job).out
        parts[:] = np.nan
        stream(entry, search, *rest)
        costed.append(np.isfinite(parts).mean())

    kernel._sweeper.stream = watched
    assert kernel.cost(X[:40]) == pytest.approx(oracle.inertia(X, X[:40]), rel=1e-12)
    assert costed == [0, 1]
    kernel.close()
