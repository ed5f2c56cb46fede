"""The arithmetic of a training step. Weights and moments are one array each: the spins' first, then the edges'."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.vectors import count_bits
from gibbous.runs.kernels.jit import kernel

Floats = NDArray[np.float64]
Ends = NDArray[np.int32]

_MOMENTUM, _MEMORY = 0.8, 0.99


@kernel
def count_moments(bits: NDArray[np.uint64], states: int, i: Ends, j: Ends) -> Floats:
    """⟨s⟩ and ⟨s s⟩ from a row of bits for each spin. Bits past the number of `states` are 0."""
    n, words = bits.shape
    moments = np.empty(n + len(i))
    for spin in range(n):
        ups = 0
        for word in range(words):
            ups += count_bits(bits[spin, word])
        moments[spin] = 2 * ups / states - 1
    for edge in range(len(i)):
        first, second, unlike = np.uint32(i[edge]), np.uint32(j[edge]), 0
        for word in range(words):
            unlike += count_bits(bits[first, word] ^ bits[second, word])
        moments[n + edge] = 1 - 2 * unlike / states
    return moments


@kernel
def pull_of_penalty(weights: Floats, centre: Floats, i: Ends, j: Ends) -> Floats:
    """The derivative of half the squares of the couplings, and of the fields that spins feel at the `centre`."""
    n, pull = len(centre), weights.copy()
    for edge in range(len(i)):
        pull[i[edge]] += weights[n + edge] * centre[j[edge]]
        pull[j[edge]] += weights[n + edge] * centre[i[edge]]
    for edge in range(len(i)):
        pull[n + edge] += pull[i[edge]] * centre[j[edge]] + pull[j[edge]] * centre[i[edge]]
    return pull


@kernel
def climb(slope: Floats, centre: Floats, i: Ends, j: Ends, rates: Floats, step: int, past: Any) -> Floats:
    """A move of Adam (Kingma and Ba), taken in the weights of spins less their `centre` (Montavon and Müller).

    Centring keeps a coupling from standing in for a field. `past` has a row each for the slope's mean and square.
    """
    n, moves = len(centre), slope.copy()
    for edge in range(len(i)):
        moves[n + edge] -= slope[i[edge]] * centre[j[edge]] + slope[j[edge]] * centre[i[edge]]
    unbiasing = math.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step)
    mean, square = past[0], past[1]
    for k in range(len(moves)):
        mean[k] += (1 - _MOMENTUM) * (moves[k] - mean[k])
        square[k] += (1 - _MEMORY) * (moves[k] * moves[k] - square[k])
        moves[k] = unbiasing * rates[k] * mean[k] / (math.sqrt(square[k]) + 1e-3)
    for edge in range(len(i)):
        moves[i[edge]] -= moves[n + edge] * centre[j[edge]]
        moves[j[edge]] -= moves[n + edge] * centre[i[edge]]
    return moves
