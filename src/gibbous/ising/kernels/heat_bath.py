"""The update rule. It defines every draw; the fast kernels on each device only find its result sooner.

Something with probability p happens when uniform noise falls below p. The noise has 16 coarse bits, which nearly
always decide, and 52 fine ones that are drawn only when they matter. Both are a function of the key, the chain, a
place (such as a site) and a tick.
"""

import math
from typing import Any

import numpy as np

from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.ticks import FINE
from gibbous.runs.kernels.jit import inlined
from gibbous.runs.kernels.philox import philox, uniform

STREAMS = 4
"""Generator calls for a group. Call k serves the lanes 4k to 4k + 3 and, with its second half, those 16 further on."""


@inlined
def heat_bath(cost: Any) -> Any:
    """The probability of the one of two choices whose βE is higher by `cost`. For a spin going up, that is 2βf."""
    return 1.0 / (1.0 + math.exp(min(cost, 700.0)))


@inlined
def metropolis(cost: Any) -> Any:
    """The probability of a swap between rungs that raises βE by `cost`, which is Δβ × (hotter − colder energy)."""
    return math.exp(min(0.0, -cost))


@inlined
def coarse_noise(key: Any, group: Any, lane: Any, place: Any, tick: Any) -> Any:
    """One chain's coarse noise, from −32768 to 32767."""
    stream = np.uint64(np.int64(group) * STREAMS + (np.int64(lane) >> 2 & 3))
    first, second = philox(key, stream, np.uint64(place), tick)
    return np.int16((first if lane < 16 else second) >> np.uint64(16 * (np.int64(lane) & 3)))


@inlined
def happens(chance: Any, coarse: Any, key: Any, group: Any, lane: Any, place: Any, tick: Any) -> Any:
    """Whether something of probability `chance` happens in a chain whose coarse noise is `coarse`."""
    room = 65536.0 * chance - (np.float64(coarse) + 32768.0)
    if abs(room - 0.5) <= 0.5:
        return uniform(key, np.int64(group) * LANES + np.int64(lane), place, tick | FINE) < room
    return room > 0.0
