"""Teaches Numba the type of `lanes`, its arithmetic, and how to call its primitives."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqmon.dsp.jit import private_interface

with private_interface("numba", "llvmlite"):
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
TILE = 4  # samples of each lane that `gather` and `scatter` move at once

Lanes: TypeAlias = Any
Value: TypeAlias = Any
Primitive: TypeAlias = Callable[..., Any]

_FLOAT, _INT, INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR, INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
SHORTS = ir.VectorType(ir.IntType(16), LANES)
_FUSE = ("contract",)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes{dtype.bitwidth}")
        self.dtype = dtype


def _model(manager: Any, kind: _LanesType) -> Any:
    number = manager.lookup(kind.dtype).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(number, LANES))


register_model(_LanesType)(_model)
SINGLE = _LanesType(types.float32)


def _lanes_of(*kinds: Any) -> _LanesType:
    """The lanes that go with a call's arguments: those of its first array or vector of floats."""
    numbers = (getattr(kind, "dtype", None) for kind in kinds)
    return _LanesType(next((n for n in numbers if isinstance(n, types.Float)), types.float32))


def _alignment(kind: Any) -> int:
    return 2 if kind == SHORTS else 4


@dataclass
class Code:
    """Writes instructions at one call of a primitive."""

    context: Any
    builder: Any
    lanes: _LanesType

    def vector(self, count: int = LANES) -> Any:
        return ir.VectorType(self.context.get_value_type(self.lanes.dtype), count)

    def convert(self, role: str, value: Value, kind: Any) -> Value:
        if role == "lanes" and kind != self.lanes:
            return self.repeat(self.context.cast(self.builder, value, kind, self.lanes.dtype))
        if role == "index":
            return self.context.cast(self.builder, value, kind, types.int64)
        if role in ("array", "floats", "indices", "shorts"):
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
            for end in (index, self.builder.add(index, INDEX(getattr(kind, "count", 1) - 1))):
                cgutils.do_boundscheck(self.context, self.builder, end, array.nitems)
        return self.builder.bitcast(self.builder.gep(array.data, [index]), kind.as_pointer())

    def read(self, array: Value, index: Value, kind: Any) -> Value:
        return self.builder.load(self.pointer(array, index, kind), align=_alignment(kind))

    def write(self, array: Value, index: Value, value: Value) -> None:
        self.builder.store(
            value, self.pointer(array, index, value.type), align=_alignment(value.type)
        )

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
        places = build.add(self.repeat(index, TILE), ir.VectorType(INDEX, TILE)([*range(TILE)]))
        inside = build.icmp_unsigned("<", places, self.repeat(array.nitems, TILE))
        kind, suffix = self.vector(TILE), f"v{TILE}f{self.lanes.dtype.bitwidth}.p0"
        where = [build.bitcast(build.gep(array.data, [index]), kind.as_pointer()), _INT(4), inside]
        if run is None:
            return self.call(f"masked.load.{suffix}", kind, *where, kind(None))
        return self.call(f"masked.store.{suffix}", ir.VoidType(), run, *where)

    def all_inside(self, array: Value, starts: Sequence[Value], offset: Value) -> Value:
        """Whether every lane's run is in the array, in a form that hoists out of a loop."""
        build, low, high = self.builder, starts[0], starts[0]
        for start in starts[1:]:
            low = build.select(build.icmp_signed("<", start, low), start, low)
            high = build.select(build.icmp_signed(">", start, high), start, high)
        room = build.sub(build.sub(array.nitems, INDEX(TILE)), high)
        after_start = build.icmp_signed(">=", offset, build.neg(low))
        return build.and_(after_start, build.icmp_signed("<=", offset, room))


_ROLES: dict[str, Callable[[Any, _LanesType], bool]] = {
    "lanes": lambda kind, lanes: kind == lanes or isinstance(kind, types.Float | types.Integer),
    "index": lambda kind, _: isinstance(kind, types.Integer),
    "array": lambda kind, _: isinstance(kind, types.Array) and kind.layout == "C",
    "floats": lambda kind, lanes: kind == lanes.dtype[::1] or kind == lanes.dtype[:, ::1],
    "indices": lambda kind, _: kind == types.int64[::1],
    "shorts": lambda kind, _: kind == types.uint16[:, ::1],
    "tuple": lambda kind, _: isinstance(kind, types.UniTuple),
}


def primitive(result: Any, *roles: str) -> Callable[[Primitive], Primitive]:
    """Let kernels call an emitter, with arguments in the given roles.

    If it takes float64 as well, `result` is a function of the arguments' type of lanes.
    """
    generic = not isinstance(result, types.Type)

    def register(emit: Primitive) -> Primitive:
        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            kinds = [kind for kind in (a, b, c, d) if kind is not None]
            lanes = _lanes_of(*kinds) if generic else SINGLE
            if not all(_ROLES[role](kind, lanes) for role, kind in zip(roles, kinds, strict=True)):
                return None
            return result(lanes) if generic else result

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Value:
            code = Code(context, builder, _lanes_of(*signature.args))
            value = emit(code, *map(code.convert, roles, values, signature.args))
            if isinstance(value, list):
                return context.make_tuple(builder, signature.return_type, value)
            return context.get_dummy_value() if value is None else value

        type_callable(emit)(lambda context: typer)
        lower_builtin(emit, *[types.Any] * len(roles))(lower)
        return emit

    return register


def _arithmetic(instruction: str, *operators: Any) -> None:
    def typer(a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, _LanesType) else b
        fits = isinstance(lanes, _LanesType) and all(_ROLES["lanes"](x, lanes) for x in (a, b))
        return lanes if fits else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        code = Code(context, builder, signature.return_type)
        operands = map(code.convert, ["lanes"] * 2, values, signature.args)
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    for function in operators:
        type_callable(function)(lambda context: typer)
        for kinds in ((_LanesType,) * 2, (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(function, *kinds)(lower)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)
