"""The vector type, and what its operations are built with."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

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


def operation(typer: Callable[..., tuple[Any, Build]]) -> Callable[..., Any]:
    """Make a kernel function of `typer`, which maps argument types to (result type, code builder)."""
    function: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return function


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def as_vector(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return shuffle(builder, first, blank, [0] * vector.count)


@operation
def keep_loops_rolled(_: Any) -> tuple[Any, Build]:
    """Stop LLVM from unrolling this kernel's loops, which slows those that run only a few times."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), build
