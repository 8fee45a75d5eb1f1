"""CuPy's namespace, with two functions that suit many short rows.

CuPy's own `sum` along contiguous rows gives each row a whole block of threads, and `vecdot` for CuPy copies
its argument and makes a matrix product of each row.
"""

from functools import cache
from types import ModuleType
from typing import Any


@cache
def amended(xp: ModuleType) -> ModuleType:
    def total(a: Any, /, *, axis: int | None = None, dtype: Any = None, keepdims: bool = False) -> Any:
        if a.ndim > 1 and axis in (-1, a.ndim - 1) and dtype is None and a.dtype.kind == "f":
            if 0 < a.shape[-1] < 8:
                # In NumPy's order, so that short decimals that tie but for rounding get the CPU's labels.
                sums: Any = sum(a[..., column] for column in range(a.shape[-1]))
                return sums[..., None] if keepdims else sums
            if a.shape[-1] < 128:
                a = a[..., ::-1]  # not contiguous, so rows share a block
        return xp.sum(a, axis=axis, dtype=dtype, keepdims=keepdims)

    module = ModuleType(xp.__name__)
    vars(module).update(vars(xp), sum=total, vecdot=lambda a, b, /, *, axis=-1: total(a * b, axis=axis))
    return module
