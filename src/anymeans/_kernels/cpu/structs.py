"""Records of numbers and array addresses that Python fills in and compiled code reads.

A struct crosses into compiled code as one pointer, so calls cost next to nothing and need no reference
counts, which threads would fight over. Compiled code sees an array field as a bare pointer: `p[i]`, `p + i`.
"""

import ctypes
import inspect
import operator
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox

# Not `type` statements, which would hide the arguments from `get_args`.
U8 = Annotated[Any, np.uint8]  # or the bytes of any array
U16 = Annotated[Any, np.uint16]
I32 = Annotated[Any, np.int32]
I64 = Annotated[Any, np.int64]
F32 = Annotated[Any, np.float32]
F64 = Annotated[Any, np.float64]

_SLOTS = {int: ctypes.c_int64, bool: ctypes.c_int64, float: ctypes.c_double}
# NumPy's binary interface fixes where an array object holds its address: just past Python's header.
_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


def numba_type(annotation: Any) -> Any:
    if annotation in _SLOTS:
        return types.float64 if annotation is float else types.int64
    if isinstance(annotation, type):
        return annotation.numba_type  # type: ignore[attr-defined]
    return types.CPointer(numba.from_dtype(get_args(annotation)[1]))


class _Link:
    """A field that holds another struct. Reading it is a plain attribute's read."""

    def __init__(self, name: str) -> None:
        self._name, self._slot = name, f"_{name}_address"

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self._name] = value
        setattr(struct, self._slot, 0 if value is None else value.address)


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureType
else:
    _StructureType = type(ctypes.Structure)


class _Layout(_StructureType):
    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        fields = {} if cls.__base__ is ctypes.Structure else inspect.get_annotations(cls)
        cls.numba_type = StructType(
            f"{cls.__module__}.{cls.__name__}", {name: numba_type(kind) for name, kind in fields.items()}
        )
        cls._links = dict.fromkeys(name for name, kind in fields.items() if isinstance(kind, _Layout))
        cls._fields_ = [
            (f"_{name}_address", ctypes.c_int64)
            if name in cls._links
            else (name, _SLOTS.get(kind, ctypes.py_object))
            for name, kind in fields.items()
        ]
        for name in cls._links:
            setattr(cls, name, _Link(name))
        cls._blank = np.array(
            [id(None) * (slot is ctypes.py_object) for _, slot in cls._fields_], np.int64
        ).tobytes()


class Struct(ctypes.Structure, metaclass=_Layout):
    """Subclasses declare fields by annotation: `int`, `bool`, `float`, an array alias above, or a struct.

    Fields start as zero or None, and other attributes are Python's alone. An array's slot holds the Python
    object, from which compiled code takes the address, because small fits set fields by the hundred. Only the
    tests check that an array has the declared type, and that `replace` is used where it should be.
    """

    numba_type: ClassVar[StructType]

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return cls.from_buffer_copy(cls._blank)

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(self._links, address=ctypes.addressof(self))
        super().__init__(**fields)

    def allocate(self, sizes: dict[str, int], *, zeroed: bool = True) -> None:
        """Give these fields flat arrays of their declared types, like `aligned`'s but from one allocation."""
        plots, size = _plots(type(self), tuple(sizes.items()))
        whole = aligned(size, np.uint8, zeroed=zeroed)
        for name, size, dtype, offset in plots:
            setattr(self, name, np.ndarray(size, dtype, whole, offset))

    def replace(self, **arrays: np.ndarray | None) -> None:
        """Set fields that may become None. Simply assigning None would keep the old array alive."""
        for name, array in arrays.items():
            if array is None:
                setattr(self, name, False)
            setattr(self, name, array)


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time."""
    return _word_at(id(array) + _HEADER).value


def aligned(size: int, dtype: Any, *, zeroed: bool = True) -> np.ndarray:
    """A flat array that starts on a cache line, and shares its last one with no other array."""
    itemsize = np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(size + 128 // itemsize, dtype)
    start = -address_of(raw) % 64 // itemsize
    return raw[start : start + size]


@lru_cache(256)
def _plots(struct: type, sizes: tuple[tuple[str, int], ...]) -> tuple[list[tuple[str, int, Any, int]], int]:
    """Each field's name, size, type and offset; and the bytes in all."""
    kinds, plots, offset = inspect.get_annotations(struct), [], 0
    for name, size in sizes:
        dtype = np.dtype(get_args(kinds[name])[1])
        plots.append((name, size, dtype, offset))
        offset += ((size + 63) & -64) * dtype.itemsize
    return plots, offset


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
    def read(base: Any, offset: int, kind: Any) -> Any:
        field = builder.load(builder.bitcast(builder.gep(base, [ir.IntType(64)(offset)]), kind.as_pointer()))
        # Only Python writes fields, so LLVM may keep them in registers across stores.
        field.set_metadata("invariant.load", builder.module.add_metadata([]))
        return field

    kind, offset = struct.fields[name], 8 * list(struct.fields).index(name)
    if isinstance(kind, types.CPointer):
        value, offset = read(value, offset, value.type), _HEADER
    return read(value, offset, context.get_value_type(kind))


@templates.infer_global(operator.add)
class _Offset(templates.AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if isinstance(args[0], types.CPointer) and isinstance(args[1], types.Integer):
            return args[0](args[0], types.int64)
        return None


@lower_builtin(operator.add, types.CPointer, types.int64)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)
