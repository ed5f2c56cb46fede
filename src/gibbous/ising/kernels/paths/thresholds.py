"""Graphs of degree up to 6, with 32 chains in the lanes of a vector and no field at all.

A site's neighbours have at most 64 states, so each one's chance of sending it up is tabulated for the β at hand, as a
16-bit threshold for the noise. Only noise that equals its threshold is left to the float64 rule.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.exponential import WIDE_ROUNDER, wide_exp
from gibbous.ising.kernels.heat_bath import happens, heat_bath
from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import interface
from gibbous.ising.kernels.paths.interface import WIDTH, Scratch, aligned, runs_of
from gibbous.ising.kernels.paths.rounding import free_degrees
from gibbous.ising.kernels.paths.rows import local_field
from gibbous.ising.kernels.streams import next_row, open_stream, park, resume
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    from_word,
    halves,
    keep_loops_rolled,
    load,
    lookup_table,
    lowest_bit,
    maximum,
    minimum,
    pick_bytes,
    splat,
    store,
    to_word,
    view,
    where,
)
from gibbous.runs.kernels.jit import implements, inlined
from gibbous.runs.kernels.philox import HALF, LOW

_SLOTS = 6
_BANK, _HALF_BANK = np.uint64(8), np.uint64(4)  # A bank holds 16 high bytes and 16 low ones, in units of uint32.
_spin_of = lookup_table(2.0 * (np.arange(16) >> np.arange(4)[:, None] & 1) - 1.0)


class Thresholds(NamedTuple):
    """The first four neighbours pick one of a bank's 16 thresholds, and any others pick the bank."""

    chains: int
    runs: NDArray[np.uint32]
    slots: NDArray[np.uint64]  # by site, six neighbours times 32, two in each
    banks: NDArray[np.uint32]  # where each site's banks start among the constants
    starts: NDArray[np.uint32]
    weight: NDArray[np.float64]
    h: NDArray[np.float64]

    @classmethod
    def of(cls, layout: Layout) -> "Thresholds | None":
        """None unless the model suits."""
        degree = free_degrees(layout)
        if degree.max(initial=0) > _SLOTS:
            return None
        neighbours, banks = np.zeros((len(degree), _SLOTS), np.uint32), np.zeros(len(degree) + 1, np.uint32)
        neighbours[np.arange(_SLOTS) < degree[:, None]] = layout.neighbour[: layout.starts[len(degree)]] * LANES
        np.cumsum(int(_BANK) << np.maximum(degree, 4) - 4, out=banks[1:])
        slots = neighbours.view(np.uint64).ravel()
        return cls(LANES, runs_of(layout.colours), slots, banks, layout.starts, layout.weight, layout.h)

    @property
    def constants_size(self) -> int:
        return int(self.banks[-1])

    @property
    def sweep_ns(self) -> float:
        return 3.5 * len(self.banks) + 0.08 * self.constants_size

    def blank_spins(self, sites: int) -> NDArray[np.int8]:
        return aligned((sites, LANES), np.int8)


@implements(interface.prepare, Thresholds)
def _prepare(path: Thresholds, beta: float, constants: NDArray[np.uint32]) -> None:
    keep_loops_rolled()
    for site in range(len(path.banks) - 1):
        weights = path.weight[path.starts[site] : path.starts[site + 1]]
        for bank in range(len(entries_of(path.banks, site)) // np.int64(_BANK)):
            fields = splat(path.h[site], 16)
            for k in range(len(weights)):  # in the rule's own order
                fields += (_spin_of(k) if k < 4 else splat(2.0 * (bank >> k - 4 & 1) - 1.0, 16)) * weights[k]
            room = minimum(65536.0 / (1.0 + wide_exp(2.0 * fields * beta)), 65535.25)
            floor = (
                view(maximum(room, 0.25) - 0.5 + WIDE_ROUNDER, np.int64) ^ 0x8080
            )  # Bytes are compared with their signs.
            at = path.banks[site] + np.uint64(bank) * _BANK
            store(constants, at, view(convert(floor >> 8, np.int8), np.uint32))
            store(constants, at + _HALF_BANK, view(convert(floor, np.int8), np.uint32))


@inlined
def _pair(path: Thresholds, spins: Any, site: Any, k: int) -> tuple[Vector, Vector]:
    both = path.slots[site * np.uint64(_SLOTS // 2) + np.uint64(k)]
    return load(spins, both & LOW, LANES), load(spins, both >> HALF, LANES)


@inlined
def _pick(constants: Any, at: Any, index: Vector) -> Vector:
    return view(pick_bytes(view(load(constants, at, 4), np.uint8), index), np.int8)


@inlined
def _either(constants: Any, at: Any, index: Vector, spin: Vector) -> Vector:
    return where(spin < 0, _pick(constants, at + _BANK, index), _pick(constants, at, index))


@inlined
def _thresholds(path: Thresholds, spins: Any, constants: Any, site: Any) -> tuple[Vector, Vector]:
    """Each lane's high and low byte."""
    (a, b), (c, d) = _pair(path, spins, site, 0), _pair(path, spins, site, 1)
    index = view(a & 1 | b & 2 | c & 4 | d & 8, np.uint8)
    high, end = np.uint64(path.banks[site]), np.uint64(path.banks[site + ONE])
    low, two = high + _HALF_BANK, _BANK + _BANK
    if end == high + _BANK:
        return _pick(constants, high, index), _pick(constants, low, index)
    e, f = _pair(path, spins, site, 2)
    highs, lows = _either(constants, high, index, e), _either(constants, low, index, e)
    if end == high + two:
        return highs, lows
    others = _either(constants, high + two, index, e), _either(constants, low + two, index, e)
    return where(f < 0, others[0], highs), where(f < 0, others[1], lows)


@inlined
def _update_until_tie(path: Thresholds, scratch: Scratch, constants: Any, first: Any, last: Any) -> tuple[Any, Any]:
    """Update sites until noise ties with a threshold, and return that site and the lanes. Else return `last`."""
    keep_loops_rolled()
    stream = resume(scratch.stream)
    for site in range(first, last):
        high, low = _thresholds(path, scratch.spins, constants, site)
        noise, stream = next_row(stream)
        upper_bytes, lower_bytes = halves(view(noise, np.int8))
        level = upper_bytes == high
        store(scratch.spins, site * WIDTH, convert((upper_bytes < high) | level & (lower_bytes < low), np.int8))
        ties = to_word(level & (lower_bytes == low))
        if ties:
            park(scratch.stream, stream)
            store(scratch.notes, 0, (convert(high, np.int16) << 8) + convert(low, np.int16) + 128)
            return site, ties
    return last, np.uint32(0)


@implements(interface.update, Thresholds)
def _update(
    path: Thresholds, layout: Layout, scratch: Scratch, runs: range, beta: float, constants: Any, noise: Any
) -> None:
    keep_loops_rolled()
    (key, unit, tick), spins = noise, scratch.spins
    for run in runs:
        first, last = np.uint64(path.runs[run]), np.uint64(path.runs[run + 1])
        park(scratch.stream, open_stream(key, unit, first, tick))
        while first < last:
            site, ties = _update_until_tie(path, scratch, constants, first, last)
            while ties:
                lane = lowest_bit(ties)
                chance = heat_bath(beta * (2.0 * local_field(layout, spins, site, lane, LANES)))
                spins[site, lane] = -np.int64(happens(chance, scratch.notes[0, lane], key, unit, lane, site, tick))
                ties = np.uint32(ties & (ties - np.uint32(1)))
            first = site + ONE


@implements(interface.spread, Thresholds)
def _spread(path: Thresholds, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int8]) -> None:
    state = words[unit, rung]
    for site in range(np.uint64(len(state) - 1)):
        store(spins, site * WIDTH, convert(from_word(state[site]), np.int8))


@implements(interface.collect, Thresholds)
def _collect(path: Thresholds, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int8]) -> None:
    state = words[unit, rung]
    for site in range(np.uint64(path.runs[-1])):
        state[site] = to_word(load(spins, site * WIDTH, LANES) < 0)
