"""Operators and other operations that work lane by lane."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from gibbous.ising.kernels.vectors.base import Build, Vector, VectorType, as_vector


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
        return build(builder, vector.dtype, *(as_vector(context, builder, *pair, vector) for pair in pairs))

    typers = {1: lambda a: typed(a), 2: lambda a, b: typed(a, b), 3: lambda a, b, c: typed(a, b, c)}
    type_callable(function)(lambda context: typers[operands])
    lower_builtin(function, VectorType, *[types.Any] * (operands - 1))(lower)
    if operands == 2:
        lower_builtin(function, types.Number, VectorType)(lower)


def by_type(dtype: Any, signed: str, unsigned: str, real: str = "") -> str:
    return real if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else unsigned


def instruction(*names: str) -> Build:
    return lambda builder, dtype, *values: getattr(builder, by_type(dtype, *names))(*values)


def _llvm_intrinsic(*names: str) -> Build:
    return lambda builder, dtype, *values: _call(builder, by_type(dtype, *names), *values)


def _less(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return getattr(builder, by_type(dtype, "icmp_signed", "icmp_unsigned", "fcmp_ordered"))("<", a, b)


def larger(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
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
        _overload(getattr(operator, _form), 2, instruction(*_names))
_overload(operator.invert, 1, instruction("not_", "not_"))
_overload(operator.lt, 2, _less, gives_mask=True)
_overload(operator.gt, 2, lambda builder, dtype, a, b: _less(builder, dtype, b, a), gives_mask=True)
_overload(operator.eq, 2, lambda builder, _, a, b: builder.icmp_unsigned("==", a, b), gives_mask=True)
_overload(abs, 1, _absolute)

minimum = _lanewise(2, lambda builder, dtype, a, b: builder.select(_less(builder, dtype, a, b), a, b))
maximum = _lanewise(2, larger)
sub_saturated = _lanewise(2, _llvm_intrinsic("ssub.sat", "usub.sat"))

high_product = _lanewise(2, _high_product)
"""The upper half of an unsigned product: a × b, with b and the result read as fractions of 1."""

exact_multiply_add = _lanewise(3, _llvm_intrinsic("", "", "fmuladd"))
"""a × b + c for a product that needs no rounding, so that it is the same whether or not the CPU fuses the two."""
