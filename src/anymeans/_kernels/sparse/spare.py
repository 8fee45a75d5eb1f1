"""Memory for (k, d) tables, used again once nothing refers to it.

An iteration makes two such tables, and fresh pages take longer to get than to fill.
"""

import weakref

import numpy as np

_SMALL = 2**16  # values; below this the allocator reuses memory itself
_HUGE = 2**19  # values; from here NumPy asks for huge pages, which come far quicker
_AT_ONCE = 8  # about as many tables as a fit holds


class Spares:
    def __init__(self) -> None:
        self._free: list[np.ndarray] = []

    def table(self, k: int, d: int) -> np.ndarray:
        """An uninitialised table. Copy one that is to outlive the fit: it may hold others' memory too."""
        size, free = k * d, self._free
        if size < _SMALL:
            return np.empty((k, d))
        while free and len(free[-1]) < size:
            free.pop()
        if not free:
            free.extend(np.empty((_AT_ONCE if size < _HUGE else 1, size)))
        memory = free.pop()
        # Behind a memoryview, `flat` is the base of every view made from it, and so outlives them all.
        flat = np.frombuffer(memory.data, count=size)
        weakref.finalize(flat, free.append, memory)
        return flat.reshape(k, d)
