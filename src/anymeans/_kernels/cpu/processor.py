"""What depends on the instruction set: the register width, and integer dot products."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target

from .vectors import Vector, joined, llvm, primitive, shuffle

# Numba's target, not the host's, so that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES are obeyed.
_FEATURES = {
    name[1:] for name in cpu_target.target_context.codegen().magic_tuple()[2].split(",") if name[:1] == "+"
}

if "avx512bw" in _FEATURES:
    NAME, LANES, _PAIRS = "AVX-512", 16, "x86.avx512.pmaddw.d.512"
    _QUADS = "x86.avx512.vpdpbusd.512" if "avx512vnni" in _FEATURES else ""
elif "avx2" in _FEATURES:
    NAME, LANES, _PAIRS = "AVX2", 8, "x86.avx2.pmadd.wd"
    _QUADS = "x86.avx512.vpdpbusd.256" if "avxvnni" in _FEATURES else ""
else:
    NAME, LANES, _PAIRS = "NEON" if "neon" in _FEATURES else "128-bit vectors", 4, ""
    _QUADS = "aarch64.neon.sdot.v4i32.v16i8" if "dotprod" in _FEATURES else ""

_IS_X86 = cpu_target.target_context.codegen().magic_tuple()[0].startswith("x86")
SPINS = 8000 if _IS_X86 else 200_000  # calls of `relax` in about a tenth of a millisecond
HAS_FMA = "fma" in _FEATURES or NAME == "NEON"
HAS_INT8 = bool(_QUADS)
# Words of a row that one load spreads over the lanes. Two halve the loads, but need 16 registers for sums.
INT8_SPAN = 1 if NAME == "AVX2" else 2
# x86 multiplies unsigned bytes by signed ones, so rows are stored with this added.
ROW_BIAS = 128 if _QUADS.startswith("x86") else 0


def _by_register(step: Any) -> Any:
    """Lift `step(builder, total, rows, centers)` from one register to int32 vectors of several."""

    def rule(total: Any, rows: Any, centers: Any) -> Any:
        def emit(c: Any, b: Any, *values: Any) -> Any:
            parts = [
                step(b, *(shuffle(b, value, range(start, start + LANES)) for value in values))
                for start in range(0, total.lanes, LANES)
            ]
            return joined(b, parts)

        return total, emit

    return primitive(rule)


def _plain_dot(b: Any, total: Any, rows: Any, centers: Any, width: int) -> Any:
    count = 32 // width
    narrow, wide = (ir.VectorType(ir.IntType(size), count * LANES) for size in (width, 32))
    products = b.mul(*(b.sext(b.bitcast(value, narrow), wide) for value in (rows, centers)))
    sums = shuffle(b, products, range(0, count * LANES, count))
    for i in range(1, count):
        sums = b.add(sums, shuffle(b, products, range(i, count * LANES, count)))
    return b.add(total, sums)


def _pairs(b: Any, total: Any, rows: Any, centers: Any) -> Any:
    if not _PAIRS:
        return _plain_dot(b, total, rows, centers, 16)
    halves = ir.VectorType(ir.IntType(16), 2 * LANES)
    return b.add(total, llvm(b, _PAIRS, total.type, b.bitcast(rows, halves), b.bitcast(centers, halves)))


def _quads(b: Any, total: Any, rows: Any, centers: Any) -> Any:
    if not _QUADS:
        return _plain_dot(b, total, rows, centers, 8)
    if not ROW_BIAS:
        rows, centers = (
            b.bitcast(value, ir.VectorType(ir.IntType(8), 4 * LANES)) for value in (rows, centers)
        )
    return llvm(b, _QUADS, total.type, total, rows, centers)


# `total` plus, in each lane, the dot product of the two int16 or four int8 values packed there.
dot_int16, dot_int8 = _by_register(_pairs), _by_register(_quads)


@primitive
def two_least(first: Any, second: Any, parts: Any) -> Any:
    """In each of `parts` equal parts, the two least of `first` and `second`, where `first <= second`."""
    kind = Vector(first.dtype, parts.literal_value)

    def emit(c: Any, b: Any, low: Any, high: Any, _: Any) -> Any:
        def pick(symbol: str, x: Any, y: Any) -> Any:
            return b.select(b.icmp_signed(symbol, x, y), x, y)

        while low.type.count > kind.lanes:
            a1, b1, a2, b2 = (shuffle(b, v, range(i, v.type.count, 2)) for v in (low, high) for i in (0, 1))
            low, high = pick("<", a1, b1), pick("<", pick(">", a1, b1), pick("<", a2, b2))
        return c.make_tuple(b, types.UniTuple(kind, 2), [low, high])

    return types.UniTuple(kind, 2), emit


@primitive
def relax() -> Any:
    """Tell the processor that this loop is only waiting."""
    return types.none, lambda c, b: llvm(b, "x86.sse2.pause", ir.VoidType()) if _IS_X86 else None
