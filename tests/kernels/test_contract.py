"""The contract, on each backend."""

import array_api_strict
import numpy as np
import pytest

from anymeans._core.arrays import place_of
from anymeans._core.block import Block
from anymeans._kernels import Job, bind
from tests.kernels.contract import KernelContract


def maker(put, choice):
    def make_kernel(X, metric, weights):
        if not isinstance(put(np.zeros(1, np.float32)), np.ndarray):
            # Other libraries have one byte order, and the strict one has no float16.
            X = np.array(X, np.float32 if X.dtype == np.float16 else X.dtype.newbyteorder("="))
        rows = put(X)
        weights = None if weights is None else place_of(rows).put(weights)
        return bind(Block(rows, metric, weights), Job(choice, 8, 50))

    return make_kernel


# array-api-strict runs the code that NumPy has run already, ten times as slowly.
BRIEF = {
    "brief": True,
    "shapes": ((1, 1, 1), (7, 1, 9), (65, 130, 17), (300, 3, 260)),
    "dtypes": ("bool", "uint8", "int32"),
    "layouts": ("fortran",),
    "examples": 3,
}


class TestBackends(KernelContract):
    @pytest.fixture
    def make_kernel(self, backend):
        if backend.name == "strict":
            vars(self).update(BRIEF)
        return maker(backend.put, backend.kernel)


class TestWithoutFloat64(KernelContract):
    floats = ("float32",)
    wide = np.float32
    rtol = 1e-5

    @pytest.fixture
    def make_kernel(self):
        vars(self).update(BRIEF)
        device = array_api_strict.Device("no_float64")
        return maker(lambda X: array_api_strict.asarray(X, device=device), "portable")
