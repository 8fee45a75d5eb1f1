import numpy as np
import pytest
from scipy import sparse

from anymeans._kernels import Job
from anymeans._kernels.sparse import SparseBlock, bind_sparse
from anymeans._sources.sparse import as_csr
from tests.kernels.contract import KernelContract


class TestPortable(KernelContract):
    metrics = ("euclidean", "cosine")
    dtypes = ("bool", "int8", "uint8", "int64", "uint64")
    layouts = ()
    choice = "portable"
    examples = 8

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
    dtypes = ()  # each pair of types compiles afresh; test_kernel.py has one more


class TestTunedWide(TestPortableWide):
    choice = "tuned"
    dtypes = ()
