"""The noise of a sweep: four SFC64 generators side by side, which Philox seeds afresh for every few sites.

SFC64 (Doty-Humphrey; also in NumPy) costs a third of what Philox does. Its whole state comes from the key, the
chains, the place and the tick, so the draws still cannot depend on the thread or batch that makes them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.noise import group_bits
from gibbous.ising.kernels.ticks import STREAM
from gibbous.ising.kernels.vectors import Vector, join, load, store
from gibbous.runs.kernels.jit import inlined

Stream = tuple[Vector, Vector, Vector, Vector]


@inlined
def open_stream(key: Any, unit: Any, place: Any, tick: Any) -> Stream:
    a, b = group_bits(key, unit, place, tick)
    c, counter = group_bits(key, unit, place, tick | STREAM)
    return a, b, c, counter


@inlined
def next_bits(stream: Stream) -> tuple[Vector, Stream]:
    """256 random bits, and the stream after them."""
    a, b, c, counter = stream
    bits = a + counter + b
    return bits, (b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits, counter + 1)


@inlined
def next_row(stream: Stream) -> tuple[Vector, Stream]:
    """The same for 512 bits, as eight uint64."""
    first, stream = next_bits(stream)
    second, stream = next_bits(stream)
    return join(first, second), stream


@inlined
def park(room: NDArray[np.uint64], stream: Stream) -> None:
    """Put a stream away, which frees its registers for loops that do not need it."""
    store(room, 0, join(join(stream[0], stream[1]), join(stream[2], stream[3])))


@inlined
def resume(room: NDArray[np.uint64]) -> Stream:
    return load(room, 0, 4), load(room, 4, 4), load(room, 8, 4), load(room, 12, 4)
