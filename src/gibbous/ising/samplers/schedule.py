"""The range of β over which a model is annealed. It comes from the weights and from low states, never from the user."""

import math

import numpy as np

from gibbous.ising.samples.rows import Spins
from gibbous.ising.target import Floats, Target

_FIRST_TURNING, _LAST_TURNING = 0.05, 2.5e-4  # the share of a low state's spins that would turn, weighted by cost
_STEPS_IN_AN_OCTAVE = 4


def blind_range(target: Target) -> tuple[float, float]:
    """From where spins begin to order, by the typical local field of a random state, to ten times colder."""
    unit = max(np.abs(target.pull).max(initial=0.0), np.abs(target.J).max(initial=0.0)) or 1.0
    squares = np.square(target.pull / unit).sum() + 2 * np.square(target.J / unit).sum()
    hot = 1 / (unit * math.sqrt(squares / len(target.free))) if squares else 1.0
    return hot, 10 * hot


def range_around(target: Target, state: Spins) -> tuple[float, float] | None:
    """From where a low state begins to melt to where it is all but frozen. Spins that turn for free do not count."""
    spins, count = state[target.free], len(target.free)
    fields = np.bincount(target.i, target.J * spins[target.j], count) + target.pull
    costs = 2 * np.abs(fields + np.bincount(target.j, target.J * spins[target.i], count))
    costs = costs[costs > target.energy_rounding]
    if not len(costs):
        return None
    steps = np.rint(_STEPS_IN_AN_OCTAVE * np.log2(costs / costs.min())).astype(np.int64)
    shares = np.bincount(steps, costs) / costs.sum()
    sizes = 2.0 ** (np.arange(-16, len(shares) + 16) / _STEPS_IN_AN_OCTAVE)  # temperatures, and costs among them
    turning = (np.exp(-sizes[16:-16] / sizes[:, None]) * shares).sum(axis=1)
    hot, cold = 1 / (costs.min() * np.interp([_FIRST_TURNING, _LAST_TURNING], turning, sizes))
    return float(hot), float(cold)


def ramp(hot: float, cold: float, sweeps: int) -> Floats:
    """A β for each sweep, rising by equal factors, and faster over the last sixteenth."""
    place = np.arange(sweeps) / (sweeps - 1 - sweeps // 16)
    return np.asarray(hot * (cold / hot) ** np.minimum(place, 1) * 3 ** (16 * np.maximum(place - 1, 0)))
