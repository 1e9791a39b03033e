"""Vectors of 16 numbers and raw pointers, as Numba types.

Numba's own loops vectorise poorly at the head widths that matter here, and cannot vectorise `exp`. These types
map onto LLVM's portable vectors, which it lowers to AVX-512, AVX2 or NEON as the machine allows.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
# With AVX2, a vector takes two of only 16 registers, and masked accesses are slow.
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class Pointer(types.Type):
    """An address of `dtype` items. It takes `pointer + offset` and `pointer[offset]`, and checks no bounds."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer({dtype})")


FLOATS, WORDS, FLAGS = Vector(types.float32), Vector(types.uint32), Vector(types.boolean)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        super().__init__(manager, pointer, manager.lookup(pointer.dtype).get_value_type().as_pointer())


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT32, LANES), list(values))


def _spread(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, _indices([0] * LANES))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    return value if given == wanted else _spread(builder, context.cast(builder, value, given, wanted.dtype))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **flags)


def _define(symbols: list[Any], on_floats: Any, on_words: Any, result: Vector | None = None) -> None:
    """A binary operator on two vectors, or on a vector and a number."""

    def typer(a: Any, b: Any) -> Any:
        vector = next((operand for operand in (a, b) if isinstance(operand, Vector)), None)
        return vector and (result or vector)

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vector = next(given for given in signature.args if isinstance(given, Vector))
        a, b = (_as_vector(context, builder, x, t, vector) for x, t in zip(operands, signature.args, strict=True))
        return (on_floats if vector == FLOATS else on_words)(builder, a, b)

    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(symbol, *operands)(lower)


def _fusable(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _compare(sign: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (lambda b, x, y: b.fcmp_ordered(sign, x, y)), (lambda b, x, y: b.icmp_unsigned(sign, x, y))


_define([operator.add, operator.iadd], _fusable("fadd"), ir.IRBuilder.add)
_define([operator.sub, operator.isub], _fusable("fsub"), ir.IRBuilder.sub)
_define([operator.mul, operator.imul], _fusable("fmul"), ir.IRBuilder.mul)
_define([operator.truediv], _fusable("fdiv"), None)
_define([operator.xor], None, ir.IRBuilder.xor)
_define([operator.and_], None, ir.IRBuilder.and_)
_define([operator.rshift], None, ir.IRBuilder.lshr)
_define([operator.lshift], None, ir.IRBuilder.shl)
_define([operator.lt], *_compare("<"), FLAGS)
_define([operator.eq], *_compare("=="), FLAGS)


def _define_on_pointers(symbol: Any, typer: Any, *more_operands: Any) -> Callable[..., Any]:
    def register(act: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            offset = context.cast(builder, operands[1], signature.args[1], types.intp)
            given = zip(operands[2:], signature.args[2:], strict=True)
            values = [context.cast(builder, value, kind, signature.args[0].dtype) for value, kind in given]
            return act(builder, builder.gep(operands[0], [offset]), *values)

        type_callable(symbol)(lambda _: typer)
        lower_builtin(symbol, Pointer, types.Integer, *more_operands)(lower)

    return register


_define_on_pointers(operator.add, lambda p, i: p if isinstance(p, Pointer) else None)(lambda _, at: at)
_define_on_pointers(operator.getitem, lambda p, i: p.dtype if isinstance(p, Pointer) else None)(ir.IRBuilder.load)
_define_on_pointers(operator.setitem, lambda p, i, x: types.none if isinstance(p, Pointer) else None, types.Number)(
    lambda builder, at, value: builder.store(value, at)
)


def _pointer_maker(dtype: Any) -> Any:
    @intrinsic
    def make(_: Any, address: Any) -> Any:
        return Pointer(dtype)(types.intp), lambda c, b, s, a: b.inttoptr(a[0], c.get_value_type(s.return_type))

    return make


floats_at, halves_at, indices_at = map(_pointer_maker, (types.float32, types.uint16, types.int64))


def _vector_maker(vector: Vector) -> Any:
    @intrinsic
    def make(_: Any, value: Any) -> Any:
        """A number in every lane, or the bits of the other kind of vector."""

        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            if isinstance(value, Vector):
                return builder.bitcast(operands[0], context.get_value_type(vector))
            return _as_vector(context, builder, operands[0], value, vector)

        return vector(value), lower

    return make


floats, words = _vector_maker(FLOATS), _vector_maker(WORDS)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return WORDS(), lambda *_: _indices(range(LANES))


@intrinsic
def word_values(_: Any, vector: Any) -> Any:
    """Words below 2³¹ as floats of the same value."""
    return FLOATS(WORDS), lambda context, builder, _, x: builder.sitofp(x[0], context.get_value_type(FLOATS))


@intrinsic
def where(_: Any, flags: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        choices = (_as_vector(context, builder, x, t, FLOATS) for x, t in zip(operands[1:], (a, b), strict=True))
        return builder.select(operands[0], *choices)

    return FLOATS(FLAGS, a, b), lower


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        single = ir.FloatType()
        return _call(builder, "llvm.vector.reduce.fadd.v16f32", single, single(-0.0), *operands, fastmath=["reassoc"])

    return types.float32(FLOATS), lower


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """Of lanes that hold no NaN."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return _call(builder, "llvm.vector.reduce.fmax.v16f32", ir.FloatType(), *operands, fastmath=["nnan"])

    return types.float32(FLOATS), lower


def _access(context: Any, builder: Any, pointer: Pointer, at: Any, count: Any) -> tuple[Any, Any, str, Any]:
    """For a masked access: the vector's type, its address, their mangled names, and the first `count` lanes."""
    vector = ir.VectorType(context.get_value_type(pointer.dtype), LANES)
    mask = builder.icmp_signed("<", _indices(range(LANES)), _spread(builder, builder.trunc(count, _INT32)))
    name = "v16f32.p0" if pointer.dtype == types.float32 else "v16i16.p0"
    return vector, builder.bitcast(at, vector.as_pointer()), name, mask


@intrinsic
def load_some(_: Any, pointer: Any, count: Any) -> Any:
    """Up to `count` items, with zeros in the other lanes. Halves come as words."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        vector, at, name, mask = _access(context, builder, pointer, *operands)
        loaded = _call(builder, f"llvm.masked.load.{name}", vector, at, _INT32(1), mask, vector(None))
        return loaded if pointer.dtype == types.float32 else builder.zext(loaded, ir.VectorType(_INT32, LANES))

    return (FLOATS if pointer.dtype == types.float32 else WORDS)(pointer, types.intp), lower


@intrinsic
def store_some(_: Any, pointer: Any, count: Any, values: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        vector, at, name, mask = _access(context, builder, pointer, *operands[:2])
        stored = operands[2] if pointer.dtype == types.float32 else builder.trunc(operands[2], vector)
        _call(builder, f"llvm.masked.store.{name}", ir.VoidType(), stored, at, _INT32(1), mask)

    return types.none(pointer, types.intp, values), lower


def _as_vector_pointer(builder: Any, at: Any) -> Any:
    return builder.bitcast(at, ir.VectorType(ir.FloatType(), LANES).as_pointer())


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    return FLOATS(pointer), lambda c, builder, s, a: builder.load(_as_vector_pointer(builder, a[0]), align=4)


@intrinsic
def store(_: Any, pointer: Any, values: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        builder.store(operands[1], _as_vector_pointer(builder, operands[0]), align=4)

    return types.none(pointer, FLOATS), lower


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        at = builder.bitcast(operands[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _INT32(0), _INT32(3), _INT32(1))

    return types.none(pointer), lower


@intrinsic
def transpose(_: Any, source: Any, stride: Any, target: Any) -> Any:
    """Write the 16×16 block at `source`, whose rows are `stride` apart, to `target` column by column."""

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        def row(start: Any, step: Any, i: int) -> Any:
            return _as_vector_pointer(builder, builder.gep(start, [builder.mul(step, step.type(i))]))

        rows = [builder.load(row(operands[0], operands[1], i), align=4) for i in range(LANES)]
        half = LANES // 2
        weaves = [_indices(start + i // 2 + i % 2 * LANES for i in range(LANES)) for start in (0, half)]
        for _ in range(4):  # four perfect shuffles exchange the row's four index bits with the column's
            rows = [builder.shuffle_vector(rows[i], rows[i + half], w) for i in range(half) for w in weaves]
        for i, values in enumerate(rows):
            builder.store(values, row(operands[2], operands[1].type(LANES), i), align=4)

    return types.none(source, types.intp, target), lower
