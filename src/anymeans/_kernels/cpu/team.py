"""The threads of one kernel. They end with it, so none outlives a call or is missed after a fork."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ..cores import default_threads
from .jit import Entry, Queue
from .structs import Struct, aligned

S = TypeVar("S", bound=Struct)

# In cycles: the least work worth waking a thread for, and the most between two chances to see Ctrl-C.
_WORTH_A_THREAD = 200_000
_BETWEEN_SIGNALS = 20_000_000


class Team(Generic[S]):
    """Runs tasks on up to `threads` threads, the caller's included, each with a scratch struct of its own."""

    def __init__(self, threads: int | None, make_scratch: Callable[[], S]) -> None:
        self._threads, self._make_scratch = threads, make_scratch
        self.scratches: list[S] = []
        self._queue = Queue(state=aligned(2, np.int64))
        self._pool: ThreadPoolExecutor | None = None

    @cached_property
    def size(self) -> int:
        return self._threads or default_threads()

    @property
    def next_task(self) -> int:
        return int(self._queue.state[0])

    @next_task.setter
    def next_task(self, task: int) -> None:
        self._queue.state[0] = task

    def hands(self, cycles: float) -> int:
        """How many threads this much work would get."""
        return 1 if cycles < 2 * _WORTH_A_THREAD else min(self.size, int(cycles // _WORTH_A_THREAD))

    def run(self, entry: Entry, job: Struct, count: int, cycles: float, first: int = 0) -> None:
        """Run tasks `first` to `count`, taken in order. `cycles` is a rough cost for all of them together."""
        call, queue = entry.call, self._queue
        hands = max(1, min(self.hands(cycles), count - first))
        while len(self.scratches) < hands:
            self.scratches.append(self._make_scratch())
        queue.state[0], queue.state[1] = first, count
        quota = int((count - first) * _BETWEEN_SIGNALS // (cycles + 1)) + 1

        def work(scratch: S) -> None:
            while call(job.address, scratch.address, queue.address, quota):
                pass

        if hands == 1:
            return work(self.scratches[0])
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.size - 1, "anymeans")
        others = []
        try:
            for scratch in self.scratches[1:hands]:
                others.append(self._pool.submit(work, scratch))
            work(self.scratches[0])
        except BaseException:
            queue.state[1] = 0
            raise
        finally:
            wait([other for other in others if not other.cancel()])

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
        self._pool, self.scratches = None, []
