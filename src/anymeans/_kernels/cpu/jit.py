"""Compiling on first use, with a disk cache keyed on every kernel source."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pickle import UnpicklingError
from threading import Thread
from typing import Any, cast

from llvmlite import ir
from numba import njit, types
from numba.core import lowering
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import intrinsic

from ..patience import source_digest
from .structs import numba_type

# No reference counts, no allocation and no exceptions: compiled code works in buffers that it is handed.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "boundscheck": False}
_INNER: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _AsWritten(lowering.Lower):
    """Our loops are vectorised by hand and often short. Inlining and unrolling them only spills registers."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")
            self.function.attributes.alignstack = 64  # or a spilled vector may straddle two pages


class _Part(JITCodeLibrary):
    """A routine's code. Only entries run, so only they are optimised and assembled, each with its parts."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "anymeans_lowering"
    lowering_class = _AsWritten

    def run_pass(self, state: Any) -> bool:
        if not state.flags.no_compile:
            return bool(super().run_pass(state))
        state.library = _Part(state.targetctx.codegen(), state.func_id.func_qualname)
        super().run_pass(state)
        # Callers look a routine up by its executable, for which any built-in of its own will do.
        key = object().__sizeof__
        state.cr = state.cr._replace(cfunc=key)
        state.targetctx.insert_user_function(key, state.cr.fndesc, [state.library])
        return True


class _Compiler(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper
        idle = InlineClosureLikes, NopythonRewrites  # there are no closures or array expressions here
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, text)
            for step, text in pipeline.passes
            if step not in idle
        ]
        pipeline.finalize()
        return [pipeline]


class _Routine(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile a copy for each constant argument."""
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)


def _inner(function: Any, **options: bool) -> Any:
    return _Routine(function, targetoptions={"nopython": True, **_INNER, **options}, pipeline_class=_Compiler)


def routine[F: Callable[..., Any]](function: F) -> F:
    """A function for compiled code to call."""
    return cast(F, _inner(function, forceinline=False))


def inline[F: Callable[..., Any]](function: F) -> F:
    """A routine that is always inlined, as any that passes vectors should be."""
    return cast(F, _inner(function, forceinline=True))


def renamed[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    """Name a closure. Compiled symbols and cache files go by name, so no two variants may share one."""

    def rename(function: F) -> F:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


# Numba's own key misses an edit to a callee in another file.
_TARGET = repr(cpu_target.target_context.codegen().magic_tuple())
_DIGEST = source_digest() + hashlib.sha256(_TARGET.encode()).hexdigest()[:8]


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("anymeans: compiling for this processor; the result is cached.", file=sys.stderr, flush=True)


class _Cache(FunctionCache):
    """The digest is in the file's name, so that unlike processes which share a folder never share a file."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{_DIGEST}", stamp)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        return _DIGEST

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, which takes longer than the rest of loading.
        found = None
        with self._guard_against_spurious_io_errors():
            try:
                found = self._load_overload(signature, context)
            except (EOFError, UnpicklingError):  # a file cut short, as by a power failure
                self.flush()
        if found is None:
            _announce()
        return found


class Entry:
    """A function that Python calls without the GIL. Its annotations give its argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = tuple(
            numba_type(p.annotation) for p in inspect.signature(function).parameters.values()
        )

    @cached_property
    def _compiled(self) -> Any:
        dispatcher = njit(**_OPTIONS, nogil=True, pipeline_class=_Compiler)(self._function)
        with suppress(RuntimeError):  # no folder is writable
            dispatcher._cache = _Cache(self._function)

        def attempt() -> None:
            with suppress(Exception):  # the second attempt raises it in the caller's thread
                dispatcher.compile(self._signature)

        # LLVM holds its thread for seconds at a time, and this one must stay free to answer Ctrl-C.
        compiler = Thread(target=attempt)
        compiler.start()
        compiler.join()
        dispatcher.compile(self._signature)
        return dispatcher.overloads[self._signature]

    @cached_property
    def call(self) -> Callable[..., Any]:
        """The compiled function. Structs go in by `address`."""
        return cast(Callable[..., Any], self._compiled.entry_point)

    @cached_property
    def address(self) -> int:
        """For `call_address`, which lets compiled code pick a variant without compiling the others."""
        compiled = self._compiled
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))


@cast(Any, intrinsic)
def call_address(_: Any, address: Any, arguments: Any) -> Any:
    """Call the `Entry` at `address` with a tuple of exactly its argument types."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_value(args[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(types.int64, types.Tuple([types.unliteral(kind) for kind in arguments])), emit


def task(function: Callable[[Any, Any, int], None]) -> Entry:
    """Mark `function(job, scratch, index)`, which `Team.run` spreads over threads."""
    return Entry(function)
