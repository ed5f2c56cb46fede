"""Decide 32 heat-bath updates in 16-bit arithmetic, and know which of them are too close to call.

The field is an int16 with a known rounding error, and the probability of going against it comes from a polynomial
with a known error. A lane whose noise lies within those errors of the threshold is left to the float64 rule, so the
narrow arithmetic never changes a draw.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.vectors import (
    Vector,
    high_product,
    minimum,
    splat,
    sub_saturated,
    view,
)
from gibbous.runs.kernels.jit import inlined

# With u = (1 − z / SPAN)⁸, 1 / (1 + exp(2z)) is close to u(C1 + u(C2 − u(C3 − u C4))), in units of 2⁻¹⁶.
SPAN = 7.6
C1, C2, C3, C4 = 8301, 65535, 55959, 14886
POLYNOMIAL_ERROR = 20

# Past this many polynomial steps to a unit of field, the field is too coarse to follow the curve.
_STEEPEST = 4096.0
# The relative error at which the margin of an even chance just reaches 32767, and so covers all noise.
_WIDEST = 65511.0
_PAIRS = LANES // 2
CONSTANTS = 8
"""Room for what the screen needs for one kind of field."""


@inlined
def doubled(pair: Any) -> Vector:
    """32 copies of a 16-bit value that is stored twice in a uint32, which broadcasts straight from memory."""
    return view(splat(pair, _PAIRS), np.int16)


@inlined
def _constant(constants: NDArray[np.uint32], kind: Any, k: int) -> Vector:
    return view(doubled(constants[np.uint64(kind * CONSTANTS + k)]), np.uint16)


@inlined
def fill_constants(beta_unit: float, error: float, constants: NDArray[np.uint32]) -> None:
    """What `screen` needs for a field that counts units of size `beta_unit` / β and is off by `error` at most."""
    steepness = beta_unit * 65536.0 / SPAN
    doubt = beta_unit * error
    if steepness <= _STEEPEST and doubt < 0.02:
        # Moving z by d changes the probability by a factor of exp(2d) at most.
        slack, relative = 0.0, math.expm1(2.0 * doubt)
    else:
        # Evaluate at the weakest field that could be the true one, which bounds the probability from above.
        slack = np.ceil(error)
        relative = -math.expm1(-2.0 * beta_unit * (error + slack)) if steepness <= _STEEPEST else 1.0
        steepness = min(steepness, _STEEPEST)
    multiple = np.floor(steepness) + 1.0
    gain = min(65535.0, np.rint(65536.0 * steepness / multiple))
    values = (slack, np.floor(65535.0 / multiple), multiple, gain, min(_WIDEST, np.ceil(65536.0 * relative)))
    for k in range(len(values)):
        constants[k] = np.uint32(values[k]) * np.uint32(0x10001)


@inlined
def weakness(field: Vector, constants: NDArray[np.uint32], kind: Any) -> Vector:
    """1 − z / SPAN for each field."""
    slack, cap = _constant(constants, kind, 0), _constant(constants, kind, 1)
    multiple, gain = _constant(constants, kind, 2), _constant(constants, kind, 3)
    return ~high_product(minimum(sub_saturated(view(abs(field), np.uint16), slack), cap) * multiple, gain)


@inlined
def chance_against(u: Vector) -> Vector:
    """From a field's weakness to the probability of going against it."""
    for _ in range(3):
        u = high_product(u, u)
    return high_product(u, C1 + high_product(u, C2 - high_product(u, C3 - high_product(u, C4))))


@inlined
def screen(field: Vector, against: Vector, noise: Vector, constants: Any, kind: Any) -> tuple[Vector, Vector]:
    """The new spins (all bits set for +1), and a mask of the lanes that are sure."""
    margin = high_product(against, _constant(constants, kind, 4)) + POLYNOMIAL_ERROR
    excess = sub_saturated(noise, view(against ^ 0x8000, np.int16) ^ (field >> 15))
    return excess >> 15, view(margin, np.int16) < excess ^ (excess >> 15)
