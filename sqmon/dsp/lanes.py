"""A vector of eight float32 lanes for kernels, so that one pass works on eight frames.

`Lanes` values take + - * / and mix with numbers. They are generic LLVM vectors: one register with
AVX2 or AVX-512, two on Arm. Sixteen lanes would push a 1024-point transform out of the L1 cache.

The functions here exist only inside kernels. Each is written as the emitter of its instructions,
so callers leave out the first parameter. Arrays are contiguous and indexed as if flat.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
TILE = 4  # samples of each lane that `gather` and `scatter` move at once

Lanes: TypeAlias = Any
Value: TypeAlias = Any
Primitive: TypeAlias = Callable[..., Any]

_FLOAT, _INT, _INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR, _INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_RUN = ir.VectorType(_FLOAT, TILE)
_FUSE = ("contract",)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@dataclass
class _Code:
    """Writes instructions at one call of a primitive."""

    context: Any
    builder: Any

    def convert(self, role: str, value: Value, kind: Any) -> Value:
        if role == "lanes" and kind != _LANES:
            return self.repeat(self.context.cast(self.builder, value, kind, types.float32))
        if role == "index":
            return self.context.cast(self.builder, value, kind, types.int64)
        if role in ("floats", "indices"):
            return self.context.make_array(kind)(self.context, self.builder, value)
        return cgutils.unpack_tuple(self.builder, value) if role == "tuple" else value

    def shuffle(self, first: Value, second: Value, picks: Sequence[int]) -> Value:
        mask = ir.Constant(ir.VectorType(_INT, len(picks)), list(picks))
        return self.builder.shuffle_vector(first, second, mask)

    def repeat(self, scalar: Value, count: int = LANES) -> Value:
        single = ir.Constant(ir.VectorType(scalar.type, 1), None)
        single = self.builder.insert_element(single, scalar, _INT(0))
        return self.shuffle(single, single, [0] * count)

    def call(self, name: str, result: Any, *values: Value) -> Value:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, values)

    def pointer(self, array: Value, index: Value, kind: Any) -> Value:
        if self.context.enable_boundscheck:
            for end in (index, self.builder.add(index, _INDEX(getattr(kind, "count", 1) - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [index]), kind.as_pointer())

    def read(self, array: Value, index: Value, kind: Any) -> Value:
        return self.builder.load(self.pointer(array, index, kind), align=4)

    def write(self, array: Value, index: Value, value: Value) -> None:
        self.builder.store(value, self.pointer(array, index, value.type), align=4)

    def choose(self, comparison: str, first: Value, second: Value) -> Value:
        test = self.builder.fcmp_ordered(comparison, first, second)
        return self.builder.select(test, first, second)

    def reduce(self, combine: Primitive, value: Lanes) -> Value:
        for distance in (4, 2, 1):
            value = combine(value, self.shuffle(value, value, [i ^ distance for i in range(LANES)]))
        return self.builder.extract_element(value, _INT(0))

    def transpose(self, rows: Sequence[Value]) -> list[Value]:
        """Transpose the 4 x 4 matrices in the low and in the high halves of four vectors."""
        interleave = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
        join = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
        pairs = [
            [self.shuffle(a, b, picks) for a, b in (rows[:2], rows[2:])] for picks in interleave
        ]
        return [self.shuffle(upper, lower, picks) for upper, lower in pairs for picks in join]

    def masked(self, array: Value, index: Value, run: Value | None = None) -> Value:
        """Write the part of a run that is inside the array, or read it with zeros for the rest."""
        build = self.builder
        places = build.add(self.repeat(index, TILE), ir.VectorType(_INDEX, TILE)([*range(TILE)]))
        inside = build.icmp_unsigned("<", places, self.repeat(array.nitems, TILE))
        where = [build.bitcast(build.gep(array.data, [index]), _RUN.as_pointer()), _INT(4), inside]
        if run is None:
            return self.call("masked.load.v4f32.p0", _RUN, *where, _RUN(None))
        return self.call("masked.store.v4f32.p0", ir.VoidType(), run, *where)

    def all_inside(self, array: Value, starts: Sequence[Value], offset: Value) -> Value:
        """Whether every lane's run is in the array, in a form that hoists out of a loop."""
        build, low, high = self.builder, starts[0], starts[0]
        for start in starts[1:]:
            low = build.select(build.icmp_signed("<", start, low), start, low)
            high = build.select(build.icmp_signed(">", start, high), start, high)
        room = build.sub(build.sub(array.nitems, _INDEX(TILE)), high)
        after_start = build.icmp_signed(">=", offset, build.neg(low))
        return build.and_(after_start, build.icmp_signed("<=", offset, room))


_ROLES: dict[str, Callable[[Any], bool]] = {
    "lanes": lambda kind: kind == _LANES or isinstance(kind, types.Float | types.Integer),
    "index": lambda kind: isinstance(kind, types.Integer),
    "floats": lambda kind: kind == types.float32[::1] or kind == types.float32[:, ::1],
    "indices": lambda kind: kind == types.int64[::1],
    "tuple": lambda kind: isinstance(kind, types.UniTuple),
}


def _primitive(result: Any, *roles: str) -> Callable[[Primitive], Primitive]:
    """Let kernels call an emitter, with arguments in the given roles."""

    def register(emit: Primitive) -> Primitive:
        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            kinds = [kind for kind in (a, b, c, d) if kind is not None]
            fits = all(_ROLES[role](kind) for role, kind in zip(roles, kinds, strict=True))
            return result if fits else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Value:
            code = _Code(context, builder)
            value = emit(code, *map(code.convert, roles, values, signature.args))
            if isinstance(value, list):
                return context.make_tuple(builder, result, value)
            return context.get_dummy_value() if value is None else value

        type_callable(emit)(lambda context: typer)
        lower_builtin(emit, *[types.Any] * len(roles))(lower)
        return emit

    return register


def _arithmetic(instruction: str, *operators: Any) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) and all(map(_ROLES["lanes"], (a, b))) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        operands = map(_Code(context, builder).convert, ["lanes"] * 2, values, signature.args)
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    for function in operators:
        type_callable(function)(lambda context: typer)
        for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
            lower_builtin(function, *kinds)(lower)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)


@_primitive(_LANES, "lanes")
def splat(code: _Code, number: Value) -> Lanes:
    """The number in every lane."""
    return number


@_primitive(_LANES, "floats", "index")
def load(code: _Code, array: Value, index: Value) -> Lanes:
    """array[index : index + LANES]"""
    return code.read(array, index, _VECTOR)


@_primitive(_LANES, "floats", "index")
def broadcast(code: _Code, array: Value, index: Value) -> Lanes:
    """array[index] in every lane, without Python's rule for negative indices."""
    return code.repeat(code.read(array, index, _FLOAT))


@_primitive(types.none, "floats", "index", "lanes")
def store(code: _Code, array: Value, index: Value, value: Lanes) -> None:
    """array[index : index + LANES] = value"""
    code.write(array, index, value)


@_primitive(_LANES, "lanes", "lanes", "lanes")
def fma(code: _Code, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a * b + c, for where it matters which product of a sum is fused."""
    return code.call("fmuladd.v8f32", _VECTOR, a, b, c)


@_primitive(_LANES, "lanes")
def absolute(code: _Code, value: Lanes) -> Lanes:
    return code.call("fabs.v8f32", _VECTOR, value)


@_primitive(_LANES, "lanes")
def sqrt(code: _Code, value: Lanes) -> Lanes:
    return code.call("sqrt.v8f32", _VECTOR, value)


@_primitive(_LANES, "lanes", "lanes")
def maximum(code: _Code, a: Lanes, b: Lanes) -> Lanes:
    return code.choose(">", a, b)


@_primitive(_LANES, "lanes", "lanes")
def minimum(code: _Code, a: Lanes, b: Lanes) -> Lanes:
    return code.choose("<", a, b)


@_primitive(_LANES, "lanes", "lanes", "lanes", "lanes")
def where_greater(code: _Code, a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return code.builder.select(code.builder.fcmp_ordered(">", a, b), then, otherwise)


@_primitive(types.int64, "lanes", "lanes")
def greater_bits(code: _Code, a: Lanes, b: Lanes) -> Value:
    """An integer whose bit i is set where a > b in lane i."""
    bits = code.builder.bitcast(code.builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
    return code.builder.zext(bits, _INDEX)


@_primitive(types.float32, "lanes", "index")
def lane(code: _Code, value: Lanes, index: Value) -> Value:
    return code.builder.extract_element(value, index)


@_primitive(types.float32, "lanes")
def total(code: _Code, value: Lanes) -> Value:
    """The sum of the lanes."""
    return code.reduce(code.builder.fadd, value)


@_primitive(types.float32, "lanes")
def largest(code: _Code, value: Lanes) -> Value:
    return code.reduce(partial(code.choose, ">"), value)


@_primitive(_LANES, "lanes")
def float_to_bits(code: _Code, value: Lanes) -> Lanes:
    """Each lane's bit pattern, read as an integer and converted to a float."""
    return code.builder.sitofp(code.builder.bitcast(value, _INTEGERS), _VECTOR)


@_primitive(_LANES, "lanes")
def bits_to_float(code: _Code, value: Lanes) -> Lanes:
    """The inverse of `float_to_bits`."""
    return code.builder.bitcast(code.builder.fptosi(value, _INTEGERS), _VECTOR)


@_primitive(_LANES, "lanes")
def floor(code: _Code, value: Lanes) -> Lanes:
    return code.call("floor.v8f32", _VECTOR, value)


@_primitive(types.UniTuple(types.int64, LANES), "indices", "index")
def take_starts(code: _Code, starts: Value, first: Value) -> list[Value]:
    """starts[first : first + LANES] as a tuple. The last start fills any spare lanes."""
    build = code.builder
    last = build.sub(starts.nitems, _INDEX(1))
    wanted = [build.add(first, _INDEX(index)) for index in range(LANES)]
    indices = [build.select(build.icmp_signed("<", i, last), i, last) for i in wanted]
    return [code.read(starts, index, _INDEX) for index in indices]


@_primitive(types.UniTuple(types.int64, LANES), "index", "index")
def spaced_starts(code: _Code, first: Value, step: Value) -> list[Value]:
    """The tuple first, first + step, ... with one start for each lane."""
    build = code.builder
    return [build.add(first, build.mul(step, _INDEX(index))) for index in range(LANES)]


@_primitive(types.UniTuple(_LANES, TILE), "floats", "tuple", "index")
def gather(code: _Code, signal: Value, starts: Sequence[Value], offset: Value) -> list[Lanes]:
    """TILE vectors: lane i of vector j is signal[starts[i] + offset + j], or 0 outside it."""
    build = code.builder
    indices = [build.add(start, offset) for start in starts]
    rows = [cgutils.alloca_once(build, _VECTOR) for _ in range(TILE)]

    def keep(runs: list[Value]) -> None:
        for row, low, high in zip(rows, runs[:TILE], runs[TILE:], strict=True):
            build.store(code.shuffle(low, high, range(LANES)), row)

    with build.if_else(code.all_inside(signal, starts, offset), likely=True) as (inside, at_edge):
        with inside:
            keep([code.read(signal, index, _RUN) for index in indices])
        with at_edge:
            keep([code.masked(signal, index) for index in indices])
    return code.transpose([build.load(row) for row in rows])


@_primitive(types.none, "floats", "tuple", "index", "tuple")
def scatter(
    code: _Code, signal: Value, starts: Sequence[Value], offset: Value, tile: Sequence[Lanes]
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
