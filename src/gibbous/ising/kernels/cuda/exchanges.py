"""Moving whole states on a GPU: flips, swaps between rungs, and copies of the draws that are kept."""

from typing import Any

from numba import cuda
from numpy import uint32

from gibbous.ising.kernels.cuda.runtime import gpu_kernel, on_gpu
from gibbous.ising.kernels.heat_bath import coarse_noise, happens, heat_bath, metropolis
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.ticks import FLIP, SWAP, tick_of


@on_gpu
def _bit_if(chance: Any, key: Any, group: int, lane: int, place: int, tick: Any) -> Any:
    happened = happens(chance, coarse_noise(key, group, lane, place, tick), key, group, lane, place, tick)
    return uint32(1 << lane) if happened else uint32(0)


@gpu_kernel
def choose_flips(field_energies: Any, betas: Any, key: Any, clock: int, part: int, chosen: Any) -> None:
    """Mark, in a word for each slot, the lanes that turn a connected part over."""
    groups = field_energies.shape[1]
    for slot in range(cuda.grid(1), len(chosen), cuda.gridsize(1)):
        rung, group, word = slot // groups, slot % groups, uint32(0)
        for lane in range(LANES):
            chance = heat_bath(betas[rung] * (-2.0 * field_energies[0, group, rung, lane]))
            word = uint32(word | _bit_if(chance, key, group, lane, part, tick_of(clock, rung) | FLIP))
        chosen[slot] = word


@gpu_kernel
def flip(words: Any, ends: Any, chosen: Any) -> None:
    """Turn over the first ends of some terms."""
    for item in range(cuda.grid(1), len(ends) * len(chosen), cuda.gridsize(1)):
        words[ends[item // len(chosen), 0], item % len(chosen)] ^= chosen[item % len(chosen)]


@gpu_kernel
def choose_swaps(
    energies: Any, draw: int, betas: Any, key: Any, clock: int, parity: int, chosen: Any, swaps: Any
) -> None:
    """Mark the lanes in which each even or odd rung swaps with the next, count them, and swap their energies."""
    groups = energies.shape[1]
    for slot in range(cuda.grid(1), len(chosen), cuda.gridsize(1)):
        rung, group, word = slot // groups, slot % groups, uint32(0)
        if rung % 2 == parity and rung + 1 < len(betas):
            for lane in range(LANES):
                hotter, colder = energies[draw, group, rung, lane], energies[draw, group, rung + 1, lane]
                chance = metropolis((betas[rung + 1] - betas[rung]) * (hotter - colder))
                bit = _bit_if(chance, key, group, lane, 0, tick_of(clock, rung) | SWAP)
                word = uint32(word | bit)
                if bit:
                    energies[draw, group, rung, lane], energies[draw, group, rung + 1, lane] = colder, hotter
                    swaps[group, rung, lane] += 1
        chosen[slot] = word


@gpu_kernel
def swap(words: Any, groups: int, chosen: Any) -> None:
    """Exchange the chosen lanes with the next rung, marks included."""
    slots = len(chosen)
    for item in range(cuda.grid(1), words.size, cuda.gridsize(1)):
        site, slot = item // slots, item % slots
        if chosen[slot]:
            change = uint32((words[site, slot] ^ words[site, slot + groups]) & chosen[slot])
            words[site, slot] ^= change
            words[site, slot + groups] ^= change


@gpu_kernel
def count_trips(words: Any, marks: int, trips: Any) -> None:
    """Count the states on the coldest rung that the row `marks` shows to have been on the hottest."""
    for group in range(cuda.grid(1), len(trips), cuda.gridsize(1)):
        coldest = words.shape[1] - len(trips) + group
        for lane in range(LANES):
            trips[group, lane] += words[marks, coldest] >> uint32(lane) & uint32(1)
        words[marks, group], words[marks, coldest] = 0xFFFFFFFF, 0


@gpu_kernel
def keep(words: Any, states: Any, draw: int) -> None:
    """Copy the coldest rung into states (draws, sites, groups)."""
    _, sites, groups = states.shape
    for item in range(cuda.grid(1), sites * groups, cuda.gridsize(1)):
        site, group = item // groups, item % groups
        states[draw, site, group] = words[site, words.shape[1] - groups + group]


@gpu_kernel
def to_rows(states: Any, first: int, step: int, site_of: Any, rows: Any) -> None:
    """Pack every `step`-th draw from `first` on into rows (chains, draws, pieces)."""
    chains, _, pieces = rows.shape
    for item in range(cuda.grid(1), rows.size, cuda.gridsize(1)):
        chain, piece, draw, word = item % chains, item // chains % pieces, item // (chains * pieces), uint32(0)
        for bit in range(min(LANES, len(site_of) - piece * LANES)):
            spins = states[first + draw * step, site_of[piece * LANES + bit], chain // LANES]
            word = uint32(word | (spins >> uint32(chain % LANES) & uint32(1)) << uint32(bit))
        rows[chain, draw, piece] = word


@gpu_kernel
def transpose(ladders: Any, words: Any, inwards: bool) -> None:
    """Copy ladders (groups, rungs, sites) into words, clearing the marks and setting the row that is up, or back."""
    groups, _, sites = ladders.shape
    for item in range(cuda.grid(1), words.size, cuda.gridsize(1)):
        site, slot = item // words.shape[1], item % words.shape[1]
        if inwards:
            words[site, slot] = (
                ladders[slot % groups, slot // groups, site] if site < sites else (site - sites) * 0xFFFFFFFF
            )
        elif site < sites:
            ladders[slot % groups, slot // groups, site] = words[site, slot]
