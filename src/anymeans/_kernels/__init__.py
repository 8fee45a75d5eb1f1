"""Choosing a kernel for a block."""

import importlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import array_api_compat as compat
import numpy as np

from .._core.arrays import HOST
from .._core.block import Block
from .._core.contract import Kernel, Seeder
from .cores import default_threads
from .cpu import boxes
from .patience import LONG, is_worth_loading
from .portable import PortableKernel

CHOICES = ("auto", "portable", "tuned")
_CACHED_VALUES = 2**18  # with more, a second pass over the centres is slow


@dataclass(frozen=True)
class Job:
    """The caller's choice of kernel, and a rough idea of the work ahead."""

    choice: str = "auto"
    k: int = 1
    passes: float = 1
    distances: bool = False  # the work is `Kernel.distances`


def bind(block: Block, job: Job, spare: list[Any] | None = None) -> Kernel:
    """With `spare`, a tuned kernel is a `BatchKernel`: the one in that list, if it suits the block."""
    if job.choice == "portable":
        return PortableKernel(block)
    if compat.is_cupy_array(block.X) and job.choice == "tuned":
        from .cuda import CudaKernel, why_not

        if not (reason := why_not(block)):
            return CudaKernel(block)
    elif not (reason := _why_not_on_cpu(block, job)):
        # The tuned distances differ in their last digits, so only a job that counts as long may have them.
        seconds = _portable_seconds(block, job) * (100 if job.distances else 1)
        # A hundred or two rows converge long before the estimate, and one pass over them repays no set-up.
        tiny = job.choice == "auto" and block.n * job.k * (block.d + 10) <= 10_000
        # The estimate is for one assignment, and a step of a stream takes about as long as four.
        effort = seconds * 4 if spare is not None else seconds / (5 if tiny else 1)
        loop = "label_boxes" if spare is None and boxes.suits(block) else "search_tiles"
        if not (tiny and job.passes <= 2 and spare is None) and is_worth_loading(effort, job.choice, loop):
            from .cpu.kernel import CpuKernel

            if block.fitting and job.passes <= 1 and block.n * (job.k + 100) * (block.d + 8) < 2e8:
                block.threads = 1  # a batch this small is done before a new thread would be of use
            # Where the choice hung on what this process had done before, it must not change a bit.
            mirror = seconds <= LONG
            return CpuKernel(block, mirror=mirror) if spare is None else _batch_kernel(block, spare, mirror)
    if job.choice == "tuned":
        raise ValueError(f'There is no tuned kernel for this input: {reason}. Use kernel="auto".')
    return PortableKernel(block)


def _batch_kernel(block: Block, spare: list[Any], mirror: bool) -> Kernel:
    with suppress(IndexError):  # asking first would race with another thread
        if (kernel := spare.pop()).turn_to(block, mirror=mirror):
            return kernel
    from .cpu.batches import BatchKernel

    return BatchKernel(block, mirror=mirror)


def sampler(block: Block) -> Seeder:
    """See `Source.sampler`. It holds one number a row, where a tuned seeder holds the rows' codes too."""
    return PortableKernel(block).seeder()


def _why_not_on_cpu(block: Block, job: Job) -> str | None:
    if block.place is not HOST:
        return "it is not a NumPy or CuPy array"
    if block.X.itemsize > 8:
        return f"its type is {block.X.dtype}"
    if block.d > 2**20 or job.k > 2**21:
        return "it has over 2^20 columns or 2^21 clusters"
    return None


def _portable_seconds(block: Block, job: Job) -> float:
    pair = 1 + block.d / 50 if block.metric.additive else 10 + block.d
    return job.passes * (1e5 + block.n * (20 + block.d + job.k * pair)) * 1e-9


def norms_and_dots(centers: np.ndarray, row: np.ndarray, choice: str) -> Any:
    """The centres' squared norms and their products with a row of their type, summed in any order."""
    plain = centers.dtype == np.float32 and centers.flags.c_contiguous
    if plain and centers.size > _CACHED_VALUES and is_worth_loading(0, choice):  # no wait for so little
        from .cpu import products

        return products.norms_and_dots(centers, np.ascontiguousarray(row))
    return np.vecdot(centers, centers), centers @ row


def preload() -> None:
    """Do the slow, serial part of loading the tuned CPU kernel, which compiles nothing."""
    importlib.import_module(".cpu.kernel", __name__)


def describe() -> dict[str, Any]:
    """What the tuned CPU kernel finds on this machine."""
    from .cpu import processor

    return {
        "threads": default_threads(),
        "cpu": f"{processor.NAME}, {'int8' if processor.HAS_INT8 else 'int16'} filter",
    }
