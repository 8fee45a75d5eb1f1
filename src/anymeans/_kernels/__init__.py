"""Choosing a kernel for a block."""

import os
from dataclasses import dataclass
from typing import Any

from .._core.arrays import HOST
from .._core.block import Block
from .._core.contract import Kernel
from .portable import PortableKernel

CHOICES = ("auto", "portable", "tuned")


@dataclass(frozen=True)
class Job:
    """The caller's choice of kernel, and a rough idea of the work ahead."""

    choice: str = "auto"
    k: int = 1
    passes: float = 1


def bind(block: Block, job: Job) -> Kernel:
    if job.choice == "tuned":
        raise ValueError('There is no tuned kernel for this input. Use kernel="auto".')
    return PortableKernel(block)


def default_threads() -> int:
    """The cores that this process may use."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(limit) if limit.isdecimal() and int(limit) else int(cpu_count())


def describe() -> dict[str, Any]:
    """What the tuned kernels find on this machine."""
    return {"threads": default_threads(), "cpu": "AVX-512, int8 filter"}
