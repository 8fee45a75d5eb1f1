"""Where shards are kept and called: in this process, or on a cluster."""

import mmap
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from threading import Lock
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

import dask
import dask.array as da
import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten

from ..._core.arrays import Array
from ..._kernels import default_threads
from .. import disk
from .shard import Call, Shard

type Maker = Callable[..., Shard]
_CRATE = 2**26  # bytes of rows, short of which chunks share a task


class Workers(Protocol):
    """A handle stands for a shard. All that is made here is released by the `cleanup` it was given."""

    def storable(self, rows: da.Array) -> da.Array:
        """`rows`, made fit to be held even if memory is short."""

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]: ...

    def hold(self, makers: Sequence[Maker], arrays: list[da.Array]) -> list[Any]:
        """Handles to the shards that each maker makes from its chunk of every array."""

    def take(self, handle: Any, *args: Any) -> Any:
        """A handle to `Shard.take(*args)`."""

    def run(self, call: Call, handles: list[Any], chosen: Iterable[int]) -> Any:
        """The merged results of the call on the chosen handles."""


def workers_for(rows: da.Array, threads: int | None, cleanup: ExitStack) -> Workers:
    """Follow the scheduler that Dask itself would use."""
    get = get_scheduler(collections=[rows])
    client = getattr(get, "__self__", None)
    return Cluster(client, threads, cleanup) if hasattr(client, "who_has") else Local(get, threads, cleanup)


class Local:
    def __init__(self, get: Any, threads: int | None, cleanup: ExitStack) -> None:
        self._cleanup, serial = cleanup, get is dask.local.get_sync
        self._in_process = serial or get is dask.threaded.get
        self._threads = threads or (1 if serial else dask.config.get("num_workers", 0) or default_threads())

    def storable(self, rows: da.Array) -> da.Array:
        if not self._in_process or rows.nbytes <= disk.room():
            return rows
        return rows.map_blocks(Overflow(disk.room()), meta=rows._meta, name=f"store-{uuid4().hex}")

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]:
        return list(dask.persist(*collections))

    def hold(self, makers: Sequence[Maker], arrays: list[da.Array]) -> list[Any]:
        columns = [dask.local.get_sync(array.dask, _keys(array)) for array in dask.persist(*arrays)]
        return [self._kept(shard) for shard in _made(makers, *columns)]

    def take(self, handle: Shard, *args: Any) -> Shard:
        return self._kept(handle.take(*args))

    def _kept(self, shard: Shard) -> Shard:
        self._cleanup.callback(shard.close)
        return shard

    def run(self, call: Call, handles: list[Any], chosen: Iterable[int]) -> Any:
        return call.on([handles[i] for i in chosen], self._threads, len(handles))


class Overflow:
    """Passes chunks through until `room` bytes have gone by, and then moves them to nameless files."""

    _FILE = 2**32  # each map keeps a file open, so chunks share them

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, Lock()
        self._file: Any = None
        self._map: Any = b""
        self._used = 0

    def __dask_tokenize__(self) -> str:
        return uuid4().hex

    def __call__(self, rows: Array) -> Array:
        if not isinstance(rows, np.ndarray) or not rows.size or disk.is_mapped(rows):
            return rows
        with self._lock:
            if rows.nbytes <= self._room:
                self._room -= rows.nbytes
                return rows
            if self._used + rows.nbytes > len(self._map):
                self._open(max(self._FILE, rows.nbytes))
            offset, self._used = self._used, self._used + rows.nbytes + -rows.nbytes % 64
            # Writing through the map would end the process on a full disk, where this raises.
            self._file.seek(offset)
            self._file.write(np.ascontiguousarray(rows).view(np.uint8))
            self._file.flush()
            return np.ndarray(rows.shape, rows.dtype, self._map, offset)

    def _open(self, size: int) -> None:
        self.__del__()
        self._file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        self._file.truncate(size)
        self._map, self._used = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ), 0

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()


class _Seat(NamedTuple):
    """Where a shard is on a cluster."""

    crate: Any  # the future of a list of shards
    place: int


class Cluster:
    """Shards lie in futures, so the scheduler recomputes those that are lost and frees those released.

    Small chunks on one worker share a future, and a call is one task for each worker, so the scheduler's
    work does not grow with the number of chunks.
    """

    def __init__(self, client: Any, threads: int | None, cleanup: ExitStack) -> None:
        self._client, self._threads, self._cleanup = client, threads, cleanup
        self._passes: list[Any] = []
        cleanup.callback(_release, self._passes)

    def storable(self, rows: da.Array) -> da.Array:
        return rows  # workers spill by themselves

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]:
        from distributed import futures_of

        theirs = {id(future) for future in futures_of(collections)}
        persisted = list(dask.persist(*collections))
        cleanup.callback(_release, [future for future in futures_of(persisted) if id(future) not in theirs])
        return persisted

    def _submit(self, name: str, worker: str | None, function: Callable[..., Any], *args: Any) -> Any:
        key = f"anymeans-{name}-{uuid4().hex}"
        return self._client.submit(function, *args, key=key, workers=worker, allow_other_workers=bool(worker))

    def _crate(self, worker: str | None, function: Callable[..., list[Shard]], *args: Any) -> Any:
        crate = self._submit("shards", worker, function, *args)
        self._cleanup.callback(crate.release)
        return crate

    def hold(self, makers: Sequence[Maker], arrays: list[da.Array]) -> list[Any]:
        from distributed import futures_of

        rows, seats = arrays[0], {}
        sizes = np.array(rows.chunks[0]) * rows.shape[1] * rows.dtype.itemsize
        with ExitStack() as scaffolding:
            arrays = self.persist(arrays, scaffolding)
            futures = {future.key: future for future in futures_of(arrays)}
            columns = [[futures[key] for key in _keys(array)] for array in arrays]
            crates = []
            for worker, held in self._placement(columns[0]):
                for run in np.split(held, np.flatnonzero(np.diff(np.cumsum(sizes[held]) // _CRATE)) + 1):
                    chunks = ([column[i] for i in run] for column in columns)
                    crates.append(self._crate(worker, partial(_made, [makers[i] for i in run]), *chunks))
                    seats.update({i: _Seat(crates[-1], place) for place, i in enumerate(run)})
        for crate in crates:
            if crate.exception() is not None:
                crate.result()
        return [seats[i] for i in range(len(makers))]

    def take(self, handle: _Seat, *args: Any) -> _Seat:
        return _Seat(self._crate(None, _taken, *handle, *args), 0)

    def run(self, call: Call, handles: list[Any], chosen: Iterable[int]) -> Any:
        counts = Counter(seat.crate for seat in handles)
        crates, places = list(counts), defaultdict(list)
        for i in chosen:
            places[handles[i].crate].append(handles[i].place)
        futures, done = self._passes, len(self._passes)
        for worker, held in self._placement(crates):
            if wanted := [crates[i] for i in held if crates[i] in places]:
                shards = sum(counts[crates[i]] for i in held)
                serve = partial(_serve, call, self._threads, shards, [places[crate] for crate in wanted])
                futures.append(self._submit("pass", worker, serve, *wanted))
        # Dask spaces out a client's messages, so releasing the last pass any sooner would hold this one up.
        _release(futures[:done])
        del futures[:done]
        for future in futures:
            future.exception()  # Ctrl-C within `gather` would leave it running, to log an error later
        results = self._client.gather(futures)
        if refusals := [result for result in results if isinstance(result, ValueError)]:
            raise refusals[0]
        return reduce(call.merge, results)

    def _placement(self, handles: list[Any]) -> list[tuple[str | None, list[int]]]:
        """Each worker with the futures that it is to serve. Those that none holds yet go singly, wherever."""
        holders = self._client.who_has(handles)
        if missing := [handle for handle in handles if not holders.get(handle.key)]:
            for handle in missing:
                handle.exception()  # waits; the call itself will raise any error
            holders = self._client.who_has(handles)
        groups: dict[str, list[int]] = {}
        loose: list[tuple[str | None, list[int]]] = []
        for i, handle in enumerate(handles):
            if workers := sorted(holders.get(handle.key, ())):
                groups.setdefault(min(workers, key=lambda name: len(groups.get(name, ()))), []).append(i)
            else:
                loose.append((None, [i]))
        return [*groups.items(), *loose]


def _keys(array: da.Array) -> list[Any]:
    return list(flatten(array.__dask_keys__()))


def _made(makers: Sequence[Maker], *columns: list[Array]) -> list[Shard]:
    return [make(*chunks) for make, *chunks in zip(makers, *columns, strict=True)]


def _taken(crate: list[Shard], place: int, *args: Any) -> list[Shard]:
    return [crate[place].take(*args)]


def _serve(call: Call, threads: int | None, held: int, places: list[list[int]], *crates: list[Shard]) -> Any:
    from distributed import get_worker

    shards = [crate[place] for crate, wanted in zip(crates, places, strict=True) for place in wanted]
    try:
        return call.on(shards, threads or get_worker().state.nthreads, held)
    except ValueError as refusal:
        # Bad input is the caller's to hear of. As a failed task it would fill the workers' logs too.
        return refusal.with_traceback(None)


def _release(futures: list[Any]) -> None:
    # Waiting for the futures to be collected is not enough: a traceback keeps them alive.
    for future in futures:
        future.release()
