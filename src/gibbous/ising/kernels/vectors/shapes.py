"""Operations that change the type of a vector, or work across its lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gibbous.ising.kernels.vectors.arithmetic import instruction, larger
from gibbous.ising.kernels.vectors.base import Build, Vector, VectorType, as_vector, operation, shuffle


@operation
def splat(_: Any, value: Any, count: Any) -> tuple[Any, Build]:
    """`count` copies of a scalar."""
    vector = VectorType(types.unliteral(value), count.literal_value)
    return vector(value, count), lambda context, builder, _, v: as_vector(context, builder, v[0], value, vector)


@operation
def view(_: Any, vector: Any, dtype: Any) -> tuple[Any, Build]:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, vector.count * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda context, builder, _, v: builder.bitcast(v[0], context.get_value_type(result))


@operation
def convert(_: Any, vector: Any, dtype: Any) -> tuple[Any, Build]:
    """The same values in another type; a narrower integer keeps the low bits. True becomes −1, with all bits set."""
    result = VectorType(dtype.dtype, vector.count)
    if isinstance(vector.dtype, types.Float):
        name = "fpext" if result.dtype.bitwidth > vector.dtype.bitwidth else "fptrunc"
    elif isinstance(result.dtype, types.Float):
        name = "sitofp"
    else:
        name = "trunc" if result.dtype.bitwidth < getattr(vector.dtype, "bitwidth", 1) else "sext"

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(vector, dtype), build


@operation
def join(_: Any, first: Any, second: Any) -> tuple[Any, Build]:
    """Two vectors end to end."""
    result = VectorType(first.dtype, 2 * first.count)
    return result(first, first), lambda _, builder, __, v: shuffle(builder, v[0], v[1], list(range(result.count)))


@operation
def halves(_: Any, vector: Any) -> tuple[Any, Build]:
    """The reverse."""
    count = vector.count // 2
    result = types.UniTuple(VectorType(vector.dtype, count), 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [shuffle(builder, values[0], values[0], list(range(k, k + count))) for k in (0, count)]
        return context.make_tuple(builder, result, parts)

    return result(vector), build


@operation
def pick_bytes(_: Any, table: Any, indices: Any) -> tuple[Any, Build]:
    """table[indices], for 16 bytes and 32 indices below 16."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sixteen, lanes = values
        if "+avx2" in context.codegen().magic_tuple()[2]:
            kind = ir.FunctionType(lanes.type, [lanes.type] * 2)
            pshufb = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
            return builder.call(pshufb, [shuffle(builder, sixteen, sixteen, 2 * list(range(16))), lanes])
        halves = []
        for first in (0, 16):  # LLVM knows this pattern, and uses what table look-up the CPU has.
            half = ir.Constant(sixteen.type, ir.Undefined)
            for lane in range(16):
                index = builder.extract_element(lanes, ir.IntType(32)(first + lane))
                half = builder.insert_element(half, builder.extract_element(sixteen, index), ir.IntType(32)(lane))
            halves.append(half)
        return shuffle(builder, halves[0], halves[1], list(range(32)))

    return indices(VectorType(types.uint8, 16), VectorType(types.uint8, 32)), build


@operation
def any_bit(_: Any, vector: Any) -> tuple[Any, Build]:
    """Whether any bit of an integer vector is set."""
    whole = ir.IntType(vector.count * vector.dtype.bitwidth)
    return types.boolean(vector), lambda _, b, __, v: b.icmp_unsigned("!=", b.bitcast(v[0], whole), whole(0))


@operation
def where(_: Any, mask: Any, chosen: Any, other: Any) -> tuple[Any, Build]:
    """`chosen` in the lanes where the mask is true, and `other` in the rest."""
    return chosen(mask, chosen, chosen), lambda _, builder, __, v: builder.select(*v)


@operation
def to_word(_: Any, mask: Any) -> tuple[Any, Build]:
    """32 booleans as the bits of a uint32, lane 0 lowest."""
    return types.uint32(VectorType(types.boolean, 32)), lambda _, builder, __, v: builder.bitcast(v[0], ir.IntType(32))


@operation
def from_word(_: Any, word: Any) -> tuple[Any, Build]:
    """The bits of a uint32 as 32 booleans."""
    mask = VectorType(types.boolean, 32)
    return mask(types.uint32), lambda context, builder, _, v: builder.bitcast(v[0], context.get_value_type(mask))


@operation
def lowest_bit(_: Any, word: Any) -> tuple[Any, Build]:
    """The position of the lowest set bit of a uint32 that is not 0."""
    return types.uint32(types.uint32), lambda _, builder, __, v: builder.cttz(v[0], cgutils.true_bit)


@operation
def count_bits(_: Any, word: Any) -> tuple[Any, Build]:
    """How many bits of a uint64 are set."""
    return types.int64(types.uint64), lambda _, builder, __, v: builder.ctpop(v[0])


@operation
def lane_of(_: Any, vector: Any, lane: Any) -> tuple[Any, Build]:
    """One lane of a vector."""
    return vector.dtype(vector, types.intp), lambda _, builder, __, v: builder.extract_element(*v)


def _over_lanes(combine: Build) -> Callable[[Vector], Any]:
    """A kernel function that combines the halves of a float vector until one lane is left."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, dtype = values[0], signature.return_type
        while (half := total.type.count // 2) >= 1:
            halves = (shuffle(builder, total, total, list(range(k, k + half))) for k in (0, half))
            total = combine(builder, dtype, *halves)
        return builder.extract_element(total, ir.IntType(32)(0))

    return operation(lambda _, vector: (vector.dtype(vector), build))


sum_of_lanes, largest_lane = _over_lanes(instruction("", "", "fadd")), _over_lanes(larger)
