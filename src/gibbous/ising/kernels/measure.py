"""Energies and magnetisations of states that are stored as words."""

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.vectors import convert, from_word, keep_loops_rolled, splat, store
from gibbous.runs.kernels.jit import lean_kernel


@lean_kernel
def energy(layout: Layout, words: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    """Each lane's energy, counted from the layout's origin."""
    keep_loops_rolled()
    total = splat(0.0, LANES)
    for part in range(len(layout.energy_origin)):
        h, weight, terms = layout.energy_h[part], layout.energy_weight[part], splat(layout.energy_origin[part], LANES)
        for site in range(np.uint64(len(h))):
            if h[site] != 0.0:
                terms = add_signed(terms, words[site], h[site])
            for entry in range(np.uint64(layout.starts[site]), np.uint64(layout.middles[site])):
                terms = add_signed(terms, words[site] ^ words[layout.neighbour[entry]], -weight[entry])
        total += terms
    store(out, 0, total)


@lean_kernel
def magnetization(words: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    """Each lane's mean spin."""
    ups = splat(0.0, LANES)
    for first in range(0, len(words), 32767):
        count = splat(np.int16(0), LANES)
        for site in range(np.uint64(first), np.uint64(min(first + 32767, len(words)))):
            count -= convert(from_word(words[site]), np.int16)
        ups += convert(count, np.float64)
    store(out, 0, (2.0 * ups - len(words)) / len(words))


@lean_kernel
def measure(layout: Layout, states: NDArray[np.uint32], energies: NDArray[np.float64]) -> None:
    """The energies (rows, lanes) of states (rows, sites)."""
    for row in range(len(states)):
        energy(layout, states[row], energies[row])
