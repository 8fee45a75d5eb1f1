"""Memory for (k, d) tables, used again once nothing refers to it.

Every iteration makes such a table, and fresh pages take longer to get than to fill.
"""

import weakref
from functools import partial
from typing import Any

import numpy as np


def room(size: int, old: np.ndarray | None = None) -> np.ndarray:
    """`size` bytes from the start of a cache line, in the memory of an earlier result if they fit."""
    memory: Any = None if old is None else old.base
    if memory is None or not size + 64 <= len(memory) <= 2 * size + 64:
        memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


class Spares:
    def __init__(self) -> None:
        self.count = 0  # of the tables handed out, which are numbered from one
        self._lent: dict[int, Any] = {}
        self._spare: tuple[np.ndarray, int] | None = None

    def table(self, k: int, d: int, dtype: np.dtype) -> tuple[np.ndarray, int]:
        """A table, and the number of the one whose values it still holds, or zero."""
        size, spare, self._spare = k * d * dtype.itemsize, self._spare, None
        if spare and not size <= len(spare[0]) <= 1.6 * size:
            spare = None
        memory, number = spare or (np.empty(size, np.uint8), 0)
        self.count += 1
        # Behind a memoryview, `flat` is the base of every view made from it, and so outlives them all.
        flat = np.frombuffer(memory.data, dtype, k * d)
        self._lent[self.count] = weakref.ref(flat, partial(self._take_back, memory, self.count))
        return flat.reshape(k, d), number

    def _take_back(self, memory: np.ndarray, number: int, _: Any) -> None:
        if self._lent.pop(number, None):
            self._spare = memory, number

    def release(self) -> None:
        """Keep nothing of the tables so far."""
        self._lent, self._spare = {}, None
