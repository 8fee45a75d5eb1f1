from contextlib import closing

import numpy as np
import pytest
from scipy import sparse

from anymeans._kernels import Job
from anymeans._kernels.sparse import SparseBlock, bind_sparse
from anymeans._sources.sparse import as_csr
from tests.kernels import cases
from tests.kernels.contract import KernelContract, Subject


class TestPortable(KernelContract):
    metrics = ("euclidean", "cosine")
    dtypes = ("bool", "int8", "uint8", "int64", "uint64")
    layouts = ()
    choice = "portable"
    examples = 8

    @pytest.fixture(params=["euclidean", "cosine"])
    def metric(self, request):
        return request.param

    @pytest.fixture
    def make_kernel(self):
        def make(X, metric, weights):
            block = SparseBlock(as_csr(sparse.csr_array(X)), metric, weights)
            return bind_sparse(block, Job(self.choice, passes=50))

        return make


class TestPortableWide(TestPortable):
    shape = (101, 70, 9)
    shapes = ()


class TestTuned(TestPortable):
    choice = "tuned"
    dtypes = ()  # each pair of types compiles afresh; sources/test_sparse.py has one more


class TestTunedWide(TestPortableWide):
    choice = "tuned"
    dtypes = ()


@pytest.mark.parametrize("choice", ["portable", "tuned"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("gap", [False, True])
def test_full_columns_far_from_zero(choice, dtype, gap):
    rng = np.random.default_rng(0)
    X = cases.mostly_zero(rng, 1100, 70)
    X[:, [3, 9]] = rng.normal([2000, -1e9], size=(1100, 2))
    X[5, 9] *= not gap

    def make(X, metric, weights):
        return bind_sparse(SparseBlock(as_csr(sparse.csr_array(X)), metric, weights), Job(choice, passes=50))

    with closing(Subject(make, X.astype(dtype), "euclidean", rng.random(1100), np.float64, 1e-9)) as subject:
        assert np.flatnonzero(subject.kernel._origin).tolist() == ([3] if gap else [3, 9])
        subject.walk(rng, 5, cases.MOVES[:8])
