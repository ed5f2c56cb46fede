"""Philox4x32-7 (Salmon, Moraes, Dror and Shaw, 2011), a generator with no state.

Random bits are a pure function of a key and a counter, so a chain's draws cannot depend on the thread, batch or
device that makes them. The same source serves scalars and vectors; each 32-bit word sits in a uint64.
"""

from typing import Any

import numpy as np

from gibbous.runs.kernels.jit import inlined

LOW, HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_MULTIPLY_0, _MULTIPLY_1 = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_BUMP_0, _BUMP_1 = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)


@inlined
def wide_product(word: Any, multiplier: Any) -> Any:
    """The 64-bit product of a word's lower half and a 32-bit constant. The GPU has an instruction of its own."""
    return (word & LOW) * multiplier


@inlined
def _round(x0: Any, x1: Any, x2: Any, x3: Any, key_0: Any, key_1: Any) -> tuple[Any, Any, Any, Any]:
    # The upper half of a word is never read, so it is left dirty: masking it would cost an instruction.
    product_0, product_1 = wide_product(x0, _MULTIPLY_0), wide_product(x2, _MULTIPLY_1)
    return (product_1 >> HALF) ^ (x1 ^ key_0), product_1, (product_0 >> HALF) ^ (x3 ^ key_1), product_0


@inlined
def philox(key: Any, stream: Any, place: Any, tick: Any) -> tuple[Any, Any]:
    """128 random bits, as two uint64, for the counter (stream, place, tick). Those three are of one type."""
    x0, x1, x2, x3 = stream, place, tick, tick >> HALF
    key_0, key_1 = key, key >> HALF
    for _ in range(7):
        x0, x1, x2, x3 = _round(x0, x1, x2, x3, key_0, key_1)
        key_0, key_1 = key_0 + _BUMP_0, key_1 + _BUMP_1
    return (x0 & LOW) | (x1 << HALF), (x2 & LOW) | (x3 << HALF)


@inlined
def uniform(key: Any, stream: Any, place: Any, tick: Any) -> Any:
    """One float64 in (0, 1)."""
    bits, _ = philox(key, np.uint64(stream), np.uint64(place), tick)
    return (np.float64(bits >> np.uint64(12)) + 0.5) * 2.0**-52
