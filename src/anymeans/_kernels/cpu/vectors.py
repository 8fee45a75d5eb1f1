"""A vector type for Numba. LLVM splits a vector of any length into the registers that the processor has.

Operators work lane by lane, and spread a scalar operand over the lanes. Lane counts must be constants.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

Vec = Any  # for annotations
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


def primitive(rule: Callable[..., Any]) -> Any:
    """An intrinsic from `rule(*types) -> (result type, emit)`, where `emit(context, builder, *values)`."""

    def typer(_: Any, *kinds: Any) -> Any:
        try:
            result, emit = rule(*kinds)
        except AttributeError:  # Numba tries again with the constants as literals
            return None

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(context, builder, *args)
            return context.get_dummy_value() if result == types.none else value

        return result(*kinds), lower

    # Numba reads the parameters from the signature, and would take `*kinds` for one tuple.
    names = rule.__code__.co_varnames[: rule.__code__.co_argcount]
    fixed = [
        lambda c: typer(c),
        lambda c, a: typer(c, a),
        lambda c, a, b: typer(c, a, b),
        lambda c, a, b, d: typer(c, a, b, d),
    ][len(names)]
    fixed.__name__, fixed.__doc__ = rule.__name__, rule.__doc__
    return intrinsic(prefer_literal=True)(fixed)


def shuffle(builder: Any, a: Any, order: Iterable[int], b: Any = None) -> Any:
    lanes = list(order)
    return builder.shuffle_vector(
        a, a if b is None else b, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
    )


def joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, low, range(2 * low.type.count), high) for low, high in pairs]
    return parts[0]


def llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def _suffix(kind: Vector) -> str:
    return f"v{kind.lanes}{'f' if _is_float(kind) else 'i'}{kind.dtype.bitwidth}"


def _is_float(kind: Vector) -> bool:
    return isinstance(kind.dtype, types.Float)


def _as(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return shuffle(builder, one, [0] * wanted.lanes)


def _compare(builder: Any, kind: Vector, symbol: str, a: Any, b: Any) -> Any:
    if _is_float(kind):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _operator(function: Any, for_floats: str, for_integers: str | None = None) -> None:
    """With one name, a comparison of that symbol; with two, the builder's methods of those names."""

    @templates.infer_global(function)
    class Typing(templates.AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            kinds = {arg for arg in args if isinstance(arg, Vector)}
            if len(kinds) != 1:
                return None
            kind = kinds.pop()
            return (kind if for_integers else Vector(types.boolean, kind.lanes))(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = next(arg for arg in signature.args if isinstance(arg, Vector))
        a, b = (_as(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True))
        if for_integers is None:
            return _compare(builder, kind, for_floats, a, b)
        return getattr(builder, for_floats if _is_float(kind) else for_integers)(a, b)

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


for _name, _methods in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "sdiv"),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "lshr"),
}.items():
    _operator(getattr(operator, f"__{_name}__"), *_methods)
    _operator(getattr(operator, f"__i{_name}__"), *_methods)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _operator(getattr(operator, _name), _symbol)


@primitive
def load(pointer: Any, lanes: Any) -> Any:
    kind = Vector(pointer.dtype, lanes.literal_value)
    return kind, lambda c, b, at, _: b.load(b.bitcast(at, c.get_value_type(kind).as_pointer()), align=1)


def _first_lanes(context: Any, builder: Any, lanes: int, count: Any, given: Any) -> Any:
    index = Vector(types.int32, lanes)
    order = ir.Constant(context.get_value_type(index), list(range(lanes)))
    return builder.icmp_signed("<", order, _as(context, builder, count, given, index))


@primitive
def load_first(pointer: Any, lanes: Any, count: Any) -> Any:
    """Like `load`, but touching only `count` values. The other lanes are zero."""
    kind = Vector(pointer.dtype, lanes.literal_value)

    def emit(c: Any, b: Any, at: Any, _: Any, stop: Any) -> Any:
        mask, zeros = _first_lanes(c, b, kind.lanes, stop, count), c.get_value_type(kind)(None)
        at = b.bitcast(at, zeros.type.as_pointer())
        return llvm(b, f"masked.load.{_suffix(kind)}.p0", zeros.type, at, _I32(1), mask, zeros)

    return kind, emit


@primitive
def load_apart(pointer: Any, lanes: Any, stride: Any) -> Any:
    """Like `load`, for values that are `stride` bytes apart."""
    kind = Vector(pointer.dtype, lanes.literal_value)

    def emit(c: Any, b: Any, at: Any, _: Any, step: Any) -> Any:
        vector, first = c.get_value_type(kind)(None), b.bitcast(at, cgutils.voidptr_t)
        for i in range(kind.lanes):
            place = b.bitcast(b.gep(first, [b.mul(step, step.type(i))]), at.type)
            vector = b.insert_element(vector, b.load(place, align=1), _I32(i))
        return vector

    return kind, emit


@primitive
def store_first(pointer: Any, vector: Any, count: Any) -> Any:
    """Store the first `count` lanes."""

    def emit(c: Any, b: Any, at: Any, v: Any, stop: Any) -> None:
        at = b.bitcast(at, v.type.as_pointer())
        # Without AVX-512, a masked store can take twenty times as long as a plain one.
        with b.if_else(b.icmp_signed(">=", stop, stop.type(vector.lanes)), likely=True) as (whole, part):
            with whole:
                b.store(v, at, align=1)
            with part:
                mask = _first_lanes(c, b, vector.lanes, stop, count)
                llvm(b, f"masked.store.{_suffix(vector)}.p0", ir.VoidType(), v, at, _I32(1), mask)

    return types.none, emit


@primitive
def store(pointer: Any, vector: Any) -> Any:
    assert pointer.dtype == vector.dtype, (pointer, vector)
    return types.none, lambda c, b, at, v: b.store(v, b.bitcast(at, v.type.as_pointer()), align=1)


@primitive
def take(pointer: Any, indices: Any) -> Any:
    """The values at a tuple of indices. Scalar loads beat the gather instructions of many processors."""
    kind = Vector(pointer.dtype, len(indices))

    def emit(c: Any, b: Any, at: Any, where: Any) -> Any:
        vector = c.get_value_type(kind)(None)
        for i in range(kind.lanes):
            vector = b.insert_element(vector, b.load(b.gep(at, [b.extract_value(where, i)])), _I32(i))
        return vector

    return kind, emit


@primitive
def take_fours(pointer: Any, indices: Any) -> Any:
    """`take` from `pointer` and the three places after it, for eight or sixteen indices."""
    lanes = len(indices)
    kind = types.UniTuple(Vector(pointer.dtype, lanes), 4)

    def emit(c: Any, b: Any, at: Any, where: Any) -> Any:
        four = c.get_value_type(Vector(pointer.dtype, 4)).as_pointer()
        places = (b.gep(at, [b.extract_value(where, i)]) for i in range(lanes))
        runs = [b.load(b.bitcast(place, four), align=1) for place in places]
        parts = [joined(b, runs[i::4]) for i in range(4)]
        low = [i + j for i in range(0, lanes, 4) for j in (0, lanes, 1, lanes + 1)]
        orders = low, [i + 2 for i in low]
        for _ in range(2):  # a transposition within each four lanes, where shuffles are cheap
            parts = [shuffle(b, parts[i], order, parts[i + 2]) for i in (0, 1) for order in orders]
        return c.make_tuple(b, kind, parts)

    return kind, emit


@primitive
def put(pointer: Any, indices: Any, vector: Any) -> Any:
    """The reverse of `take`."""
    assert pointer.dtype == vector.dtype, (pointer, vector)

    def emit(c: Any, b: Any, at: Any, where: Any, v: Any) -> None:
        for i in range(vector.lanes):
            b.store(b.extract_element(v, _I32(i)), b.gep(at, [b.extract_value(where, i)]))

    return types.none, emit


@primitive
def offsets(pointer: Any, count: Any, stride: Any) -> Any:
    """`count` integers from `pointer`, each times `stride`, as a tuple for `take` and `put`."""
    kind = types.UniTuple(types.int64, count.literal_value)

    def emit(c: Any, b: Any, at: Any, _: Any, step: Any) -> Any:
        values = (
            c.cast(b, b.load(b.gep(at, [_I32(i)])), pointer.dtype, types.int64) for i in range(len(kind))
        )
        return c.make_tuple(b, kind, [b.mul(value, step) for value in values])

    return kind, emit


@primitive
def splat(value: Any, dtype: Any, lanes: Any) -> Any:
    kind = Vector(dtype.dtype, lanes.literal_value)
    return kind, lambda c, b, v, *_: _as(c, b, v, value, kind)


@primitive
def iota(lanes: Any) -> Any:
    kind = Vector(types.int32, lanes.literal_value)
    return kind, lambda c, b, _: ir.Constant(c.get_value_type(kind), list(range(kind.lanes)))


@primitive
def lanes_of(vector: Any) -> Any:
    return types.int64, lambda c, b, v: ir.IntType(64)(vector.lanes)


@primitive
def lane(vector: Any, index: Any) -> Any:
    return vector.dtype, lambda c, b, v, i: b.extract_element(v, i)


@primitive
def convert(vector: Any, dtype: Any) -> Any:
    """The same values in another type. Floats go to integers by truncation, and must fit."""
    kind, old = Vector(dtype.dtype, vector.lanes), vector.dtype
    grows = kind.dtype.bitwidth > old.bitwidth
    if _is_float(vector):
        method = ("fpext" if grows else "fptrunc") if _is_float(kind) else "fptosi"
    elif _is_float(kind):
        method = "sitofp" if old.signed else "uitofp"
    else:
        method = ("sext" if old.signed else "zext") if grows else "trunc"
    return kind, lambda c, b, v, _: getattr(b, method)(v, c.get_value_type(kind))


@primitive
def view(value: Any, dtype: Any) -> Any:
    """The same bits, or the same address, as another type."""
    new = dtype.dtype
    is_vector = isinstance(value, Vector)
    kind = (
        Vector(new, value.lanes * value.dtype.bitwidth // new.bitwidth) if is_vector else types.CPointer(new)
    )
    return kind, lambda c, b, v, _: b.bitcast(v, c.get_value_type(kind))


@primitive
def select(mask: Any, yes: Any, no: Any) -> Any:
    kind = yes if isinstance(yes, Vector) else no
    return kind, lambda c, b, m, x, y: b.select(m, _as(c, b, x, yes, kind), _as(c, b, y, no, kind))


@primitive
def compress(vector: Any, mask: Any) -> Any:
    """The marked lanes first, then zeros."""

    def emit(c: Any, b: Any, v: Any, m: Any) -> Any:
        # As integers: LLVM aborts on floats where the processor lacks the instruction.
        kind = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        name = f"experimental.vector.compress.v{vector.lanes}i{vector.dtype.bitwidth}"
        return b.bitcast(llvm(b, name, kind, b.bitcast(v, kind), m, kind(None)), v.type)

    return vector, emit


def _pick(builder: Any, kind: Vector, symbol: str, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, kind, symbol, a, b), a, b)


@primitive
def minimum(vector: Any, other: Any) -> Any:
    return vector, lambda c, b, x, y: _pick(b, vector, "<", x, _as(c, b, y, other, vector))


@primitive
def maximum(vector: Any, other: Any) -> Any:
    return vector, lambda c, b, x, y: _pick(b, vector, ">", x, _as(c, b, y, other, vector))


@primitive
def multiply_add(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, fused where the processor can. Nothing else is ever fused."""
    return x, lambda c, b, *v: llvm(b, f"fmuladd.{_suffix(x)}", v[0].type, *v)


def _unary(name: str) -> Any:
    return primitive(lambda x: (x, lambda c, b, v: llvm(b, f"{name}.{_suffix(x)}", v.type, v)))


sqrt, absolute, swap_bytes = _unary("sqrt"), _unary("fabs"), _unary("bswap")


@primitive
def bits(mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""
    return types.int64, lambda c, b, m: b.zext(b.bitcast(m, ir.IntType(mask.lanes)), ir.IntType(64))


@primitive
def bits_of(mask: Any, parts: Any) -> Any:
    """`bits` for each of `parts` equal parts, of up to 16 lanes."""
    kind = Vector(types.uint16, parts.literal_value)
    narrow = ir.VectorType(ir.IntType(mask.lanes // kind.lanes), kind.lanes)
    return kind, lambda c, b, m, _: b.zext(b.bitcast(m, narrow), c.get_value_type(kind))


@primitive
def count_bits(number: Any) -> Any:
    return types.int64, lambda c, b, n: b.ctpop(n)


@primitive
def lowest_bit(number: Any) -> Any:
    return types.int64, lambda c, b, n: b.cttz(n, ir.IntType(1)(1))


def _rearranged(vector: Vector, order: list[int]) -> Any:
    return Vector(vector.dtype, len(order)), lambda c, b, v, *_: shuffle(b, v, order)


@primitive
def evens(vector: Any) -> Any:
    return _rearranged(vector, list(range(0, vector.lanes, 2)))


@primitive
def odds(vector: Any) -> Any:
    return _rearranged(vector, list(range(1, vector.lanes, 2)))


@primitive
def halves(vector: Any) -> Any:
    half = vector.lanes // 2
    kind = types.UniTuple(Vector(vector.dtype, half), 2)
    return kind, lambda c, b, v: c.make_tuple(b, kind, [shuffle(b, v, range(i, i + half)) for i in (0, half)])


@primitive
def repeat(vector: Any, times: Any) -> Any:
    """a a b b, as `numpy.repeat` does."""
    return _rearranged(vector, [i for i in range(vector.lanes) for _ in range(times.literal_value)])


@primitive
def tile(vector: Any, times: Any) -> Any:
    """a b a b, as `numpy.tile` does."""
    return _rearranged(vector, list(range(vector.lanes)) * times.literal_value)


@primitive
def tile_like(vector: Any, other: Any) -> Any:
    """`tile` to the length of `other`."""
    return _rearranged(vector, list(range(vector.lanes)) * (other.lanes // vector.lanes))


@primitive
def overlaid(vector: Any, parts: Any) -> Any:
    """The sum of `parts` equal parts, lane by lane."""
    kind = Vector(vector.dtype, vector.lanes // parts.literal_value)

    def emit(c: Any, b: Any, v: Any, _: Any) -> Any:
        while (half := v.type.count // 2) >= kind.lanes:
            v = b.fadd(shuffle(b, v, range(half)), shuffle(b, v, range(half, 2 * half)))
        return v

    return kind, emit


def _fold(combine: Callable[..., Any]) -> Any:
    """Reduce a vector by combining neighbours, then neighbouring pairs, and so on."""

    def rule(vector: Any) -> Any:
        def emit(c: Any, b: Any, v: Any) -> Any:
            for level in range(vector.lanes.bit_length() - 1):
                v = combine(b, vector, v, shuffle(b, v, (i ^ 1 << level for i in range(vector.lanes))))
            return b.extract_element(v, _I32(0))

        return vector.dtype, emit

    return primitive(rule)


total = _fold(lambda b, kind, x, y: b.fadd(x, y) if _is_float(kind) else b.add(x, y))
least = _fold(lambda b, kind, x, y: _pick(b, kind, "<", x, y))
greatest = _fold(lambda b, kind, x, y: _pick(b, kind, ">", x, y))


@primitive
def totals(vector: Any, parts: Any) -> Any:
    """`total` for each of `parts` equal parts."""
    kind = Vector(vector.dtype, parts.literal_value)

    def emit(c: Any, b: Any, v: Any, _: Any) -> Any:
        while v.type.count > kind.lanes:
            pair = (shuffle(b, v, range(i, v.type.count, 2)) for i in (0, 1))
            v = (b.fadd if _is_float(kind) else b.add)(*pair)
        return v

    return kind, emit


@primitive
def local(dtype: Any, count: Any) -> Any:
    """A pointer to `count` values on the stack, which start on a cache line."""
    kind, size = dtype.dtype, count.literal_value

    def emit(c: Any, b: Any, *_: Any) -> Any:
        room = cgutils.alloca_once(b, c.get_value_type(kind), size)
        room.align = 64
        return room

    return types.CPointer(kind), emit


@primitive
def at_address(address: Any) -> Any:
    return types.CPointer(types.uint8), lambda c, b, number: b.inttoptr(number, cgutils.voidptr_t)


def _prefetch(builder: Any, pointer: Any, offset: Any, locality: int = 2) -> None:
    place = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
    llvm(builder, "prefetch.p0", ir.VoidType(), place, _I32(0), _I32(locality), _I32(1))


@primitive
def prefetch(pointer: Any) -> Any:
    """Ask for a cache line ahead of its use. Any address will do: nothing is read."""
    return types.none, lambda c, b, at: _prefetch(b, at, _I32(0))


@primitive
def prefetch_apart(pointer: Any, count: Any, stride: Any) -> Any:
    """`prefetch` for a coming `load_apart`, of lines that will be read just once."""

    def emit(c: Any, b: Any, at: Any, _: Any, step: Any) -> None:
        for i in range(count.literal_value):
            _prefetch(b, at, b.mul(step, step.type(i)), locality=0)

    return types.none, emit


@primitive
def prefetch_span(pointer: Any, size: Any) -> Any:
    """`prefetch` for `size` bytes."""

    def emit(c: Any, b: Any, at: Any, stop: Any) -> None:
        with cgutils.for_range_slice(b, stop.type(0), stop, stop.type(64)) as (offset, _):
            _prefetch(b, at, offset)
        _prefetch(b, at, b.sub(stop, stop.type(1)))

    return types.none, emit
