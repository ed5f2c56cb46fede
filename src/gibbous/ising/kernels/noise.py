"""The rule's noise for all 32 chains of a group at once."""

from typing import Any

import numpy as np

from gibbous.ising.kernels.exponential import narrow_exp
from gibbous.ising.kernels.heat_bath import STREAMS, happens, heat_bath, metropolis
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    join,
    lane_of,
    load,
    lowest_bit,
    maximum,
    splat,
    to_word,
    view,
)
from gibbous.runs.kernels.jit import inlined
from gibbous.runs.kernels.philox import philox

_STREAM_OFFSETS = np.arange(STREAMS, dtype=np.uint64)


@inlined
def group_bits(key: Any, group: Any, place: Any, tick: Any) -> tuple[Vector, Vector]:
    """A group's 512 bits, as twice four uint64."""
    streams = load(_STREAM_OFFSETS, 0, STREAMS) + np.int64(group) * STREAMS
    return philox(key, streams, splat(np.uint64(place), STREAMS), splat(tick, STREAMS))


@inlined
def group_noise(key: Any, group: Any, place: Any, tick: Any) -> Vector:
    """The coarse noise of every lane."""
    first, second = group_bits(key, group, place, tick)
    return view(join(first, second), np.int16)


@inlined
def choose(costs: Vector, is_swap: bool, key: Any, group: int, place: int, tick: Any) -> Any:
    """A word that marks the lanes which take a move that raises βE by `costs`: by Metropolis's rule for a swap."""
    noise, odds = group_noise(key, group, place, tick), narrow_exp(costs)
    room = 65536.0 / (maximum(odds, 1.0) if is_swap else odds + 1.0) - (convert(noise, np.float32) + 32768.0)
    word, close = to_word(room > 0.5), to_word(abs(room - 0.5) < 0.6)
    while close:
        lane = lowest_bit(close)
        chance = metropolis(lane_of(costs, lane)) if is_swap else heat_bath(lane_of(costs, lane))
        bit, taken = (
            np.uint32(1 << np.int64(lane)),
            happens(chance, lane_of(noise, lane), key, group, lane, place, tick),
        )
        word, close = np.uint32(word | bit if taken else word & ~bit), np.uint32(close ^ bit)
    return word
