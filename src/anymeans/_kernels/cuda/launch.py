"""Compiling with Triton and launching with CuPy.

Triton's own launcher takes its device and stream from PyTorch, or the default stream without it, and builds
itself with a C compiler. CuPy loads the compiled code instead, so that a program runs like any of CuPy's own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

_POINTERS = {"float16": "*fp16", "float32": "*fp32", "float64": "*fp64", "int8": "*i8", "int32": "*i32"}
# Triton appends pointers to scratch memory, two so far, which go unused. The driver ignores spares.
_SCRATCH = (None,) * 4

_loaded: dict[tuple[Any, ...], Callable[[int, tuple[Any, ...]], None]] = {}


class Config(NamedTuple):
    """What a program is compiled for, besides the card. No size and no type of X is part of it."""

    constants: tuple[Any, ...] = ()  # the values of its last parameters
    stages: int = 1  # tiles in flight
    warps: int = 4
    registers: int = 128  # for each thread; with fewer, more programs share a multiprocessor


PLAIN = Config()


def launch(program: Any, count: int, *args: Any, config: Config = PLAIN) -> None:
    """Queue `count` instances of `program` on CuPy's current device and stream.

    An argument is an array, an int, a float, or a named tuple of those. Its type never varies between calls.
    """
    import cupy

    key = (program.fn, config, cupy.cuda.runtime.getDevice())
    if key not in _loaded:
        capability = int(cupy.cuda.Device().compute_capability)
        _loaded[key] = _load(build(program, tuple(map(type_of, args)), config, capability))
    _loaded[key](count, (*leaves(args), *_SCRATCH))


def leaves(args: tuple[Any, ...]) -> list[Any]:
    flat: list[Any] = []
    for arg in args:
        flat += arg if isinstance(arg, tuple) else (arg,)
    return flat


def type_of(arg: Any) -> Any:
    """Triton's name for what CuPy makes of this argument."""
    if isinstance(arg, tuple):
        return arg._make(map(type_of, arg))  # type: ignore[attr-defined]
    return {int: "i64", float: "fp64"}.get(type(arg)) or _POINTERS[np.dtype(arg.dtype).name]


def build(program: Any, types: tuple[Any, ...], config: Config, capability: int) -> Any:
    """Compile, or read from Triton's cache. This needs no GPU."""
    names = program.arg_names
    signature = dict(zip(names, types + ("constexpr",) * len(config.constants), strict=True))
    constants = dict(zip(names[len(types) :], config.constants, strict=True))
    # Only our own buffers are passed in these types, and wide loads from them feed the tensor cores.
    aligned = {
        (i, j): [["tt.divisibility", 16]]
        for i, fields in enumerate(types)
        if isinstance(fields, tuple)
        for j, field in enumerate(fields)
        if field in ("*fp16", "*fp32")
    }
    return triton.compile(
        triton.compiler.ASTSource(program, signature, constants, aligned),
        target=GPUTarget("cuda", capability, 32),
        # Fused multiply-adds would break ties between equal gaps, and the cutting of values into limbs.
        options={
            "num_warps": config.warps,
            "maxnreg": config.registers,
            "num_stages": config.stages,
            "enable_fp_fusion": False,
        },
    )


def _load(compiled: Any) -> Callable[[int, tuple[Any, ...]], None]:
    import cupy

    path = next(path for path in compiled.metadata_group.values() if path.endswith(".cubin"))
    function = cupy.RawModule(path=path).get_function(compiled.name)
    threads, shared = 32 * compiled.metadata.num_warps, compiled.metadata.shared
    if shared > 48 * 1024:
        function.max_dynamic_shared_size_bytes = shared
    return lambda count, args: function((count,), (threads,), args, shared_mem=shared)


@triton.jit
def _nothing(n: tl.tensor) -> None:
    pass


def try_out() -> None:
    """Raise if programs cannot be compiled and loaded for the current device."""
    launch(_nothing, 1, 0)
