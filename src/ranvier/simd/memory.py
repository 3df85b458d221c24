"""Access to contiguous arrays, with none of the work that Python's indexing rules need.

Nothing here checks an index unless NUMBA_BOUNDSCHECK=1, which the tests set in one run.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ranvier.simd.compiler import intrinsic
from ranvier.simd.vectors import Lowering, VectorType, spread


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    """Emit the address of vector `index` in a contiguous array, whatever its shape."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        count = builder.udiv(fields.nitems, index.type(lanes))
        cgutils.do_boundscheck(context, builder, index, count)
    return builder.gep(fields.data, [builder.mul(index, index.type(lanes))])


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Lowering:
    """Read the array as a run of vectors of `lanes` lanes, and return the one at `index`."""
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = _address(context, builder, array, args[0], args[1], vector.lanes)
        pointer = builder.bitcast(start, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(array, types.intp, lanes), emit


@intrinsic
def load_some(_: Any, array: Any, first: Any, count: Any, lanes: Any) -> Lowering:
    """Return up to `count` values from `array.flat[first]` on. The other lanes are zero."""
    vector = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind, integers = context.get_value_type(vector), ir.VectorType(args[2].type, vector.lanes)
        limit = spread(context, builder, args[2], types.intp, VectorType(types.intp, vector.lanes))
        wanted = builder.icmp_signed("<", integers(list(range(vector.lanes))), limit)
        start = _address(context, builder, array, args[0], args[1], 1)
        operands = [start, cgutils.int32_t(1), wanted, kind(None)]
        name = f"llvm.masked.load.v{vector.lanes}f{array.dtype.bitwidth}.p0"
        signature = ir.FunctionType(kind, [operand.type for operand in operands])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, name), operands
        )

    return vector(array, types.intp, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Lowering:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = _address(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], builder.bitcast(start, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def item(_: Any, array: Any, index: Any) -> Lowering:
    """Return `array.flat[index]`, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], 1))

    return array.dtype(array, types.intp), emit


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Lowering:
    """Set `array.flat[index]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], 1))

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def part(_: Any, array: Any, first: Any, count: Any) -> Lowering:
    """Return `array[first : first + count]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view, (start, length) = context.make_array(array)(context, builder, args[0]), args[1:]
        shape = cgutils.unpack_tuple(builder, view.shape)
        if context.enable_boundscheck:
            for edge in (start, builder.add(start, length)):
                cgutils.do_boundscheck(context, builder, edge, builder.add(shape[0], edge.type(1)))
        row_size = functools.reduce(builder.mul, shape[1:], start.type(1))
        view.data = builder.gep(view.data, [builder.mul(start, row_size)])
        view.shape = builder.insert_value(view.shape, length, 0)
        view.nitems = builder.mul(length, row_size)
        return view._getvalue()

    return array(array, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Lowering:
    """Ask for `array.flat[index]` to be brought into the cache."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = _address(context, builder, array, args[0], args[1], 1)
        read_data_soon = [cgutils.int32_t(flag) for flag in (0, 2, 1)]
        operands = [builder.bitcast(pointer, cgutils.voidptr_t), *read_data_soon]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, operands)

    return types.void(array, types.intp), emit
