"""Running the real programs in Triton's interpreter, on NumPy buffers, with every address checked."""

import dataclasses
import operator
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from anymeans._kernels.cuda import launch, rows

BUILDER = interpreter.interpreter_builder


@cache
def _python(function):
    return interpreter.InterpretedFunction(function).rewrite()


def _scalar(arg, name):
    """An argument as the compiled program would get it."""
    if isinstance(arg, tuple):
        return arg._make(map(_scalar, arg, name))
    kind = tl.str_to_ty(name, None)
    data = np.array([arg.ctypes.data], np.uint64) if kind.is_ptr() else np.array([arg])
    return tl.tensor(interpreter.TensorHandle(data, kind), kind)


def _extents(args):
    """The first and the end address of each buffer that a program was given."""
    for arg in args:
        if isinstance(arg, rows.Rows):
            reaches = [(arg.n - 1) * arg.row_step, (arg.d - 1) * arg.column_step]
            low, high = (arg.address + sum(pick(0, reach) for reach in reaches) for pick in (min, max))
            yield low, high + int(rows._KINDS[arg.kind][1])
    for leaf in launch.leaves(args):
        if isinstance(leaf, np.ndarray):
            yield np.lib.array_utils.byte_bounds(leaf)


class Interpreter:
    """Stands in for `launch.launch`. `calls` has the last arguments of each program and configuration."""

    def __init__(self):
        self.calls, self._types = {}, {}
        self.launches = []
        self.backwards = False  # the order in which a launch's instances run

    def __call__(self, program, count, *args, config=launch.PLAIN):
        types = tuple(map(launch.type_of, args))
        assert self._types.setdefault((program, config), types) == types, "an argument changed its type"
        self.calls[program, config] = args
        assert 0 < count < 2**31
        self.launches.append(program.__name__)
        self._lows, self._highs = np.array(list(_extents(args)), np.uint64).T[:, :, None]
        values = [*map(_scalar, args, types), *map(tl.constexpr, config.constants)]
        BUILDER.set_grid_dim(count, 1, 1)
        with np.errstate(all="ignore"):
            for instance in reversed(range(count)) if self.backwards else range(count):
                BUILDER.set_grid_idx(instance, 0, 0)
                _python(program.fn)(*values)

    def guard(self, method, mask_at):
        def guarded(*args):
            pointers = next(arg for arg in args if isinstance(arg, interpreter.TensorHandle))
            touched = pointers.data[np.broadcast_to(args[mask_at].data, pointers.data.shape)]
            if touched.size:
                low, high = touched.min(), touched.max() + pointers.get_element_ty().primitive_bitwidth // 8
                assert ((self._lows <= low) & (high <= self._highs)).any(), "an access is out of bounds"
            return method(*args)

        return guarded


def _binary_op(lhs, rhs, operation):
    """The interpreter's own gives a comparison its operands' type, which spoils a mask made from a scalar."""
    result = operation(lhs.data, rhs.data)
    if result.dtype == bool:
        return interpreter.TensorHandle(result, tl.int1)
    return type(BUILDER).binary_op(BUILDER, lhs, rhs, lambda *_: result)


def _dot(a, b, total, *_):
    """As inexact as tensor cores may be: each product can lose a last place of the running sum."""
    a, b = a.data.astype(np.float32), b.data.astype(np.float32)
    lost = 2.0**-23 * np.count_nonzero(a, axis=1)[:, None] * (np.abs(a) @ np.abs(b) + np.abs(total.data))
    lost[:, ::2] *= -1
    return interpreter.TensorHandle((a @ b + total.data + lost).astype(np.float32), tl.float32)


def _hurry(patch):
    """Most of the interpreter's time goes on describing the same few types again and again."""
    known = {}

    def remembered(initialise, key_of):
        def initialiser(self, *args):
            key = initialise, key_of(*args)
            if key not in known:
                initialise(self, *args)
                known[key] = self.__dict__.copy()
            self.__dict__.update(known[key])

        return initialiser

    block = remembered(tl.block_type.__init__, lambda kind, shape: (kind.name, *map(operator.index, shape)))
    tensor = remembered(tl.tensor.__init__, lambda _, kind: kind.name)

    def fresh_tensor(self, handle, type):
        tensor(self, handle, type)
        self.handle = handle

    patch.setattr(tl.block_type, "__init__", block)
    patch.setattr(tl.tensor, "__init__", fresh_tensor)
    numpy_type = interpreter._get_np_dtype
    patch.setattr(
        interpreter,
        "_get_np_dtype",
        lambda kind: known.get(kind.name) or known.setdefault(kind.name, numpy_type(kind)),
    )


def _dirty(shape, dtype):
    """Device memory comes from a pool, so what is not written must not be read."""
    array = np.zeros(shape, dtype)
    array.view(np.uint8)[...] = 0xFF
    return array


class DirtyNumPy:
    empty = staticmethod(_dirty)

    def __getattr__(self, name):
        return getattr(np, name)


@contextmanager
def interpreted():
    """Triton is patched only inside, so the same process can compile as well."""
    runner = Interpreter()
    scope = interpreter._patch_lang(tl.standard.sum.fn)
    more = interpreter._patch_lang(rows.tile_rows.fn)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(launch, "launch", runner)
            patch.setattr(JITFunction, "__call__", lambda self, *a, **k: _python(self.fn)(*a, **k))
            patch.setattr(tl.tensor, "__index__", lambda self: self.handle.data.item())
            # The sieve wraps round on purpose, and compiled code does not check either.
            patch.setattr(BUILDER, "options", dataclasses.replace(BUILDER.options, sanitize_overflow=False))
            patch.setattr(BUILDER, "binary_op", _binary_op)
            patch.setattr(BUILDER, "create_dot", _dot)
            _hurry(patch)
            for name, mask_at in (("masked_load", 1), ("masked_store", 2), ("atomic_rmw", 3)):
                patch.setattr(
                    BUILDER, f"create_{name}", runner.guard(getattr(BUILDER, f"create_{name}"), mask_at)
                )
            patch.setattr(rows.Reader, "xp", property(lambda _: DirtyNumPy(), lambda *_: None), raising=False)
            yield runner
    finally:
        more.restore()
        scope.restore()
