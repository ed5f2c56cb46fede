"""Draws from groups of ladders. A ladder holds one state at each β, and a plain chain is a ladder of one rung."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.measure import energy, magnetization
from gibbous.ising.kernels.moves import LANES, Block, Flips
from gibbous.ising.kernels.noise import choose
from gibbous.ising.kernels.screen import fill_constants
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.sweep import Scratch, sweep
from gibbous.ising.kernels.ticks import FLIP, SWAP, tick_of
from gibbous.ising.kernels.vectors import convert, from_word, load, splat, store, view
from gibbous.runs.kernels.jit import inlined, lean_kernel


@lean_kernel
def screen_constants(layout: Layout, betas: NDArray[np.float64], out: NDArray[np.uint32]) -> None:
    """Fill out[rung, kind] with the screen's constants."""
    for rung in range(len(betas)):
        for kind in range(len(layout.units)):
            fill_constants(betas[rung] * layout.units[kind], layout.errors[kind], out[rung, kind])


@inlined
def _flip(flips: Flips, words: Any, beta: float, key: Any, group: int, tick: Any) -> None:
    """Turn each connected set over, or not, by the heat-bath rule."""
    for part in range(len(flips.starts) - 1):
        members = range(np.uint64(flips.starts[part]), np.uint64(flips.starts[part + 1]))
        field_energy = splat(0.0, LANES)
        for k in members:
            field_energy = add_signed(field_energy, words[flips.sites[k]], flips.pull[k])
        turned = choose(beta * (-2.0 * field_energy), False, key, group, part, tick | FLIP)
        for k in members:
            words[flips.sites[k]] ^= turned


@inlined
def _swap(ladders: Any, betas: Any, energies: Any, rung: int, key: Any, group: int, tick: Any, swaps: Any) -> None:
    """Offer the ladders' states on `rung` to the next colder one. Their marks and energies go with them."""
    row = rung * LANES
    hot_energy, cold_energy = load(energies, row, LANES), load(energies, row + LANES, LANES)
    taken = choose((betas[rung + 1] - betas[rung]) * (hot_energy - cold_energy), True, key, group, 0, tick | SWAP)
    hotter, colder = ladders[rung], ladders[rung + 1]
    for site in range(len(hotter)):
        change = (hotter[site] ^ colder[site]) & taken
        hotter[site] ^= change
        colder[site] ^= change
    lanes = convert(from_word(taken), np.int64)
    change = (view(hot_energy, np.int64) ^ view(cold_energy, np.int64)) & lanes
    store(energies, row, view(view(hot_energy, np.int64) ^ change, np.float64))
    store(energies, row + LANES, view(view(cold_energy, np.int64) ^ change, np.float64))
    store(swaps, row, load(swaps, row, LANES) - lanes)


@lean_kernel
def advance(
    layout: Layout,
    words: NDArray[np.uint32],
    betas: NDArray[np.float64],
    constants: NDArray[np.uint32],
    key: np.uint64,
    clock: int,
    sweeps: int,
    rounds: int,
    flips: Flips,
    groups: tuple[int, int],
    draws: tuple[int, int],
    scratch: Scratch,
    block: Block,
) -> None:
    """Take a range of the block's draws in a range of the groups; draw 0 starts at the sweep `clock`.

    `words` is (groups, rungs, sites + 1). The extra word marks the states that have been to the hottest rung since they
    were last on the coldest. Ladders of several rungs must be measured, since swaps need the energies.
    """
    rungs, sites, measured = len(betas), len(layout.h), len(block.energies) > 0
    for group in range(groups[0], groups[1]):
        ladders = words[group]
        for draw in range(draws[0], draws[1]):
            for turn in range(rounds):
                now = clock + (draw * rounds + turn) * sweeps
                for rung in range(rungs):
                    state, tick = ladders[rung][:sites], tick_of(now, rung)
                    if turn == 0:
                        _flip(flips, state, betas[rung], key, group, tick)
                    sweep(layout, state, betas[rung], constants[rung], key, group, tick, sweeps, scratch)
                    if measured:
                        energy(layout, state, block.energies[draw, group, rung])
                if rungs > 1:
                    energies, swaps = block.energies[draw, group], block.swaps[group]
                    for rung in range(turn & 1, rungs - 1, 2):
                        _swap(ladders, betas, energies, rung, key, group, tick_of(now, rung), swaps)
                    for lane in range(LANES):
                        block.trips[group, lane] += np.int64(ladders[rungs - 1, sites]) >> lane & 1
                    ladders[0, sites], ladders[rungs - 1, sites] = 0xFFFFFFFF, 0
            if measured:
                for rung in range(rungs):
                    magnetization(ladders[rung][:sites], block.magnetizations[draw, group, rung])
            if len(block.states):
                kept, coldest = block.states[draw, group], ladders[rungs - 1]
                for site in range(sites):
                    kept[site] = coldest[site]
