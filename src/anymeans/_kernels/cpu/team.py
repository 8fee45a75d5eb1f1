"""The threads of one kernel. They end with it, so none outlives a call or is missed after a fork.

An iteration is several short phases. Waking a sleeping thread would take as long as one of them, so helpers
watch a shared board for a moment, without the GIL, before they go to sleep.
"""

import _thread
import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..cores import default_threads
from .jit import Entry, call_address, inline
from .processor import SPINS, relax
from .structs import I64, Struct, aligned
from .vectors import at_address, primitive

# In cycles: the least work worth a second thread, the least in all that is worth starting one, and the most
# before the first chance to see Ctrl-C.
_WORTH_A_THREAD = 100_000
_WORTH_HIRING = 2_000_000
_FIRST_STINT = 2_000_000
_FEW_TASKS = 8  # over soon enough for Ctrl-C, even if the estimate is far out
_BETWEEN_SIGNALS = 0.02  # seconds

# The board's slots: tasks in hand; what to call; whether to go home; the number of queues; and the queues,
# a cache line apart, each as (last task + 1) << 32 | next task.
_BUSY, _FUNCTION, _JOB, _CLOSED, _QUEUES, _TASKS = 0, 8, 9, 10, 11, 16
_LINE, _MOST_QUEUES = 8, 64


class Nothing(Struct):
    """The scratch of tasks that need none."""

    unused: int


class _Board(Struct):
    slots: I64


class Team[S: Struct]:
    """Runs tasks on up to `threads` threads, the caller's included, each with a scratch struct of its own.

    Threads start once the work so far, with the cycles that are known to lie `ahead`, would repay them.
    """

    def __init__(self, threads: int | None, make_scratch: Callable[[], S], ahead: float = 0) -> None:
        self._threads, self._make_scratch = threads, make_scratch
        self._worked = ahead
        self.scratches: list[S] = []
        self._board = _Board(slots=aligned(_TASKS + _LINE * _MOST_QUEUES, np.int64))
        self._bells: list[threading.Lock] = []  # a helper sleeps on each
        self._shifts: list[tuple[int, threading.Lock]] = []  # and, in that process, holds each until it ends
        weakref.finalize(self, _dismiss, self._board, self._bells)

    @cached_property
    def size(self) -> int:
        return self._threads or default_threads()

    @property
    def next_task(self) -> int:
        """For another thread to watch the progress of an `ordered` run. Zero between runs."""
        return int(self._board.slots[_TASKS]) & 0xFFFFFFFF

    def hands(self, cycles: float) -> int:
        """How many threads this much work would get."""
        return 1 if cycles < _WORTH_A_THREAD else min(self.size, 1 + int(cycles // _WORTH_A_THREAD))

    def run(
        self, entry: Entry, job: Struct, count: int, cycles: float, first: int = 0, *, ordered: bool = False
    ) -> None:
        """Run tasks `first` to `count`. `cycles` is a rough cost for all of them together.

        Unless they are `ordered`, each thread starts on a share of its own, which it then finds in its cache.
        """
        if cycles < _WORTH_A_THREAD and count - first < _FEW_TASKS:
            if not self.scratches:
                self._hire()
            _alone.call(entry.address, job.address, self.scratches[0].address, first, count)
            return
        function, lead, board = entry.address, _lead.call, self._board
        self._worked += max(0, cycles - _WORTH_A_THREAD)  # a short phase gains little from being shared
        hands = max(1, min(self.hands(cycles), count - first)) if self._worked > _WORTH_HIRING else 1
        while len(self.scratches) < hands:
            self._hire()
        scratch, queues = self.scratches[0].address, 1 if ordered else min(hands, _MOST_QUEUES)
        quota = 1 + int((count - first) * _FIRST_STINT // (cycles + 1))
        try:
            _post.call(board.address, function, job.address, first, count, queues)
            for bell in self._bells[: hands - 1]:
                _ring(bell)
            began = time.perf_counter()
            while lead(board.address, scratch, quota):
                # The estimate can be far out, so go by the clock. It changes who runs a task, not its result.
                before, began = began, time.perf_counter()
                quota = 1 + int(quota * min(8, _BETWEEN_SIGNALS / (began - before + 1e-9)))
        finally:
            # Whatever happened, no helper may still be writing when the caller moves on.
            board.slots[_TASKS : _TASKS + _LINE * queues : _LINE] = 0
            while board.slots[_BUSY]:
                time.sleep(2e-5)
                lead(board.address, scratch, 1)

    def _hire(self) -> None:
        scratch = self._make_scratch()
        if self.scratches:
            bell, shift = threading.Lock(), threading.Lock()
            arguments = (_serve.call, self._board, len(self.scratches), scratch, bell, shift)
            self._board.slots[_CLOSED] = 0
            self._bells.append(bell)
            shift.acquire()
            # `Thread.start` would wait for the new thread, which can take as long as several phases.
            _thread.start_new_thread(_help, arguments)
            self._shifts.append((os.getpid(), shift))
        self.scratches.append(scratch)

    def close(self) -> None:
        _dismiss(self._board, self._bells)
        while self._shifts:
            process, shift = self._shifts.pop()
            shift.acquire(blocking=process == os.getpid())  # a forked child has none of its parent's threads
        self.scratches = []


def _ring(bell: threading.Lock) -> None:
    if bell.locked():
        bell.release()


def _help(
    serve: Any, board: _Board, number: int, scratch: Struct, bell: threading.Lock, shift: threading.Lock
) -> None:
    try:
        while bell.acquire() and not board.slots[_CLOSED]:
            serve(board.address, number, scratch.address)
    finally:
        shift.release()


def _dismiss(board: _Board, bells: list[threading.Lock]) -> None:
    board.slots[_CLOSED] = 1
    while bells:
        _ring(bells.pop())


@primitive
def _read(slot: Any) -> Any:
    return types.int64, lambda c, b, at: b.load_atomic(at, "seq_cst", 8, typ=ir.IntType(64))


@primitive
def _add(slot: Any, amount: Any) -> Any:
    return types.int64, lambda c, b, at, value: b.atomic_rmw("add", at, value, "seq_cst")


@primitive
def _swap_if(slot: Any, old: Any, new: Any) -> Any:
    return types.boolean, lambda c, b, at, *values: b.extract_value(b.cmpxchg(at, *values, "seq_cst"), 1)


@inline
def _take_task(slots: I64, number: int, scratch: int) -> bool:
    """Try to run the first task in this thread's queue, or the last in another's. False if there is none."""
    queues = _read(slots + _QUEUES)
    for step in range(queues):
        queue = slots + (_TASKS + _LINE * ((number + step) % queues))
        tasks = _read(queue)
        first, stop = tasks & 0xFFFFFFFF, tasks >> 32
        if first < stop:
            _add(slots + _BUSY, 1)
            if _swap_if(queue, tasks, tasks - (1 << 32) if step else tasks + 1):
                job, index = at_address(_read(slots + _JOB)), stop - 1 if step else first
                call_address(_read(slots + _FUNCTION), (job, at_address(scratch), index))
            _add(slots + _BUSY, -1)
            return True
    return False


@Entry
def _alone(function: int, job: int, scratch: int, first: int, count: int) -> None:
    for index in range(first, count):
        call_address(function, (at_address(job), at_address(scratch), index))


@Entry
def _serve(board: _Board, number: int, scratch: int) -> None:
    idle = 0
    while idle < 4 * SPINS and not _read(board.slots + _CLOSED):
        idle = 0 if _take_task(board.slots, number, scratch) else idle + 1
        relax()


@Entry
def _post(board: _Board, function: int, job: int, first: int, count: int, queues: int) -> None:
    slots = board.slots
    slots[_FUNCTION], slots[_JOB], slots[_QUEUES] = function, job, queues
    for i in range(queues):
        begin, stop = first + (count - first) * i // queues, first + (count - first) * (i + 1) // queues
        _add(slots + (_TASKS + _LINE * i), stop << 32 | begin)


@Entry
def _lead(board: _Board, scratch: int, quota: int) -> bool:
    """Run up to `quota` tasks. True if there may be more."""
    slots = board.slots
    for _ in range(quota):
        if not _take_task(slots, 0, scratch):
            for _ in range(4 * SPINS):
                if not _read(slots + _BUSY):
                    break
                relax()
            return False
    return True
