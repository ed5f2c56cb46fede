"""Between arrays and vectors."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gibbous.ising.kernels.vectors.base import Build, Vector, VectorType, operation


def _pointer(context: Any, builder: Any, signature: Any, values: Any, vector: VectorType) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(vector).as_pointer())


@operation
def load(_: Any, array: Any, start: Any, count: Any) -> tuple[Any, Build]:
    """`count` elements of a C-contiguous array, from the flat index `start`."""
    vector = VectorType(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature, values, vector)
        return builder.load(pointer, typ=context.get_value_type(vector), align=1)

    return vector(array, start, count), build


def lookup_table(rows: NDArray[np.float64]) -> Callable[[Any], Vector]:
    """A kernel function that gives a row of a constant table. Numba's own constants may straddle cache lines."""
    vector, name = VectorType(types.float64, rows.shape[1]), f"table.{zlib.crc32(rows.tobytes())}"

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(vector)
        if name not in builder.module.globals:
            table = ir.Constant(ir.ArrayType(kind, len(rows)), [ir.Constant(kind, row) for row in rows.tolist()])
            cgutils.global_constant(builder.module, name, table).align = 64
        return builder.load(builder.gep(builder.module.globals[name], [ir.IntType(32)(0), values[0]]), typ=kind)

    return operation(lambda _, row: (vector(types.intp), build))


@operation
def store(_: Any, array: Any, start: Any, vector: Any) -> tuple[Any, Build]:
    """Write a vector of the array's own type into a C-contiguous array, from the flat index `start`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values, vector), align=1)
        return context.get_dummy_value()

    return types.none(array, start, VectorType(array.dtype, vector.count)), build


@operation
def gather(_: Any, array: Any, indices: Any, start: Any, count: Any) -> tuple[Any, Build]:
    """The elements of a C-contiguous array at the `count` flat `indices` from `start` on."""
    vector = VectorType(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def element(kind: Any, source: Any, index: Any) -> Any:
            one = VectorType(kind.dtype, 1)
            pointer = _pointer(context, builder, types.none(kind, types.intp), (source, index), one)
            return builder.load(pointer, typ=context.get_value_type(kind.dtype))

        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in range(vector.count):
            index = element(indices, values[1], builder.add(values[2], values[2].type(lane)))
            value = element(array, values[0], context.cast(builder, index, indices.dtype, types.intp))
            result = builder.insert_element(result, value, ir.IntType(32)(lane))
        return result

    return vector(array, indices, types.intp, count), build


@operation
def prefetch(_: Any, array: Any, index: Any) -> tuple[Any, Build]:
    """Start to bring a flat index of an array into the cache. It may lie past the end."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        arguments = [builder.bitcast(place, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)
        return context.get_dummy_value()

    return types.none(array, types.intp), build
