"""Sums of ±weight over the 32 chains of a word, in float64."""

from typing import Any

import numpy as np

from gibbous.ising.kernels.vectors import Vector, exact_multiply_add, join, lookup_table
from gibbous.runs.kernels.jit import inlined

# Row b holds the eight spins of the byte b. Loading a row is cheaper than spreading bits over wide lanes.
_signs_of = lookup_table(2.0 * (np.arange(256)[:, None] >> np.arange(8) & 1) - 1.0)


@inlined
def _byte(word: Any, first_bit: int) -> Vector:
    return _signs_of(np.int64(word) >> first_bit & 255)


@inlined
def add_signed(total: Vector, word: Any, weight: float) -> Vector:
    """total + weight in the lanes whose bit is set, and total − weight in the others."""
    signs = join(join(_byte(word, 0), _byte(word, 8)), join(_byte(word, 16), _byte(word, 24)))
    return exact_multiply_add(signs, weight, total)
