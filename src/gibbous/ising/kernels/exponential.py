"""exp on vectors, from arithmetic alone, so that it is the same on every CPU."""

import math

import numpy as np

from gibbous.ising.kernels.vectors import Vector, convert, maximum, minimum, view
from gibbous.runs.kernels.jit import inlined

_ROUNDER = np.float32(1.5 * 2**23)  # Adding it rounds a float32 to a whole number, which lands in the low bits.
WIDE_ROUNDER = 1.5 * 2**52  # The same for a float64.
_LN2 = math.log(2)


@inlined
def narrow_exp(x: Vector) -> Vector:
    """exp of float64 lanes, in float32: right to (2 + |x|) × 10⁻⁷ of its value, and cut off at 2⁻⁶⁰ and 2⁶⁰."""
    power = maximum(minimum(convert(x, np.float32) * (1 / _LN2), 60.0), -60.0)
    rounded = power + _ROUNDER
    r = (power - (rounded - _ROUNDER)) * _LN2
    square = r * r  # In pairs, the terms need not wait for each other.
    series = 1.0 + (r + square * ((1 / 2 + r * (1 / 6)) + square * (1 / 24 + r * (1 / 120) + square * (1 / 720))))
    return view(view(series, np.int32) + (view(rounded, np.int32) << 23), np.float32)


@inlined
def wide_exp(x: Vector) -> Vector:
    """exp of float64 lanes, right to (4 + |x|) × 2 × 10⁻¹⁶ of its value, and cut off likewise."""
    power = maximum(minimum(x * (1 / _LN2), 60.0), -60.0)
    rounded = power + WIDE_ROUNDER
    r = (power - (rounded - WIDE_ROUNDER)) * _LN2
    s = r * r
    even = 1.0 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600))))))
    series = even + r * (1.0 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880 + s * (1 / 39916800))))))
    return view(view(series, np.int64) + (view(rounded, np.int64) << 52), np.float64)
