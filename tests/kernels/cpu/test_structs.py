"""Addresses, which are read straight from NumPy's own record of an array."""

import weakref

import numpy as np

from anymeans._kernels.cpu.structs import F64, U16, Struct, address_of, aligned


def test_addresses_are_numpys(tmp_path):
    X = np.arange(24.0).reshape(4, 6)
    mapped = np.memmap(tmp_path / "rows", np.float32, "w+", shape=(3, 2))
    for array in (X, X[2:, ::-2], X.T, np.broadcast_to(X[1], (3, 6)), mapped[1:], aligned(5, np.uint16)):
        assert address_of(array) == array.ctypes.data


class Holder(Struct):
    values: F64
    marks: U16
    picks: U16


def test_a_struct_keeps_its_array_alive_until_it_is_replaced():
    holder = Holder(values=np.ones(3))
    held = weakref.ref(holder.values)
    assert held() is not None
    holder.replace(values=None)
    assert held() is None and holder.values is None and Holder().values is None


def test_allocated_arrays_have_their_types_and_start_on_cache_lines_of_their_own():
    holder = Holder()
    holder.allocate({"marks": 3, "values": 64, "picks": 1})
    parts = [holder.marks, holder.values, holder.picks]
    assert [(len(part), part.dtype) for part in parts] == [(3, np.uint16), (64, np.float64), (1, np.uint16)]
    assert len({part.ctypes.data for part in parts}) == 3 and not any(part.ctypes.data % 64 for part in parts)
