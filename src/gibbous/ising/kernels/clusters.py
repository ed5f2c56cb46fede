"""Swendsen–Wang updates: bond satisfied couplings at random, then turn each cluster over by the heat-bath rule."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.heat_bath import coarse_noise, happens, heat_bath
from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.noise import group_noise
from gibbous.ising.kernels.ticks import BOND, CLUSTER, tick_of
from gibbous.ising.kernels.vectors import lane_of, lowest_bit, to_word
from gibbous.runs.kernels.jit import inlined, kernel


@inlined
def _bonded(chance: float, key: Any, group: int, edge: int, tick: Any) -> Any:
    """A word with every bit set with the same chance."""
    noise, threshold = group_noise(key, group, edge, tick), int(min(65536.0 * chance, 65535.0)) - 32768
    word = to_word(noise < threshold)
    ties = np.uint32(~(word | to_word(noise > threshold)))
    while ties:
        lane = lowest_bit(ties)
        word = np.uint32(word | np.int64(happens(chance, lane_of(noise, lane), key, group, lane, edge, tick)) << lane)
        ties = np.uint32(ties & (ties - np.uint32(1)))
    return word


@inlined
def _root(parent: NDArray[np.uint32], site: Any) -> Any:
    while parent[site] != site:
        parent[site] = parent[parent[site]]
        site = parent[site]
    return site


@inlined
def _draw_bonds(
    layout: Layout, words: Any, beta: float, key: Any, group: int, tick: Any, ends: Any, bonds: Any
) -> None:
    """List each coupling's ends, and a word that marks the lanes in which it binds them."""
    edge, strength, chance = 0, 0.0, 0.0
    for site in range(len(layout.h)):
        for entry in range(layout.starts[site], layout.middles[site]):
            other, weight = layout.neighbour[entry], layout.weight[entry]
            if abs(weight) != strength:
                strength, chance = abs(weight), -math.expm1(beta * (-2.0 * abs(weight)))
            unlike = words[site] ^ words[other]
            bonds[edge] = (unlike if weight > 0 else ~unlike) & _bonded(chance, key, group, edge, tick | BOND)
            ends[edge, 0], ends[edge, 1] = site, other
            edge += 1


@inlined
def _find_clusters(ends: Any, bonds: Any, lane: int, active: Any, parent: Any) -> None:
    """Point each site at the highest site of its cluster, which is clamped if any of them is."""
    for site in range(len(parent)):
        parent[site] = site
    found = np.uint64(0)
    for edge in range(len(bonds)):
        active[found] = edge
        found += np.uint64(np.int64(bonds[edge]) >> lane & 1)
    for k in range(found):
        first, second = _root(parent, ends[active[k], 0]), _root(parent, ends[active[k], 1])
        parent[min(first, second)] = max(first, second)
    for site in range(len(parent) - 1, -1, -1):
        parent[site] = parent[parent[site]]


@kernel
def swendsen_wang(
    layout: Layout, ladders: NDArray[np.uint32], betas: Any, lanes: int, key: np.uint64, group: int, clock: int
) -> None:
    """Update every rung of the first `lanes` ladders of a group. A cluster with a clamped spin stays as it is."""
    sites, free, edges = len(layout.h), layout.colours[-1], len(layout.weight) // 2
    ends, bonds, active = np.empty((edges, 2), np.uint32), np.empty(edges, np.uint32), np.empty(edges + 1, np.uint32)
    root, turned, field_energy = np.empty(sites, np.uint32), np.empty(sites, np.uint32), np.empty(sites)
    for rung in range(len(betas)):
        words, beta, tick = ladders[rung], betas[rung], tick_of(clock, rung)
        _draw_bonds(layout, words, beta, key, group, tick, ends, bonds)
        for lane in range(min(lanes, LANES)):
            _find_clusters(ends, bonds, lane, active, root)
            for site in range(sites):
                field_energy[site] = 0.0
            for site in range(sites):
                if layout.h[site] != 0.0:
                    field_energy[root[site]] += layout.h[site] * (2.0 * (np.int64(words[site]) >> lane & 1) - 1.0)
            for site in range(sites - 1, -1, -1):
                if root[site] == site:
                    chance = heat_bath(beta * (-2.0 * field_energy[site])) if field_energy[site] else 0.5
                    coarse = coarse_noise(key, group, lane, site, tick | CLUSTER)
                    turn = happens(chance, coarse, key, group, lane, site, tick | CLUSTER)
                    turned[site] = np.int64(turn & (site < free)) << lane
                words[site] ^= turned[root[site]]
