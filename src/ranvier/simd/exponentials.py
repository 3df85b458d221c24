"""exp and log on vectors, by series that are as long as the dtype's precision needs."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ranvier.simd.compiler import intrinsic, kernel
from ranvier.simd.vectors import Lowering, Vector, maximum

_LN2 = math.log(2)
# Smaller probabilities change no sum, and their squares would be slow subnormal numbers.
_LOWEST_EXPONENT = -36.0


def _float_format(vector: Any) -> tuple[Any, int, int]:
    """Return the integer vector of the same size, the mantissa's bits and the exponent's bias."""
    info = np.finfo(vector.dtype.name)
    return ir.VectorType(ir.IntType(info.bits), vector.lanes), info.nmant, info.maxexp - 1


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Lowering:
    """Return 2 ** floor(exponent)."""
    integers, mantissa, bias = _float_format(exponent)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        biased = builder.fptosi(builder.fadd(args[0], args[0].type(float(bias))), integers)
        return builder.bitcast(builder.shl(biased, integers(mantissa)), args[0].type)

    return exponent(exponent), emit


@intrinsic
def _exponent(_: Any, positive: Any) -> Lowering:
    """Return floor(log2(positive))."""
    integers, mantissa, bias = _float_format(positive)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], integers), integers(mantissa))
        return builder.sitofp(builder.sub(biased, integers(bias)), args[0].type)

    return positive(positive), emit


@intrinsic
def _terms(_: Any, vector: Any) -> Lowering:
    count = 6 if vector.dtype == types.float32 else 13
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, count)


@kernel
def exp(x: Vector) -> Vector:
    """Return e ** x for x <= 0, or 0 where that is negligible."""
    x = maximum(x, _LOWEST_EXPONENT)
    whole = _power_of_two(x * (1 / _LN2) + 0.5)
    rest = x - _exponent(whole) * _LN2
    series = rest * (1 / _terms(x)) + 1.0
    for term in range(_terms(x) - 1, 0, -1):
        series = series * (rest * (1 / term)) + 1.0
    return series * whole * (x > _LOWEST_EXPONENT)


@kernel
def log(x: Vector) -> Vector:
    """Return the natural logarithm of a positive number that is not subnormal."""
    exponent = _exponent(x * math.sqrt(2))
    whole = _power_of_two(exponent)
    ratio = (x - whole) / (x + whole)
    series = ratio * 0.0
    for term in range(_terms(x) - 2, -1, -1):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return series * ratio + exponent * _LN2
