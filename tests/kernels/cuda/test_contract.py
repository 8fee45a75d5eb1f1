"""The contract, on the real programs and launching code in Triton's interpreter."""

from contextlib import closing

import pytest

from anymeans._core.block import Block
from anymeans._kernels.cuda import CudaKernel
from tests.kernels import contract


class TestInterpreted(contract.KernelContract):
    # The interpreter takes milliseconds for each tile, so most cases are one tile.
    shape = (61, 9, 5)
    shapes = ((1, 1, 1), (2, 3, 2), (7, 1, 9), (131, 17, 6), (20, 130, 3))
    layouts = ("fortran", "strided", "reversed")
    examples = 2

    @pytest.fixture
    def make_kernel(self, interpreter):
        return lambda X, metric, weights: CudaKernel(Block(X, metric, weights))

    @pytest.fixture
    def bind(self, make_kernel, metric):
        def bind(X, weights=None):
            subject = contract.Subject(make_kernel, X, metric, weights, self.wide, self.rtol)
            subject.bitwise = X.shape[1] < 8 and metric != "cosine"  # wider sums have an order of their own
            return closing(subject)

        return bind

    def test_a_long_descent(self, walk):
        walk(self.rows("heavy_tails", "float32", (70, 3)), 7, moves=("mean",) * 8)
