"""Draws from groups of ladders. A ladder holds one state at each β, and a plain chain is a ladder of one rung."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.measure import energy, magnetization
from gibbous.ising.kernels.moves import LANES, Block, Flips
from gibbous.ising.kernels.noise import choose
from gibbous.ising.kernels.paths.interface import Path, Scratch
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.sweep import sweep
from gibbous.ising.kernels.ticks import FLIP, SWAP, tick_of
from gibbous.ising.kernels.vectors import convert, from_word, load, splat, store, view
from gibbous.runs.kernels.jit import inlined, lean_kernel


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


@inlined
def _exchange(words: Any, betas: Any, key: Any, group: int, now: int, turn: int, draw: int, block: Block) -> None:
    """Swaps between every other pair of rungs."""
    ladders, rungs, marks = words[group], len(betas), words.shape[2] - 1
    for rung in range(turn & 1, rungs - 1, 2):
        _swap(ladders, betas, block.energies[draw, group], rung, key, group, tick_of(now, rung), block.swaps[group])
    for lane in range(LANES):
        block.trips[group, lane] += np.int64(ladders[rungs - 1, marks]) >> lane & 1
    ladders[0, marks], ladders[rungs - 1, marks] = 0xFFFFFFFF, 0


@inlined
def _record(words: Any, group: int, draw: int, block: Block) -> None:
    _, rungs, sites = words.shape
    for rung in range(rungs if len(block.energies) else 0):
        magnetization(words[group, rung][:-1], block.magnetizations[draw, group, rung])
    if len(block.states):
        kept, coldest = block.states[draw, group], words[group, rungs - 1]
        for site in range(np.uint64(sites - 1)):
            kept[site] = coldest[site]


@lean_kernel
def advance(
    path: Path,
    layout: Layout,
    words: NDArray[np.uint32],
    betas: NDArray[np.float64],
    constants: NDArray[np.uint32],
    key: np.uint64,
    clock: int,
    sweeps: int,
    rounds: int,
    flips: Flips,
    chains: tuple[int, int],
    draws: tuple[int, int],
    scratch: Scratch,
    block: Block,
) -> None:
    """Take a range of the block's draws in a range of the chains; draw 0 starts at the sweep `clock`.

    `words` is (groups, rungs, sites + 1). The extra word marks the states that have been to the hottest rung since they
    were last on the coldest. Ladders of several rungs must be measured, since swaps need the energies.
    """
    bundle = max(path.chains, LANES)
    for first in range(chains[0], chains[1], bundle):
        last = min(first + bundle, chains[1]) - 1
        groups, units = range(first // LANES, last // LANES + 1), range(first // path.chains, last // path.chains + 1)
        for draw in range(draws[0], draws[1]):
            for turn in range(rounds):
                now = clock + (draw * rounds + turn) * sweeps
                for rung in range(len(betas)):
                    beta, tick = betas[rung], tick_of(now, rung)
                    for group in groups if turn == 0 else range(0):
                        _flip(flips, words[group, rung], beta, key, group, tick)
                    for unit in units if sweeps else range(0):
                        sweep(path, layout, words, rung, beta, constants[rung], (key, unit, tick), sweeps, scratch)
                    for group in groups if len(block.energies) else range(0):
                        energy(layout, words[group, rung], block.energies[draw, group, rung])
                for group in groups if len(betas) > 1 else range(0):
                    _exchange(words, betas, key, group, now, turn, draw, block)
            for group in groups:
                _record(words, group, draw, block)
