"""A vector of eight float32 lanes for kernels, so that one pass works on eight frames.

`Lanes` values take + - * / and mix with numbers. They are generic LLVM vectors: one register with
AVX2 or AVX-512, two on Arm. Sixteen lanes would push a 1024-point transform out of the L1 cache.
Reading a float64 array gives float64 lanes, for arithmetic, `total` and `store` alone.

The functions here exist only inside kernels. Each is written as the emitter of its instructions,
so callers leave out the first parameter. Arrays are contiguous and indexed as if flat.
"""

from collections.abc import Sequence
from functools import partial

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sqmon.dsp.lanes.codegen import INDEX, INTEGERS, SHORTS, SINGLE, VECTOR, Code, Value, primitive
from sqmon.dsp.lanes.codegen import LANES as LANES
from sqmon.dsp.lanes.codegen import TILE as TILE
from sqmon.dsp.lanes.codegen import Lanes as Lanes

# A short float has 16 bits: no sign, 6 of exponent and 10 of mantissa, for more range than a half.
_SHORT_RANGE = 2.0**-20, 2.0**43
_DROPPED_BITS, _LEAST_SHORT = 13, (127 - 20) << 10
_CACHE_LINE = 64  # bytes


@primitive(SINGLE, "lanes")
def splat(code: Code, number: Value) -> Lanes:
    """The number in every lane."""
    return number


@primitive(lambda lanes: lanes, "floats")
def zero_for(code: Code, array: Value) -> Lanes:
    """Zeros with the precision of the array."""
    return code.vector()(None)


@primitive(lambda lanes: lanes, "floats", "index")
def load(code: Code, array: Value, index: Value) -> Lanes:
    """array[index : index + LANES]"""
    return code.read(array, index, code.vector())


@primitive(lambda lanes: lanes, "floats", "index")
def broadcast(code: Code, array: Value, index: Value) -> Lanes:
    """array[index] in every lane, without Python's rule for negative indices."""
    return code.repeat(code.read(array, index, code.vector().element))


@primitive(lambda _: types.none, "floats", "index", "lanes")
def store(code: Code, array: Value, index: Value, value: Lanes) -> None:
    """array[index : index + LANES] = value"""
    code.write(array, index, value)


@primitive(types.none, "array", "index", "index")
def prefetch(code: Code, array: Value, start: Value, stop: Value) -> None:
    """Bring array[start:stop] toward the L2 cache. What lies outside the array does no harm.

    For memory that is cold, and will be used in an order that the processor cannot foresee.
    """
    build = code.builder
    step = build.udiv(INDEX(_CACHE_LINE), array.itemsize)
    reading, level_two, data = map(cgutils.int32_t, (0, 2, 1))
    with cgutils.for_range_slice(build, start, stop, step) as (index, _):
        place = build.bitcast(build.gep(array.data, [index]), cgutils.voidptr_t)
        code.call("prefetch.p0", ir.VoidType(), place, reading, level_two, data)


@primitive(lambda _: types.none, "shorts", "index", "lanes")
def store_short(code: Code, array: Value, index: Value, value: Lanes) -> None:
    """`store` in half the room: to 1 part in 2048, and held between 1e-6 and 8e12."""
    build, (least, most) = code.builder, map(VECTOR, _SHORT_RANGE)
    bits = build.bitcast(code.choose("<", code.choose(">", value, least), most), INTEGERS)
    bits = build.lshr(build.add(bits, INTEGERS(1 << _DROPPED_BITS - 1)), INTEGERS(_DROPPED_BITS))
    code.write(array, index, build.trunc(build.sub(bits, INTEGERS(_LEAST_SHORT)), SHORTS))


@primitive(SINGLE, "shorts", "index")
def load_short(code: Code, array: Value, index: Value) -> Lanes:
    """The inverse of `store_short`."""
    build = code.builder
    bits = build.add(build.zext(code.read(array, index, SHORTS), INTEGERS), INTEGERS(_LEAST_SHORT))
    return build.bitcast(build.shl(bits, INTEGERS(_DROPPED_BITS)), VECTOR)


@primitive(SINGLE, "lanes", "lanes", "lanes")
def fma(code: Code, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, for where it matters which product of a sum is fused."""
    return code.call("fmuladd.v8f32", VECTOR, a, b, c)


@primitive(SINGLE, "lanes")
def absolute(code: Code, value: Lanes) -> Lanes:
    return code.call("fabs.v8f32", VECTOR, value)


@primitive(SINGLE, "lanes")
def sqrt(code: Code, value: Lanes) -> Lanes:
    return code.call("sqrt.v8f32", VECTOR, value)


@primitive(SINGLE, "lanes", "lanes")
def maximum(code: Code, a: Lanes, b: Lanes) -> Lanes:
    return code.choose(">", a, b)


@primitive(SINGLE, "lanes", "lanes")
def minimum(code: Code, a: Lanes, b: Lanes) -> Lanes:
    return code.choose("<", a, b)


@primitive(SINGLE, "lanes", "lanes", "lanes", "lanes")
def where_greater(code: Code, a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), then, otherwise)


@primitive(types.int64, "lanes", "lanes")
def greater_bits(code: Code, a: Lanes, b: Lanes) -> Value:
    """An integer whose bit i is set where a > b in lane i."""
    bits = code.builder.bitcast(code.builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
    return code.builder.zext(bits, INDEX)


@primitive(types.float32, "lanes", "index")
def lane(code: Code, value: Lanes, index: Value) -> Value:
    return code.builder.extract_element(value, index)


@primitive(lambda lanes: lanes.dtype, "lanes")
def total(code: Code, value: Lanes) -> Value:
    """The sum of the lanes."""
    return code.reduce(code.builder.fadd, value)


@primitive(types.float32, "lanes")
def largest(code: Code, value: Lanes) -> Value:
    return code.reduce(partial(code.choose, ">"), value)


@primitive(SINGLE, "lanes")
def float_to_bits(code: Code, value: Lanes) -> Lanes:
    """Each lane's bit pattern, read as an integer and converted to a float."""
    return code.builder.sitofp(code.builder.bitcast(value, INTEGERS), VECTOR)


@primitive(SINGLE, "lanes")
def bits_to_float(code: Code, value: Lanes) -> Lanes:
    """The inverse of `float_to_bits`."""
    return code.builder.bitcast(code.builder.fptosi(value, INTEGERS), VECTOR)


@primitive(SINGLE, "lanes")
def floor(code: Code, value: Lanes) -> Lanes:
    return code.call("floor.v8f32", VECTOR, value)


@primitive(types.UniTuple(types.int64, LANES), "indices", "index")
def take_starts(code: Code, starts: Value, first: Value) -> list[Value]:
    """starts[first : first + LANES] as a tuple. The last start fills any spare lanes."""
    build = code.builder
    last = build.sub(starts.nitems, INDEX(1))
    wanted = [build.add(first, INDEX(index)) for index in range(LANES)]
    indices = [build.select(build.icmp_signed("<", i, last), i, last) for i in wanted]
    return [code.read(starts, index, INDEX) for index in indices]


@primitive(types.UniTuple(types.int64, LANES), "index", "index")
def spaced_starts(code: Code, first: Value, step: Value) -> list[Value]:
    """The tuple first, first + step, ... with one start for each lane."""
    build = code.builder
    return [build.add(first, build.mul(step, INDEX(index))) for index in range(LANES)]


@primitive(lambda lanes: types.UniTuple(lanes, TILE), "floats", "tuple", "index")
def gather(code: Code, signal: Value, starts: Sequence[Value], offset: Value) -> list[Lanes]:
    """TILE vectors: lane i of vector j is signal[starts[i] + offset + j], or 0 outside it."""
    build = code.builder
    indices = [build.add(start, offset) for start in starts]
    rows = [cgutils.alloca_once(build, code.vector()) for _ in range(TILE)]

    def keep(runs: list[Value]) -> None:
        for row, low, high in zip(rows, runs[:TILE], runs[TILE:], strict=True):
            build.store(code.shuffle(low, high, range(LANES)), row)

    with build.if_else(code.all_inside(signal, starts, offset), likely=True) as (inside, at_edge):
        with inside:
            keep([code.read(signal, index, code.vector(TILE)) for index in indices])
        with at_edge:
            keep([code.masked(signal, index) for index in indices])
    return code.transpose([build.load(row) for row in rows])


@primitive(types.none, "floats", "tuple", "index", "tuple")
def scatter(
    code: Code, signal: Value, starts: Sequence[Value], offset: Value, tile: Sequence[Lanes]
) -> None:
    """The inverse of `gather`. What falls outside the signal is dropped."""
    build = code.builder
    rows = code.transpose(tile)
    runs = [code.shuffle(row, row, range(half, half + TILE)) for half in (0, TILE) for row in rows]
    moves = [(build.add(start, offset), run) for start, run in zip(starts, runs, strict=True)]
    with build.if_else(code.all_inside(signal, starts, offset), likely=True) as (inside, at_edge):
        with inside:
            for index, run in moves:
                code.write(signal, index, run)
        with at_edge:
            for index, run in moves:
                code.masked(signal, index, run)
