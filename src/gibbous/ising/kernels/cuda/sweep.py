"""Heat-bath sweeps on a GPU. Each update takes its noise straight from Philox, since no thread sees sites in order.

A thread updates one site in the 32 chains of a word. Words lie as [site, slot], where a slot is one group of chains
on one rung, so that the threads of a warp share a site and load their neighbours together. As on the CPU, narrow
arithmetic decides what it safely can and leaves close calls to the float64 rule.

Numba widens integers to 64 bits, which a GPU pays double for; the casts keep them at 32.
"""

import math
from typing import Any

import numpy as np
from numba import cuda
from numpy import float32, int32, uint32, uint64

from gibbous.ising.kernels.cuda.runtime import gpu_kernel, on_gpu
from gibbous.ising.kernels.cuda.tables import TABLE_SIZE, Graph
from gibbous.ising.kernels.heat_bath import STREAMS, coarse_noise, happens, heat_bath
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.ticks import tick_of
from gibbous.runs.kernels.philox import HALF, philox

_ONE, _NIBBLES = uint32(1), uint32(0x11111111)
_STEEPEST = float32(65536 * math.log(2) / 4)


@on_gpu
def _shift_in(word: Any, number: Any) -> Any:
    """Append a number's sign bit to a word, which is one instruction."""
    return uint32(uint32(word << _ONE) | uint32(number >> uint32(31)))


@on_gpu
def _word(words: Any, site: Any, slots: Any, slot: Any) -> Any:
    return words[uint32(uint32(site * slots) + slot)]


@on_gpu
def _noise(key: Any, group: Any, site: Any, tick: Any, stream: Any, noise: Any) -> None:
    """One generator call: eight lanes' coarse noise, as int32."""
    first, second = philox(key, uint64(uint32(group * uint32(STREAMS) + uint32(stream))), uint64(site), tick)
    for half in range(2):
        bits = second if half else first
        for pair in range(2):
            both = uint32(bits >> HALF) if pair else uint32(bits)
            lane = 16 * half + 4 * stream + 2 * pair
            noise[lane], noise[lane + 1] = int32(np.int16(both)), int32(int32(both) >> 16)


@on_gpu
def _all_noise(key: Any, group: Any, site: Any, tick: Any, noise: Any) -> None:
    _noise(key, group, site, tick, 0, noise)
    _noise(key, group, site, tick, 1, noise)
    _noise(key, group, site, tick, 2, noise)
    _noise(key, group, site, tick, 3, noise)


@on_gpu
def _screen_real(graph: Graph, tables: Any, words: Any, site: Any, slots: Any, slot: Any, rung: Any, noise: Any) -> Any:
    """The new word, and the lanes in doubt, from float32 fields."""
    steps, sites, scales = tables
    scale = scales[rung]
    base, exponents = sites[uint32(site + site)] * scale, cuda.local.array(LANES, float32)
    for lane in range(LANES):
        exponents[lane] = base
    entry, end = graph.starts[site], graph.starts[uint32(site + _ONE)]
    while entry < end:
        word, step = _word(words, graph.neighbour[entry], slots, slot), steps[entry] * scale
        for lane in range(LANES):
            if uint32(word & uint32(1 << lane)):
                exponents[lane] += step
        entry = uint32(entry + _ONE)
    # In units of the coarse noise: its own step, exp2's error, and the field's times the curve's steepest slope.
    margin = float32(1.1) + _STEEPEST * sites[uint32(site + site + _ONE)] * scale
    new = doubts = uint32(0)
    for k in range(LANES):
        lane = LANES - 1 - k
        odds = float32(1) + float32(math.exp2(min(exponents[lane], float32(64))))
        excess = (float32(noise[lane]) + float32(32768)) * odds - float32(65536)
        new = _shift_in(new, float32(excess).view(uint32))
        doubts = _shift_in(doubts, float32(abs(excess) - margin * odds).view(uint32))
    return new, doubts


@on_gpu
def _screen_equal(
    graph: Graph, tables: Any, words: Any, site: Any, slots: Any, slot: Any, rung: Any, noise: Any
) -> Any:
    """The same for ±J, where the number of neighbours that push a spin down says all."""
    signs, kinds, thresholds = tables
    ones = twos = fours = uint32(0)
    entry, end = graph.starts[site], graph.starts[uint32(site + _ONE)]
    while entry < end:
        pushed = uint32(_word(words, graph.neighbour[entry], slots, slot) ^ signs[entry])
        ones, twos, fours = uint32(ones ^ pushed), uint32(twos ^ (ones & pushed)), uint32(fours | twos & ones & pushed)
        entry = uint32(entry + _ONE)
    counts = cuda.local.array(4, uint32)  # Nibble k of counts[phase] is the count of lane 4k + phase.
    for phase in range(4):
        shift = uint32(phase)
        low = uint32(ones >> shift & _NIBBLES) | uint32((twos >> shift & _NIBBLES) << _ONE)
        counts[phase] = uint32(low | uint32((fours >> shift & _NIBBLES) << uint32(2)))
    row, below, reached = uint32(uint32(rung * uint32(TABLE_SIZE)) + kinds[site]), uint32(0), uint32(0)
    for k in range(LANES):
        lane = LANES - 1 - k
        count = uint32(counts[lane & 3] >> uint32(lane & 28)) & uint32(7)
        excess = int32(noise[lane] - thresholds[uint32(row | count)])
        below, reached = _shift_in(below, uint32(excess)), _shift_in(reached, uint32(int32(excess - 1)))
    return below, uint32(below ^ reached)


@on_gpu
def _local_field(graph: Graph, words: Any, site: Any, slots: Any, slot: Any, lane: Any) -> Any:
    """One lane's field in float64, with the terms in the CPU's order."""
    field = graph.h[site]
    for entry in range(graph.starts[site], graph.starts[site + _ONE]):
        up = _word(words, graph.neighbour[entry], slots, slot) >> uint32(lane) & _ONE
        field += graph.weight[entry] if up else -graph.weight[entry]
    return field


@on_gpu
def _sweep(
    graph: Graph, real: Any, equal: Any, words: Any, betas: Any, key: Any, clock: int, shape: Any, span: Any
) -> None:
    """Run span = (sweeps, first colour, end colour). One of the two tables is None.

    A block takes a tile of slots, and shares each colour's sites with the other blocks of its column. Only
    a block that is alone in its column can wait for all the sites, and so run many colours and sweeps.
    """
    groups, slots, tile_bits = uint32(shape[0]), uint32(shape[1]), uint32(shape[2])
    thread, sites_at_once = uint32(cuda.threadIdx.x), uint32(uint32(cuda.blockDim.x) >> tile_bits)
    slot = uint32(uint32(uint32(cuda.blockIdx.x) << tile_bits) + uint32(thread & uint32((1 << shape[2]) - 1)))
    offset = uint32(uint32(thread >> tile_bits) + uint32(cuda.blockIdx.y) * sites_at_once)
    stride, noise = uint32(uint32(cuda.gridDim.y) * sites_at_once), cuda.local.array(LANES, int32)
    rung, group = uint32(slot // groups), uint32(slot % groups)
    for done in range(span[0]):
        tick = tick_of(clock + done, rung)
        for colour in range(span[1], span[2]):
            site, end = uint32(graph.colours[colour] + offset), graph.colours[colour + 1] if slot < slots else uint32(0)
            while site < end:
                _all_noise(key, group, site, tick, noise)
                if real is not None:
                    new, doubts = _screen_real(graph, real, words, site, slots, slot, rung, noise)
                if equal is not None:
                    new, doubts = _screen_equal(graph, equal, words, site, slots, slot, rung, noise)
                while doubts:
                    lane = uint32(cuda.ffs(doubts) - 1)
                    chance = heat_bath(betas[rung] * (2.0 * _local_field(graph, words, site, slots, slot, lane)))
                    up = happens(chance, coarse_noise(key, group, lane, site, tick), key, group, lane, site, tick)
                    bit = uint32(_ONE << lane)
                    new, doubts = uint32(new | bit) if up else uint32(new & ~bit), uint32(doubts ^ bit)
                words[uint32(uint32(site * slots) + slot)] = new
                site = uint32(site + stride)
            cuda.syncthreads()


@gpu_kernel
def sweep_real(graph: Graph, tables: Any, words: Any, betas: Any, key: Any, clock: int, shape: Any, span: Any) -> None:
    _sweep(graph, tables, None, words, betas, key, clock, shape, span)


@gpu_kernel
def sweep_equal(graph: Graph, tables: Any, words: Any, betas: Any, key: Any, clock: int, shape: Any, span: Any) -> None:
    _sweep(graph, None, tables, words, betas, key, clock, shape, span)
