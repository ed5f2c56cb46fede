"""Weights of up to three units on graphs of degree up to 6, with a bit for each spin of 512 chains.

Adders that work on whole vectors of bits count the weight K that pushes each spin down, and K says how likely it is
to go up. Each chain then tosses a fair coin until it falls on 0. If that takes t tosses, the new spin is the t-th
binary digit of that probability. So every chain has randomness of its own, and nothing is rounded above 2⁻⁶⁴.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.heat_bath import heat_bath
from gibbous.ising.kernels.layout import ONE, Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import interface
from gibbous.ising.kernels.paths.interface import Scratch, aligned, runs_of
from gibbous.ising.kernels.paths.rounding import free_degrees
from gibbous.ising.kernels.streams import next_row, open_stream, park, resume
from gibbous.ising.kernels.vectors import Vector, any_bit, halves, join, keep_loops_rolled, load, store, view
from gibbous.runs.kernels.jit import implements, inlined

GROUPS = 16
DIGITS = 64
OWN_TOSSES, SHARED_TOSSES = 7, 6
"""After the first tosses few chains are left. If no two lie 256 lanes apart, both halves can use the same coins."""

_SLOTS, _LARGEST_WEIGHT, _MOST_KINDS = 6, 3, 64
_SELECTORS = 16  # Their place in the scratch, after the 16 functions of two bits.


class Bits(NamedTuple):
    """Sites of one kind have the same field for each K.

    Where all weights are ±J, no spin has a field and every degree is even, K is made to centre on 3. The path is then
    `mirrored`: 6 − K stands in for a K above 3, and the result is turned over.
    """

    chains: int
    runs: NDArray[np.uint32]
    slots: NDArray[np.uint32]  # (site, binary place of the weights, slot, 2): a neighbour × 16, and what to XOR it with
    kind: NDArray[np.uint32]
    fields: NDArray[np.float64]  # (kind, K // 4, K % 4)
    mirrored: bool

    @classmethod
    def of(cls, layout: Layout) -> "Bits | None":
        """None unless the model suits."""
        degree = free_degrees(layout)
        weight = layout.weight[: layout.starts[len(degree)]]
        if not len(weight) or degree.max() > _SLOTS or not (unit := _unit_of(np.abs(weight))):
            return None
        used = np.arange(_SLOTS) < degree[:, None]
        whole, neighbour = np.zeros(used.shape, np.int8), np.zeros(used.shape, np.uint32)
        whole[used], neighbour[used] = np.rint(weight / unit), layout.neighbour[: len(weight)]
        h, size = layout.h[: len(degree)], np.abs(whole)
        mirrored = bool(size.max() == 1 and not h.any() and not (degree & 1).any())
        total = np.full(len(degree), _SLOTS) if mirrored else size.sum(axis=1)
        kinds, kind = np.unique(h + 1j * total, return_inverse=True)
        if len(kinds) > _MOST_KINDS:
            return None
        counts = size[:, None] >> np.arange(int(size.max()).bit_length(), dtype=np.int8)[:, None] & 1 > 0
        # A slot that does not count reads the row past the last site, which is all 0.
        turned = counts & (whole[:, None] < 0) | (mirrored & ~used[:, None] & (np.arange(_SLOTS) & 1 > 0))
        sources = np.where(counts, neighbour[:, None], np.uint32(len(layout.h))) * np.uint32(GROUPS)
        pushes = 2 * np.arange(4 if mirrored else (total.max() // 4 + 1) * 4) - kinds.imag[:, None]
        fields = (kinds.real[:, None] + unit * pushes).reshape(len(kinds), -1, 4)
        slots = np.stack([sources, turned * np.uint32(0xFFFFFFFF)], axis=3)
        return cls(GROUPS * LANES, runs_of(layout.colours), slots, kind.astype(np.uint32), fields, mirrored)

    @property
    def constants_size(self) -> int:
        return DIGITS * self.fields[:, :, 0].size

    @property
    def sweep_ns(self) -> float:
        return float(len(self.kind) * (20 + 8 * self.slots.shape[1] + 10 * self.fields.shape[1]))

    def blank_spins(self, sites: int) -> NDArray[np.uint32]:
        return aligned((sites + 1, GROUPS), np.uint32)


def _unit_of(sizes: NDArray[np.float64]) -> float:
    """The number of which all sizes are small whole multiples, or 0."""
    for unit in sizes.min() / np.arange(1, _LARGEST_WEIGHT):
        if sizes.max() <= _LARGEST_WEIGHT * unit and (np.rint(sizes / unit) * unit == sizes).all():
            return float(unit)
    return 0.0


@implements(interface.prepare, Bits)
def _prepare(path: Bits, beta: float, constants: NDArray[np.uint32]) -> None:
    """For each kind, digit and K // 4: the function of K % 4 that says where the digit differs from the one before.

    From K // 4 = 1 on, it is the difference from the function for 0.
    """
    kinds, fours, _ = path.fields.shape
    for k in range(len(constants)):
        constants[k] = 0
    for kind in range(kinds):
        for count in range(4 * fours - path.mirrored):
            chance = heat_bath(beta * (2.0 * path.fields[kind, count >> 2, count & 3]))
            digits = np.uint64(chance * 2.0**64) if chance < 1 else ~np.uint64(0)
            changes = np.int64(digits ^ digits >> ONE)
            for digit in range(DIGITS):
                bit = (changes >> (DIGITS - 1 - digit) & 1) << (count & 3)
                for four in range(count >> 2, (count >> 2) + 1 if count > 3 else fours):
                    constants[(kind * DIGITS + digit) * fours + four] ^= bit * LANES


@inlined
def _add(a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The sum and the carry of three bits."""
    return a ^ b ^ c, a & b | (a ^ b) & c


@inlined
def _slot(slots: Any, spins: Any, k: int) -> Vector:
    return view(load(spins, slots.flat[2 * k], GROUPS) ^ slots.flat[2 * k + 1], np.int16)


@inlined
def _count(path: Bits, spins: Any, site: Any, place: int) -> tuple[Vector, Vector, Vector]:
    """The three bits of how many neighbours push down, among those whose weight has a 1 in this binary place."""
    slots = path.slots[site, place]
    one, two = _add(_slot(slots, spins, 0), _slot(slots, spins, 1), _slot(slots, spins, 2))
    other_one, other_two = _add(_slot(slots, spins, 3), _slot(slots, spins, 4), _slot(slots, spins, 5))
    twos, fours = _add(two, other_two, one & other_one)
    return one ^ other_one, twos, fours


@inlined
def _store_functions(scratch: Any, ones: Vector, twos: Vector, mirrored: bool) -> None:
    """Vector t gets bit (K % 4) of t."""
    none, both = ones ^ ones, ones & twos
    for t, bits in enumerate((none, ~(ones | twos), ones ^ both, ~twos, twos ^ both, ~ones, ones ^ twos, ~both)):
        store(scratch, t * LANES, bits)
        if not mirrored:
            store(scratch, (15 - t) * LANES, ~bits)


@inlined
def _classify(path: Bits, scratch: Scratch, site: Any) -> tuple[Vector, Vector]:
    """Note the functions of K % 4, and a selector for each K // 4. Return the lanes to turn over, and the even ones."""
    ones, twos, fours = _count(path, scratch.spins, site, 0)
    none = ones ^ ones
    if path.mirrored:
        _store_functions(scratch.notes, ones, twos ^ fours & ~ones, True)
        return fours, ones & twos
    if path.slots.shape[1] == 1:
        store(scratch.notes, (_SELECTORS + 1) * LANES, fours)
    else:
        low, middle, high = _count(path, scratch.spins, site, 1)
        twos, carry = _add(twos, low, none)
        fours, carry = _add(fours, middle, carry)
        eights, sixteens = _add(high, carry, none)
        for k in range(1, path.fields.shape[1]):
            others = fours ^ -(k & 1) | eights ^ -(k >> 1 & 1) | sixteens ^ -(k >> 2)
            store(scratch.notes, (_SELECTORS + k) * LANES, ~others)
    _store_functions(scratch.notes, ones, twos, False)
    return none, none


@inlined
def _changes(scratch: Any, constants: Any, at: Any, fours: Any) -> Vector:
    """The lanes in which a digit differs from the one before."""
    keep_loops_rolled()
    changes = load(scratch.notes, constants[at], LANES)
    for k in range(ONE, fours):
        selected = load(scratch.notes, (np.int64(k) + _SELECTORS) * LANES, LANES)
        changes ^= selected & load(scratch.notes, constants[at + k], LANES)
    return changes


@inlined
def _toss(scratch: Any, constants: Any, at: Any, fours: Any, turned: Vector, even: Vector) -> Vector:
    keep_loops_rolled()
    coins, stream = next_row(resume(scratch.stream))
    left, new, at = view(coins, np.int16), turned ^ _changes(scratch, constants, at, fours), at + fours
    new ^= left & (even ^ _changes(scratch, constants, at, fours))
    for _ in range(OWN_TOSSES - 1):
        (coins, stream), at = next_row(stream), at + fours
        left &= view(coins, np.int16)
        new ^= left & _changes(scratch, constants, at, fours)
    tosses, (low, high) = OWN_TOSSES, halves(left)
    if not any_bit(low & high):
        for _ in range(SHARED_TOSSES // 2):
            (coins, stream), at = next_row(stream), at + fours + fours
            first, second = halves(coins)
            left &= view(join(first, first), np.int16)
            new ^= left & _changes(scratch, constants, at - fours, fours)
            left &= view(join(second, second), np.int16)
            new ^= left & _changes(scratch, constants, at, fours)
        tosses += SHARED_TOSSES
    while any_bit(left) and tosses < DIGITS - 1:
        (coins, stream), at, tosses = next_row(stream), at + fours, tosses + 1
        left &= view(coins, np.int16)
        new ^= left & _changes(scratch, constants, at, fours)
    park(scratch.stream, stream)
    return new


@implements(interface.update, Bits)
def _update(
    path: Bits, layout: Layout, scratch: Scratch, runs: range, beta: float, constants: Any, noise: tuple[Any, Any, Any]
) -> None:
    keep_loops_rolled()
    (key, unit, tick), fours = noise, np.uint64(path.fields.shape[1])
    for run in runs:
        park(scratch.stream, open_stream(key, unit, path.runs[run], tick))
        for site in range(np.uint64(path.runs[run]), np.uint64(path.runs[run + 1])):
            (turned, even), at = _classify(path, scratch, site), path.kind[site] * fours * np.uint64(DIGITS)
            # The usual counts are spelt out so that the compiler drops the loop over them.
            if fours == 1:
                new = _toss(scratch, constants, at, np.uint64(1), turned, even)
            elif fours == 2:
                new = _toss(scratch, constants, at, np.uint64(2), turned, even)
            else:
                new = _toss(scratch, constants, at, fours, turned, even)
            store(scratch.spins, np.int64(site) * GROUPS, view(new, np.uint32))


@inlined
def _copy(words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.uint32], back: bool) -> None:
    sites = words.shape[2] - 1
    for first in range(0, sites, 64):
        for k in range(min(GROUPS, len(words) - unit * GROUPS)):
            state = words[unit * GROUPS + k, rung]
            for site in range(np.uint64(first), np.uint64(min(first + 64, sites))):
                if back:
                    state[site] = spins[site, k]
                else:
                    spins[site, k] = state[site]


@implements(interface.spread, Bits)
def _spread(path: Bits, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.uint32]) -> None:
    _copy(words, unit, rung, spins, False)


@implements(interface.collect, Bits)
def _collect(path: Bits, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.uint32]) -> None:
    _copy(words, unit, rung, spins, True)
