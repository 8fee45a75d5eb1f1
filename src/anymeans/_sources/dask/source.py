"""The source over a Dask collection's chunks."""

import operator
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from ..._core.arrays import Array, place_of, to_host
from ..._core.block import Block, center_dtype
from ..._core.contract import Kernel, Seeder, Source, Tally
from ..._core.counting import counted_medians
from ..array import ArraySource
from ..inputs import check_some_weight
from .inputs import as_rows, is_frame, with_sizes
from .lazy import lazy_distances, lazy_labels
from .loading import load
from .seeder import SpreadSeeder
from .shard import Assignment, Call, Part, Setup, Shard
from .tallies import Running
from .workers import workers_for

# A sample of up to this many bytes costs less to fetch than a few round trips.
_SMALL_SAMPLE = 8 * 2**20


class DaskSource(Source):
    """Nothing is computed until the rows are needed, which `predict` and `distances` leave to the caller."""

    distant = True

    def __init__(self, X: Any, weights: Any, setup: Setup) -> None:
        self.data, self._weights, self._setup = X, weights, setup
        self._rows = self._sized = as_rows(X)
        self.d, self.metric = int(self._rows.shape[1]), setup.metric
        self.home = Block(self._rows._meta, self.metric).home
        self.dtype = center_dtype(self._rows.dtype, self.home)
        self._cleanup, self._numbers = ExitStack(), count()
        self._workers = workers_for(self._rows, setup.threads, self._cleanup)
        self._handles: list[Any] = []
        self._last: Assignment | None = None

    def __exit__(self, *_: object) -> None:
        self._handles = []
        self._cleanup.close()

    def _load(self) -> None:
        if not self._handles:
            handles, sizes = load(self.data, self._weights, self._setup, self._workers)
            self._sized = with_sizes(self._rows, sizes)
            if is_frame(self.data):  # an array's labels keep its own chunks, or they could not index it
                self._rows = self._sized
            heaviest, glimpse = self._adopt(handles, sizes)
            if self._setup.fitting and glimpse < 1e-40:
                whole = Block(np.zeros((1, 1)), self.metric, np.array([heaviest]))
                whole.check(min(max(self.map(_peak)), 1.0))

    def _adopt(self, handles: list[Any], sizes: Iterable[int]) -> tuple[float, float]:
        """Returns the heaviest weight, and the largest magnitude in the first few rows of any shard."""
        self._handles, self._edges = handles, np.unique(np.cumsum([0, *sizes]))
        names, heaviest, glimpses = zip(*self.map(_survey), strict=True)
        self._kernel_name = "tuned" if "tuned" in names else "portable"
        check_some_weight(max(heaviest))
        return max(heaviest), max(glimpses)

    @cached_property
    def n(self) -> int:  # type: ignore[override]
        self._load()
        return int(self._edges[-1])

    @cached_property
    def kernel_name(self) -> str:  # type: ignore[override]
        self._load()
        return self._kernel_name

    def _run(self, call: Call, chosen: Iterable[int] | None = None) -> Any:
        self._load()
        return self._workers.run(call, self._handles, range(len(self._handles)) if chosen is None else chosen)

    def _each[T](
        self, function: Callable[..., T], *args: Any, chosen: Iterable[int] | None = None
    ) -> list[T]:
        """`function(shard, *args)` for each shard, in the rows' order."""
        results = self._run(Call(operator.ior, _by_start, function, args), chosen)
        return [results[start] for start in sorted(results)]

    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        return self._each(_on_kernel, self._last, function, args)

    def reduce[T](self, merge: Callable[[T, T], T], function: Callable[..., T], *args: Any) -> T:
        return self._run(Call(merge, _on_kernel, self._last, function, args))

    def _assign(self, centers: Array) -> Tally:
        new = Assignment(next(self._numbers), centers)
        running = self._run(Call(Running.merge, _assign, new, self._last))
        self._last = new
        return running.rounded()

    def rows(self, indices: np.ndarray) -> Array:
        if not len(indices):
            return self.home.full((0, self.d), 0)
        return self.home.put(self._gather(indices).rows(slice(None)), self.home.wide)

    def _gather(self, indices: np.ndarray) -> Block:
        """These rows, with their weights, in this process."""
        self._load()
        distinct, order = np.unique(indices, return_inverse=True)
        owners = np.unique(np.searchsorted(self._edges, distinct, side="right") - 1)
        rows, weights = zip(*self._each(_fetch, distinct, chosen=owners.tolist()), strict=True)
        place = place_of(rows[0])

        def ordered(parts: tuple[Array, ...]) -> Array:
            return place.xp.take(place.xp.concat(parts), place.put(order), axis=0)

        weighted = weights[0] is not None
        return Part(ordered(rows), self.metric, ordered(weights) if weighted else None)

    def subset(self, indices: np.ndarray, weights: np.ndarray | None = None) -> Source:
        large = len(indices) * self.d * self._rows.dtype.itemsize > _SMALL_SAMPLE
        if large and weights is None and np.all(indices[:-1] <= indices[1:]):
            return self._spread_subset(indices)
        block = self._gather(indices)
        block.threads = self._setup.threads
        if weights is not None:
            block.weights = block.place.put(weights, block.place.wide)
        return ArraySource(block, self._setup.job, block.X)

    def _spread_subset(self, indices: np.ndarray) -> Source:
        """A sample that stays on the workers."""
        self.map(_peak)  # names a bad row as the caller counts it
        cuts = np.searchsorted(indices, self._edges).tolist()
        sample = DaskSource(self._sized[indices], None, self._setup)
        self._cleanup.push(sample)
        handles = [
            sample._workers.take(handle, indices[start:stop] - first, start, len(indices))
            for handle, first, start, stop in zip(self._handles, self._edges, cuts, cuts[1:], strict=False)
            if start < stop
        ]
        sample._adopt(handles, np.diff(cuts))
        return sample

    def medians(self) -> Array:
        assert self._assigned is not None
        return counted_medians(self, *self._assigned)

    def seeder(self) -> Seeder:
        self._load()
        return SpreadSeeder(self._each, self._edges[:-1], next(self._numbers))

    def labels(self) -> Array:
        assert self._last is not None
        return self.predict(self._last.centers)

    def predict(self, centers: Array) -> Array:
        return lazy_labels(self._rows, centers, self._setup)

    def distances(self, centers: Array) -> Array:
        return lazy_distances(self._rows, centers, self._setup, self.dtype)


def _by_start[T](shard: Shard, function: Callable[..., T], args: tuple[Any, ...]) -> dict[int, T]:
    return {shard.start: function(shard, *args)}


def _on_kernel[T](
    shard: Shard, last: Assignment | None, function: Callable[..., T], args: tuple[Any, ...]
) -> T:
    return function(shard.kernel(last), *args)


def _assign(shard: Shard, new: Assignment, last: Assignment | None) -> Running:
    return Running(shard.assign(new, last))


def _survey(kernel: Kernel) -> tuple[str, float, float]:
    """The kernel's name, the heaviest weight, and the largest magnitude in the first few rows."""
    block = kernel.block
    return kernel.name, block.heaviest, float(np.abs(to_host(block.rows(slice(0, min(block.n, 16))))).max())


def _peak(kernel: Kernel) -> float:
    return kernel.block.peak


def _fetch(shard: Shard, indices: np.ndarray) -> tuple[Array, Array | None]:
    block = shard.kernel().block
    xp, (first, last) = block.place.xp, np.searchsorted(indices, [block.start, block.start + block.n])
    index = block.place.put(indices[first:last] - block.start, block.place.index)
    rows = block.raw(index)
    if not xp.all(xp.isfinite(rows)):
        _ = block.peak  # names the row as the caller counts it
    return rows, None if block.weights is None else xp.take(block.weights, index)
