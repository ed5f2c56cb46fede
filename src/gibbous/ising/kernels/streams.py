"""The noise of a sweep: eight SFC64 generators side by side, which Philox seeds afresh for every few sites.

SFC64 (Doty-Humphrey; also in NumPy) costs a third of what Philox does. Its whole state comes from the key, the
chains, the place and the tick, so the draws still cannot depend on the thread or batch that makes them. Each of its
steps waits for the last, so with fewer generators the CPU would stand idle.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.ticks import STREAM
from gibbous.ising.kernels.vectors import Vector, join, load, splat, store
from gibbous.runs.kernels.jit import inlined
from gibbous.runs.kernels.philox import philox

Stream = tuple[Vector, Vector, Vector, Vector]

GENERATORS = 8
_OFFSETS = np.arange(GENERATORS, dtype=np.uint64)


@inlined
def open_stream(key: Any, unit: Any, place: Any, tick: Any) -> Stream:
    numbers, places = load(_OFFSETS, 0, GENERATORS) + np.int64(unit) * GENERATORS, splat(np.uint64(place), GENERATORS)
    a, b = philox(key, numbers, places, splat(tick, GENERATORS))
    c, counter = philox(key, numbers, places, splat(tick | STREAM, GENERATORS))
    return a, b, c, counter


@inlined
def next_row(stream: Stream) -> tuple[Vector, Stream]:
    """512 random bits as eight uint64, and the stream after them."""
    a, b, c, counter = stream
    bits = a + counter + b
    return bits, (b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits, counter + 1)


@inlined
def park(room: NDArray[np.uint64], stream: Stream) -> None:
    """Put a stream away, which frees its registers for loops that do not need it."""
    store(room, 0, join(join(stream[0], stream[1]), join(stream[2], stream[3])))


@inlined
def resume(room: NDArray[np.uint64]) -> Stream:
    return load(room, 0, 8), load(room, 8, 8), load(room, 16, 8), load(room, 24, 8)
