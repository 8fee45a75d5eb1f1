"""Entering an array's device, and finding out whether the tuned kernel can run there."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import array_api_compat as compat

from ..._core.arrays import Array
from ..._core.block import Block

OLDEST_CARD = 80  # the first compute capability that Triton supports
_NO_MEMORY = 2  # the status of both the runtime and the driver, as when code does not fit


@contextmanager
def on_device(array: Array) -> Iterator[None]:
    """For a CuPy array, make its device the current one and explain running out of its memory."""
    if not compat.is_cupy_array(array):
        yield
        return
    import cupy

    try:
        with array.device:
            yield
    except Exception as error:
        calls = cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        if not (
            isinstance(error, cupy.cuda.memory.OutOfMemoryError)
            or (isinstance(error, calls) and error.status == _NO_MEMORY)
        ):
            raise
        raise MemoryError(
            f"GPU {array.device.id} ran out of memory while working on X, which takes "
            f"{array.nbytes / 1e6:,.0f} MB. Free other arrays on the device, pass fewer rows, "
            f"or pass X.get() to work on the CPU. CuPy says: {error}"
        ) from error


def why_not(block: Block) -> str | None:
    """Why the tuned kernel cannot run on this CuPy block, or None if it can."""
    X = block.X
    if X.dtype.kind not in "biuf" or X.dtype.name == "bfloat16":
        return f"it does not read {X.dtype}; convert X to float32"
    if any(step % X.itemsize for step in (X.data.ptr, *X.strides)):
        return "the values of X are not aligned in memory; pass X.copy()"
    if block.n >= 2**31:
        return "it takes fewer than 2**31 rows"
    if sys.platform != "linux":
        return "it needs Triton, which runs only on Linux"
    import cupy

    if cupy.cuda.runtime.is_hip or int(X.device.compute_capability) < OLDEST_CARD:
        return "it needs an NVIDIA card of compute capability 8.0 or later"
    try:
        from .launch import try_out

        with X.device:
            try_out()
    except MemoryError:
        raise
    except ModuleNotFoundError as error:
        return f'it needs {error.name}; in the anymeans folder, run pip install ".[cuda12]" or ".[cuda13]"'
    except Exception as error:  # Triton, its assembler and the driver each have errors of their own
        return f"Triton's code does not build or load here, as when the driver is too old for it ({error})"
    return None
