"""Where shards are kept and called: in this process, or on a cluster."""

import mmap
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import reduce
from threading import Lock
from typing import Any, Protocol
from uuid import uuid4

import dask
import dask.array as da
import dask.local
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed

from ..._core.arrays import Array
from ..._kernels import default_threads
from .. import disk
from .shard import Call, Shard


class Workers(Protocol):
    """A handle stands for a shard. All that is made here is released by `cleanup`."""

    def storable(self, rows: da.Array) -> da.Array:
        """`rows`, made fit to be held even if memory is short."""

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]: ...

    def hold(self, shards: list[Delayed], cleanup: ExitStack) -> list[Any]:
        """Handles to the computed shards."""

    def take(self, handle: Any, cleanup: ExitStack, *args: Any) -> Any:
        """A handle to `Shard.take(*args)`."""

    def run(self, call: Call, handles: list[Any], chosen: Iterable[int]) -> Any:
        """The merged results of the call on the chosen handles."""


def workers_for(rows: da.Array, threads: int | None) -> Workers:
    """Follow the scheduler that Dask itself would use."""
    get = get_scheduler(collections=[rows])
    client = getattr(get, "__self__", None)
    return Cluster(client, threads) if hasattr(client, "who_has") else Local(get, threads)


class Local:
    def __init__(self, get: Any, threads: int | None) -> None:
        serial = get is dask.local.get_sync
        self._in_process = serial or get is dask.threaded.get
        self._threads = threads or (1 if serial else dask.config.get("num_workers", 0) or default_threads())

    def storable(self, rows: da.Array) -> da.Array:
        if not self._in_process or rows.nbytes <= disk.room():
            return rows
        return rows.map_blocks(Overflow(disk.room()), meta=rows._meta, name=f"store-{uuid4().hex}")

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]:
        return list(dask.persist(*collections))

    def hold(self, shards: list[Delayed], cleanup: ExitStack) -> list[Any]:
        held = list(dask.compute(*shards))
        for shard in held:
            cleanup.callback(shard.close)
        return held

    def take(self, handle: Shard, cleanup: ExitStack, *args: Any) -> Shard:
        shard = handle.take(*args)
        cleanup.callback(shard.close)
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


class Cluster:
    """Shards are futures, so the scheduler recomputes those that are lost and frees those that are released.

    A call is one task for each worker, however many chunks there are.
    """

    def __init__(self, client: Any, threads: int | None) -> None:
        self._client, self._threads = client, threads

    def storable(self, rows: da.Array) -> da.Array:
        return rows  # workers spill by themselves

    def persist(self, collections: list[Any], cleanup: ExitStack) -> list[Any]:
        from distributed import futures_of

        theirs = {id(future) for future in futures_of(collections)}
        persisted = list(dask.persist(*collections))
        cleanup.callback(_release, [future for future in futures_of(persisted) if id(future) not in theirs])
        return persisted

    def hold(self, shards: list[Delayed], cleanup: ExitStack) -> list[Any]:
        futures: list[Any] = self._client.compute(shards)
        cleanup.callback(_release, futures)
        return futures

    def take(self, handle: Any, cleanup: ExitStack, *args: Any) -> Any:
        future = self._client.submit(Shard.take, handle, *args, key=f"anymeans-sample-{uuid4().hex}")
        cleanup.callback(future.release)
        return future

    def run(self, call: Call, handles: list[Any], chosen: Iterable[int]) -> Any:
        futures, wanted = [], set(chosen)
        try:
            for worker, held in self._placement(handles):
                if shards := [handles[i] for i in held if i in wanted]:
                    futures.append(
                        self._client.submit(
                            _serve,
                            call,
                            self._threads,
                            len(held),
                            *shards,
                            key=f"anymeans-pass-{uuid4().hex}",
                            workers=worker,
                            allow_other_workers=worker is not None,
                        )
                    )
            for future in futures:
                future.exception()  # Ctrl-C within `gather` would leave it running, to log an error later
            results = self._client.gather(futures)
        finally:
            _release(futures)
        if refusals := [result for result in results if isinstance(result, ValueError)]:
            raise refusals[0]
        return reduce(call.merge, results)

    def _placement(self, handles: list[Any]) -> list[tuple[str | None, list[int]]]:
        """Each worker with the shards it is to serve. Those that none holds yet go singly, wherever."""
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


def _serve(call: Call, threads: int | None, held: int, *shards: Shard) -> Any:
    from distributed import get_worker

    try:
        return call.on(list(shards), threads or get_worker().state.nthreads, held)
    except ValueError as refusal:
        # Bad input is the caller's to hear of. As a failed task it would fill the workers' logs too.
        return refusal.with_traceback(None)


def _release(futures: list[Any]) -> None:
    # Waiting for the futures to be collected is not enough: a traceback keeps them alive.
    for future in futures:
        future.release()
