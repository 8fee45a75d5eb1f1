"""Vector operations that Numba would not unroll."""

from functools import reduce
from typing import Any

from numba import types
from numba.core.cgutils import unpack_tuple

from ..cpu.vectors import Vector, llvm, primitive, shuffle


def _at(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


@primitive
def blend(pointer: Any, places_and_factors: Any, lanes: Any) -> Any:
    """The sum of the vectors at a tuple of places, each times its factor. Products may be fused."""
    kind = Vector(pointer.dtype, lanes.literal_value)

    def emit(c: Any, b: Any, base: Any, pair: Any, _: Any) -> Any:
        (places, factors), own = unpack_tuple(b, pair), c.get_value_type(kind)
        name = f"fmuladd.v{kind.lanes}f{kind.dtype.bitwidth}"
        first, *others = (
            (b.load(_at(b, base, place, own), align=1), shuffle(b, factors, [i] * kind.lanes))
            for i, place in enumerate(unpack_tuple(b, places))
        )
        return reduce(lambda total, term: llvm(b, name, own, *term, total), others, b.fmul(*first))

    return kind, emit


@primitive
def add_pairs(pointer: Any, places: Any, vectors: Any) -> Any:
    """Add lane i of two vectors to the two values at the ith place. Places may repeat."""

    def emit(c: Any, b: Any, base: Any, where: Any, both: Any) -> None:
        first, second = unpack_tuple(b, both)
        for i, place in enumerate(unpack_tuple(b, where)):
            pair = shuffle(b, first, [i, len(places) + i], second)
            at = _at(b, base, place, pair.type)
            b.store(b.fadd(b.load(at, align=1), pair), at, align=1)

    return types.none, emit


@primitive
def interleaved(four: Any) -> Any:
    """a b c d a b c d, from four vectors."""
    lanes = four.dtype.lanes

    def emit(c: Any, b: Any, vectors: Any) -> Any:
        parts = unpack_tuple(b, vectors)
        low, high = (shuffle(b, parts[i], range(2 * lanes), parts[i + 1]) for i in (0, 2))
        return shuffle(b, low, (i // 4 + i % 4 * lanes for i in range(4 * lanes)), high)

    return Vector(four.dtype.dtype, 4 * lanes), emit
