"""What a worker holds for one chunk: its rows, and a kernel that can be rebuilt at any time."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from threading import Lock
from typing import Any, NamedTuple

import array_api_compat as compat

from ..._core.arrays import Array, place_of
from ..._core.block import Block
from ..._core.contract import Kernel, Seeder, Tally
from ..._core.metrics import Metric
from ..._kernels import Job, bind, sampler
from ..disk import is_mapped
from ..inputs import as_matrix, as_weights


class Part(Block):
    """Some of X's rows. They cannot tell whether X is too small to square, so the source does that."""

    def check(self, peak: float) -> None:
        super().check(0 if peak <= self.ceiling else peak)


@dataclass(frozen=True)
class Setup:
    metric: Metric
    job: Job
    threads: int | None  # for each worker
    fitting: bool

    def block(self, rows: Array, weights: Array | None, start: int, threads: int) -> Block:
        rows = as_matrix(rows)
        weights = as_weights(weights, rows.shape[0], place_of(rows), start)
        return Part(rows, self.metric, weights, start, threads, not is_mapped(rows), self.fitting)

    def kernel(self, block: Block, blocks: float) -> Kernel:
        """The kernel that suits the whole work, which is `blocks` times this block's."""
        return bind(replace(block, fraction=1 / blocks), replace(self.job, passes=self.job.passes * blocks))


class Assignment(NamedTuple):
    """Centres, with a number that tells a shard whether it has seen them."""

    number: int
    centers: Array


def on_device(rows: Array) -> Any:
    return rows.device if compat.is_cupy_array(rows) else nullcontext()


class Shard:
    """Rows `start` onward, of `n` in all.

    Each call names the state that it expects. A shard that was recomputed, moved or read back from disk
    replays that state first, so no answer depends on its history.
    """

    def __init__(self, rows: Array, weights: Array | None, start: int, n: int, setup: Setup) -> None:
        self._rows, self._weights, self.start, self._n, self._setup = rows, weights, start, n, setup
        self._lock, self._threads = Lock(), 1
        self._kernel: Kernel | None = None
        self._assigned: int | None = None
        self._seeder: tuple[int, Seeder, int] | None = None  # its number, and how many centres it has

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._rows, self._weights, self.start, self._n, self._setup)

    def __sizeof__(self) -> int:
        """For Dask's spilling: the rows, and about what a kernel adds."""
        return int(self._rows.nbytes * 1.25) + 32 * int(self._rows.shape[0])

    def run(self, call: "Call", threads: int) -> Any:
        with self._lock, on_device(self._rows):
            self._threads = threads
            return call.function(self, *call.args)

    def kernel(self, last: Assignment | None = None) -> Kernel:
        """The kernel, as `last` left it if that is given."""
        if self._kernel is None:
            block = self._setup.block(self._rows, self._weights, self.start, self._threads)
            self._kernel = self._setup.kernel(block, self._n / block.n)
            self._release = weakref.finalize(self, self._kernel.close)
        if last is not None and last.number != self._assigned:
            self.assign(last)
        return self._kernel

    def assign(self, new: Assignment, last: Assignment | None = None) -> Tally:
        kernel = self.kernel(last)
        self._assigned = self._seeder = None
        tally = kernel.assign(new.centers)
        self._assigned = new.number
        return tally if last is not None else tally._replace(changed=kernel.block.n)

    def seeder(self, number: int, centers: list[Array]) -> Seeder:
        """The seeder of that number, with these (1, d) centres added."""
        state, self._seeder = self._seeder, None
        if state is None or state[0] != number or state[2] > len(centers) or (centers and not state[2]):
            state = None  # let go before allocating
            state = number, self.kernel().seeder() if centers else sampler(self.kernel().block), 0
        for center in centers[state[2] :]:
            state[1].add(center, 0)
        self._seeder = number, state[1], len(centers)
        return state[1]

    def take(self, index: Array, start: int, n: int) -> "Shard":
        """A shard of a sample."""
        with on_device(self._rows):
            weights = None if self._weights is None else self._weights[index]
            return Shard(self._rows[index], weights, start, n, self._setup)

    def close(self) -> None:
        # After Ctrl-C a call may still be running. Then the kernel closes when the shard is collected.
        if self._kernel is not None and self._lock.acquire(blocking=False):
            self._release()
            self._kernel = self._assigned = self._seeder = None
            self._lock.release()


class Call:
    """`function(shard, *args)` on several shards. It is a plain class so that Dask does not look inside."""

    def __init__(self, merge: Callable[[Any, Any], Any], function: Callable[..., Any], *args: Any) -> None:
        self.merge, self.function, self.args = merge, function, args

    def on(self, shards: list[Shard], threads: int, held: int) -> Any:
        """The merged results, from a worker with this many threads that holds `held` shards in all."""
        each = max(1, threads // held)
        if threads == 1 or len(shards) == 1:
            return self._merged(shard.run(self, each) for shard in shards)
        pool = ThreadPoolExecutor(threads, "anymeans-dask")
        try:
            return self._merged(pool.map(lambda shard: shard.run(self, each), shards))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _merged(self, results: Iterator[Any]) -> Any:
        return reduce(self.merge, results)
