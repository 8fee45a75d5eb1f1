"""Addresses, which are read straight from NumPy's own record of an array."""

import numpy as np

from anymeans._kernels.cpu.structs import address_of, aligned


def test_addresses_are_numpys(tmp_path):
    X = np.arange(24.0).reshape(4, 6)
    mapped = np.memmap(tmp_path / "rows", np.float32, "w+", shape=(3, 2))
    for array in (X, X[2:, ::-2], X.T, np.broadcast_to(X[1], (3, 6)), mapped[1:], aligned(5, np.uint16)):
        assert address_of(array) == array.ctypes.data
