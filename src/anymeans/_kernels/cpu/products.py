"""The centres' squared norms and their products with one row, in one pass where NumPy takes two."""

import numpy as np
from numba import float32

from .jit import Entry
from .structs import address_of
from .vectors import at_address, load, load_first, multiply_add, total, view


def norms_and_dots(centers: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Both arrays must be contiguous float32."""
    out = np.empty((2, len(centers)), np.float32)
    _multiply.call(address_of(centers), address_of(row), len(centers), len(row), address_of(out))
    return out


@Entry
def _multiply(centers: int, row: int, k: int, d: int, out: int) -> None:
    values, results, whole = view(at_address(row), float32), view(at_address(out), float32), d & ~31
    for j in range(k):
        center = view(at_address(centers), float32) + j * d
        part = load_first(center + whole, 32, d - whole)
        norm, dot = part * part, part * load_first(values + whole, 32, d - whole)
        for f in range(0, whole, 32):
            part = load(center + f, 32)
            norm, dot = multiply_add(part, part, norm), multiply_add(part, load(values + f, 32), dot)
        results[j], results[k + j] = total(norm), total(dot)
