"""An explicit SIMD vector for Numba, with the usual arithmetic operators.

LLVM splits a vector over as many registers as the processor needs, so one kernel serves AVX-512,
AVX2 and the rest. A scalar operand is spread over the lanes. A comparison gives a mask, and
`vector * mask` zeroes the lanes where it is false.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ranvier.simd.compiler import intrinsic

type Vector = Any
type Lowering = tuple[Any, Callable[..., Any]]


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, order)


def spread(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


@intrinsic
def zeros(_: Any, like: Any, lanes: Any) -> Lowering:
    """Return a vector of zeros with the dtype of the array `like`."""
    vector = VectorType(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def bits(_: Any, mask: Any) -> Lowering:
    """Return a 64-lane mask as an integer, lane 0 lowest."""
    return types.uint64(mask), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def count_bits(_: Any, integer: Any) -> Lowering:
    return types.intp(integer), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def fold(_: Any, first: Any, second: Any, gap: Any) -> Lowering:
    """Add lanes that lie `gap` apart, and interleave the two vectors' sums in runs of `gap`."""
    run, count = gap.literal_value, first.lanes
    own = [lane + count if lane & run else lane for lane in range(count)]

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        near = _shuffle(builder, args[0], args[1], own)
        return builder.fadd(near, _shuffle(builder, args[0], args[1], [i ^ run for i in own]))

    return first(first, second, gap), emit


@intrinsic
def total(_: Any, vector: Any) -> Lowering:
    """Return the sum of the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        sums, gap = args[0], vector.lanes
        while gap := gap // 2:
            halves = (list(range(start, start + gap)) for start in (0, gap))
            sums = builder.fadd(*(_shuffle(builder, sums, sums, half) for half in halves))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def sqrt(_: Any, vector: Any) -> Lowering:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the larger in each lane; `right` where either is NaN."""
    raise NotImplementedError("only compiled code has vectors")


def _define(*functions: Any, build: Callable[..., Any], gives_mask: bool = False) -> None:
    """Define an operation on two vectors, or on a vector and a scalar, as inline IR."""

    def vector_among(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, VectorType)), None)

    def result(left: Any, right: Any) -> Any:
        vector = vector_among(left, right)
        return VectorType(types.boolean, vector.lanes) if vector and gives_mask else vector

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, pairs = vector_among(*signature.args), zip(args, signature.args, strict=True)
        return build(builder, *(spread(context, builder, *pair, vector) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: result)
        lower_builtin(function, VectorType, VectorType)(emit)
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, VectorType, scalar)(emit)
            lower_builtin(function, scalar, VectorType)(emit)


def _multiply(builder: Any, left: Any, right: Any) -> Any:
    if right.type.element == ir.IntType(1):
        return builder.select(right, left, ir.Constant(left.type, None))
    return builder.fmul(left, right, flags=_FUSED)


_FUSED = ["contract"]
_define(operator.add, operator.iadd, build=lambda b, x, y: b.fadd(x, y, flags=_FUSED))
_define(operator.sub, operator.isub, build=lambda b, x, y: b.fsub(x, y, flags=_FUSED))
_define(operator.mul, operator.imul, build=_multiply)
_define(operator.truediv, build=lambda b, x, y: b.fdiv(x, y))
_define(operator.gt, build=lambda b, x, y: b.fcmp_ordered(">", x, y), gives_mask=True)
_define(operator.le, build=lambda b, x, y: b.fcmp_unordered("<=", x, y), gives_mask=True)
_define(operator.ne, build=lambda b, x, y: b.fcmp_unordered("!=", x, y), gives_mask=True)
_define(maximum, build=lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
