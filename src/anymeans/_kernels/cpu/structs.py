"""Records of numbers and array addresses that Python fills in and compiled code reads.

A struct crosses into compiled code as one pointer, so calls cost next to nothing and need no reference
counts, which threads would fight over. Compiled code sees an array field as a bare pointer: `p[i]`, `p + i`.
"""

import ctypes
import inspect
import operator
from typing import Annotated, Any, ClassVar, TypeAlias, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox

U8: TypeAlias = Annotated[Any, np.uint8]
U16: TypeAlias = Annotated[Any, np.uint16]
I32: TypeAlias = Annotated[Any, np.int32]
I64: TypeAlias = Annotated[Any, np.int64]
F32: TypeAlias = Annotated[Any, np.float32]
F64: TypeAlias = Annotated[Any, np.float64]

_NUMBERS = (int, bool, float)
_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


def numba_type(annotation: Any) -> Any:
    if annotation in _NUMBERS:
        return types.float64 if annotation is float else types.int64
    if isinstance(annotation, type):
        return annotation.numba_type  # type: ignore[attr-defined]
    return types.CPointer(numba.from_dtype(get_args(annotation)[1]))


class _Number:
    """A field. Writing it also fills the struct's slot; reading it is a plain attribute's read."""

    def __init__(self, name: str, slot: Any, kind: Any) -> None:
        self._name, self._fill, self._kind = name, slot.__set__, kind

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self._name] = value
        self._fill(struct._memory, value)


class _Array(_Number):
    def __set__(self, struct: Any, value: Any) -> None:
        assert value is None or value.dtype == self._kind, self._name
        struct.__dict__[self._name] = value
        self._fill(struct._memory, 0 if value is None else address_of(value))


class _Link(_Number):
    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self._name] = value
        self._fill(struct._memory, 0 if value is None else value.address)


class Struct:
    """Subclasses declare fields by annotation: `int`, `bool`, `float`, an array alias above, or a struct.

    Fields start as zero or None. Arrays must have the declared type, and are kept alive by the struct.
    Other attributes are Python's alone.
    """

    numba_type: ClassVar[StructType]
    _layout: ClassVar[Any]
    _blank: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        fields = inspect.get_annotations(cls)
        cls.numba_type = StructType(
            f"{cls.__module__}.{cls.__name__}", {name: numba_type(kind) for name, kind in fields.items()}
        )
        slots = [
            (name, ctypes.c_double if kind is float else ctypes.c_int64) for name, kind in fields.items()
        ]
        cls._layout = type(cls.__name__, (ctypes.Structure,), {"_fields_": slots})
        cls._blank = {name: kind() if kind in _NUMBERS else None for name, kind in fields.items()}
        for name, kind in fields.items():
            field = _Number if kind in _NUMBERS else _Link if isinstance(kind, type) else _Array
            dtype = np.dtype(get_args(kind)[1]) if field is _Array else None
            setattr(cls, name, field(name, getattr(cls._layout, name), dtype))

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(self._blank)
        self._memory = self._layout()
        self.address = ctypes.addressof(self._memory)
        for name, value in fields.items():
            setattr(self, name, value)


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time. NumPy's binary interface fixes where the pointer lies."""
    return _word_at(id(array) + _HEADER).value


def aligned(size: int, dtype: Any, *, zeroed: bool = True) -> np.ndarray:
    """A flat array that starts on a cache line, and shares its last one with no other array."""
    itemsize = np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(size + 128 // itemsize, dtype)
    start = -address_of(raw) % 64 // itemsize
    return raw[start : start + size]


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox(kind: StructType, address: Any, c: Any) -> Any:
    return NativeValue(c.pyapi.long_as_voidptr(address))


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields.get(name)


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    kind = context.get_value_type(struct.fields[name])
    place = builder.gep(value, [ir.IntType(64)(8 * list(struct.fields).index(name))])
    field = builder.load(builder.bitcast(place, kind.as_pointer()))
    # Only Python writes fields, so LLVM may keep them in registers across stores.
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@templates.infer_global(operator.add)
class _Offset(templates.AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if isinstance(args[0], types.CPointer) and isinstance(args[1], types.Integer):
            return args[0](args[0], types.int64)
        return None


@lower_builtin(operator.add, types.CPointer, types.int64)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)
