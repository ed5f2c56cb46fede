"""exp and log1p to float64 precision as plain arithmetic, which vectorises where calls to the C library do not."""

import math

import numpy as np

from gibbous.runs.kernels.jit import inlined

_EXP = tuple(1 / math.factorial(k) for k in range(14))
_ATANH = tuple(1 / (2 * k + 1) for k in range(16))
# ln 2 in two parts, the first short enough that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number and leaves it, with the exponent's bias, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_UNDERFLOW = 700.0


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Horner's rule on the even and the odd terms apart, which halves the chain of dependent steps."""
    square, even, odd = x * x, coefficients[-2], coefficients[-1]
    for k in range(len(coefficients) - 4, -1, -2):
        even = even * square + coefficients[k]
        odd = odd * square + coefficients[k + 1]
    return even + x * odd


@inlined
def exp_minus(x: float) -> float:
    """exp(−x) for x ≥ 0, and 0 from x = 700 on."""
    shifted = _ROUNDER - x * (1 / math.log(2))
    twos = shifted - _ROUNDER
    power = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    value: float = power * _polynomial(_EXP, (-x - twos * _LN2_HIGH) - twos * _LN2_LOW)
    return value if x < _UNDERFLOW else 0.0


@inlined
def log1p(y: float) -> float:
    """log(1 + y) for 0 ≤ y ≤ 1, as 2 atanh(y / (2 + y))."""
    z = y / (2.0 + y)
    return 2.0 * z * _polynomial(_ATANH, z * z)
