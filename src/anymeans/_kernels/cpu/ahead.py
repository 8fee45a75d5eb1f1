"""Reading a mapped file ahead of the threads that compute on it.

Left to the system, each of them waits for the disk in turn. Advice to read ahead (`madvise`) does not
prevent that, and would change the caller's map, so one more thread touches the pages before they are needed.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

# In bytes: how much is touched at a time, and how far ahead.
_STRIDE = 2**22
_LEAD = 2**26
STRETCH = 2**28  # how much is searched before the sums catch up


def is_long(rows: np.ndarray) -> bool:
    return rows.nbytes > 2 * _LEAD


@contextmanager
def reading_ahead(rows: np.ndarray, progress: Callable[[], float]) -> Iterator[None]:
    """Keep the pages just past `progress()`, a fraction of the rows, in the file cache."""
    done = Event()
    reader = Thread(target=_read, args=(rows, progress, done), name="anymeans-reader")
    reader.start()
    try:
        yield
    finally:
        done.set()
        reader.join()


def _read(rows: np.ndarray, progress: Callable[[], float], done: Event) -> None:
    down, across = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in rows.strides)
    step, lead = (size * len(rows) // rows.nbytes + 1 for size in (_STRIDE, _LEAD))
    start = 0
    while start < len(rows) and not done.is_set():
        reached = int(progress() * len(rows))
        if start > reached + lead:
            done.wait(0.002)
            continue
        start = max(start, reached)
        rows[start : start + step : down, ::across].copy("K")  # NumPy lets go of the GIL to copy
        start += step
