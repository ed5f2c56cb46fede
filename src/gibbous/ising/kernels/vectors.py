"""A Numba type over LLVM's portable vectors, so that a kernel for 32 chains reads like the formula for one.

Operators work lane by lane, and a scalar operand is cast to the vector's own type. Integers wrap round. Comparisons
give a vector of booleans. LLVM splits a vector into whatever registers the CPU has, with the same result on each.
"""

import operator
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Vector = Any
"""How kernels annotate a vector: its element type and length exist only inside Numba."""

Build = Callable[..., Any]


class VectorType(types.Type):  # type: ignore[misc]
    """`count` lanes of one scalar type."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _operation(typer: Callable[..., tuple[Any, Build]]) -> Callable[..., Any]:
    """Make a kernel function of `typer`, which maps argument types to (result type, code builder)."""
    function: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return function


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return _shuffle(builder, first, blank, [0] * vector.count)


def _call(builder: Any, name: str, *values: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its first argument."""
    kind = values[0].type
    signature = ir.FunctionType(kind, [value.type for value in values])
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


def _overload(function: Any, operands: int, build: Build, gives_mask: bool = False) -> None:
    """Define `function` on vectors. `build` gets the builder, the element type and the operands, all as vectors."""

    def typed(*given: Any) -> Any:
        vectors = {kind for kind in given if isinstance(kind, VectorType)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()
        return VectorType(types.boolean, vector.count) if gives_mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, VectorType))
        pairs = zip(values, signature.args, strict=True)
        return build(builder, vector.dtype, *(_as_vector(context, builder, *pair, vector) for pair in pairs))

    typers = {1: lambda a: typed(a), 2: lambda a, b: typed(a, b), 3: lambda a, b, c: typed(a, b, c)}
    type_callable(function)(lambda context: typers[operands])
    lower_builtin(function, VectorType, *[types.Any] * (operands - 1))(lower)
    if operands == 2:
        lower_builtin(function, types.Number, VectorType)(lower)


def _by_type(dtype: Any, signed: str, unsigned: str, real: str = "") -> str:
    return real if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else unsigned


def _instruction(*names: str) -> Build:
    return lambda builder, dtype, *values: getattr(builder, _by_type(dtype, *names))(*values)


def _llvm_intrinsic(*names: str) -> Build:
    return lambda builder, dtype, *values: _call(builder, _by_type(dtype, *names), *values)


def _less(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return getattr(builder, _by_type(dtype, "icmp_signed", "icmp_unsigned", "fcmp_ordered"))("<", a, b)


def _larger(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.select(_less(builder, dtype, b, a), a, b)


def _absolute(builder: Any, dtype: Any, a: Any) -> Any:
    return _call(builder, "fabs", a) if isinstance(dtype, types.Float) else _call(builder, "abs", a, cgutils.false_bit)


def _high_product(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    wide = ir.VectorType(ir.IntType(2 * dtype.bitwidth), a.type.count)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    high = builder.trunc(builder.lshr(product, ir.Constant(wide, [dtype.bitwidth] * wide.count)), a.type)
    # Left alone, LLVM keeps a chain of these in the wide type, at a third of the speed. The fence costs nothing.
    floats = ir.VectorType(ir.FloatType(), a.type.count * dtype.bitwidth // 32)
    return builder.bitcast(_call(builder, "arithmetic.fence", builder.bitcast(high, floats)), a.type)


def _lanewise(operands: int, build: Build) -> Callable[..., Vector]:
    def in_kernels_only(*operands: Vector) -> Vector:
        raise TypeError("vector operations exist only inside compiled kernels")

    _overload(in_kernels_only, operands, build)
    return in_kernels_only


for _operator, _names in {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("", "", "fdiv"),
    "and": ("and_", "and_"),
    "or": ("or_", "or_"),
    "xor": ("xor", "xor"),
    "lshift": ("shl", "shl"),
    "rshift": ("ashr", "lshr"),
}.items():
    for _form in (f"__{_operator}__", f"__i{_operator}__"):
        _overload(getattr(operator, _form), 2, _instruction(*_names))
_overload(operator.invert, 1, _instruction("not_", "not_"))
_overload(operator.lt, 2, _less, gives_mask=True)
_overload(operator.gt, 2, lambda builder, dtype, a, b: _less(builder, dtype, b, a), gives_mask=True)
_overload(abs, 1, _absolute)

minimum = _lanewise(2, lambda builder, dtype, a, b: builder.select(_less(builder, dtype, a, b), a, b))
maximum = _lanewise(2, _larger)
sub_saturated = _lanewise(2, _llvm_intrinsic("ssub.sat", "usub.sat"))

high_product = _lanewise(2, _high_product)
"""The upper half of an unsigned product: a × b, with b and the result read as fractions of 1."""

exact_multiply_add = _lanewise(3, _llvm_intrinsic("", "", "fmuladd"))
"""a × b + c for a product that needs no rounding, so that it is the same whether or not the CPU fuses the two."""


def _pointer(context: Any, builder: Any, signature: Any, values: Any, vector: VectorType) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    start = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(vector).as_pointer())


@_operation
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

    return _operation(lambda _, row: (vector(types.intp), build))


@_operation
def store(_: Any, array: Any, start: Any, vector: Any) -> tuple[Any, Build]:
    """Write a vector of the array's own type into a C-contiguous array, from the flat index `start`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values, vector), align=1)
        return context.get_dummy_value()

    return types.none(array, start, VectorType(array.dtype, vector.count)), build


@_operation
def splat(_: Any, value: Any, count: Any) -> tuple[Any, Build]:
    """`count` copies of a scalar."""
    vector = VectorType(types.unliteral(value), count.literal_value)
    return vector(value, count), lambda context, builder, _, v: _as_vector(context, builder, v[0], value, vector)


@_operation
def view(_: Any, vector: Any, dtype: Any) -> tuple[Any, Build]:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, vector.count * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda context, builder, _, v: builder.bitcast(v[0], context.get_value_type(result))


@_operation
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


@_operation
def join(_: Any, first: Any, second: Any) -> tuple[Any, Build]:
    """Two vectors end to end."""
    result = VectorType(first.dtype, 2 * first.count)
    return result(first, first), lambda _, builder, __, v: _shuffle(builder, *v, list(range(result.count)))  # type: ignore[call-arg]


@_operation
def halves(_: Any, vector: Any) -> tuple[Any, Build]:
    """The reverse."""
    count = vector.count // 2
    result = types.UniTuple(VectorType(vector.dtype, count), 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffle(builder, values[0], values[0], list(range(k, k + count))) for k in (0, count)]
        return context.make_tuple(builder, result, parts)

    return result(vector), build


@_operation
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


@_operation
def pick_bytes(_: Any, table: Any, indices: Any) -> tuple[Any, Build]:
    """table[indices], for 16 bytes and 32 indices below 16."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sixteen, lanes = values
        if "+avx2" in context.codegen().magic_tuple()[2]:
            kind = ir.FunctionType(lanes.type, [lanes.type] * 2)
            shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
            return builder.call(shuffle, [_shuffle(builder, sixteen, sixteen, 2 * list(range(16))), lanes])
        halves = []
        for first in (0, 16):  # LLVM knows this pattern, and uses what table look-up the CPU has.
            half = ir.Constant(sixteen.type, ir.Undefined)
            for lane in range(16):
                index = builder.extract_element(lanes, ir.IntType(32)(first + lane))
                half = builder.insert_element(half, builder.extract_element(sixteen, index), ir.IntType(32)(lane))
            halves.append(half)
        return _shuffle(builder, *halves, list(range(32)))

    return indices(VectorType(types.uint8, 16), VectorType(types.uint8, 32)), build


@_operation
def keep_loops_rolled(_: Any) -> tuple[Any, Build]:
    """Stop LLVM from unrolling this kernel's loops, which slows those that run only a few times."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), build


@_operation
def prefetch(_: Any, array: Any, index: Any) -> tuple[Any, Build]:
    """Start to bring a flat index of an array into the cache. It may lie past the end."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        arguments = [builder.bitcast(place, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@_operation
def any_bit(_: Any, vector: Any) -> tuple[Any, Build]:
    """Whether any bit of an integer vector is set."""
    whole = ir.IntType(vector.count * vector.dtype.bitwidth)
    return types.boolean(vector), lambda _, b, __, v: b.icmp_unsigned("!=", b.bitcast(v[0], whole), whole(0))


@_operation
def to_word(_: Any, mask: Any) -> tuple[Any, Build]:
    """32 booleans as the bits of a uint32, lane 0 lowest."""
    return types.uint32(VectorType(types.boolean, 32)), lambda _, builder, __, v: builder.bitcast(v[0], ir.IntType(32))


@_operation
def from_word(_: Any, word: Any) -> tuple[Any, Build]:
    """The bits of a uint32 as 32 booleans."""
    mask = VectorType(types.boolean, 32)
    return mask(types.uint32), lambda context, builder, _, v: builder.bitcast(v[0], context.get_value_type(mask))


@_operation
def lowest_bit(_: Any, word: Any) -> tuple[Any, Build]:
    """The position of the lowest set bit of a uint32 that is not 0."""
    return types.uint32(types.uint32), lambda _, builder, __, v: builder.cttz(v[0], cgutils.true_bit)


@_operation
def lane_of(_: Any, vector: Any, lane: Any) -> tuple[Any, Build]:
    """One lane of a vector."""
    return vector.dtype(vector, types.intp), lambda _, builder, __, v: builder.extract_element(*v)


def _over_lanes(combine: Build) -> Callable[[Vector], Any]:
    """A kernel function that combines the halves of a float vector until one lane is left."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, dtype = values[0], signature.return_type
        while (half := total.type.count // 2) >= 1:
            halves = (_shuffle(builder, total, total, list(range(k, k + half))) for k in (0, half))
            total = combine(builder, dtype, *halves)
        return builder.extract_element(total, ir.IntType(32)(0))

    return _operation(lambda _, vector: (vector.dtype(vector), build))


sum_of_lanes, largest_lane = _over_lanes(_instruction("", "", "fadd")), _over_lanes(_larger)
