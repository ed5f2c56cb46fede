"""Any graph, with 32 chains in the lanes of a vector. Spins lie as [site, lane], so a neighbour is one load."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import ONE, Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import interface, rows
from gibbous.ising.kernels.paths.interface import WIDTH, Path, aligned, runs_of
from gibbous.ising.kernels.paths.rounding import Rounded, Scales, exponent_for, field_exponents, free_degrees, rounding
from gibbous.ising.kernels.screen import CONSTANTS, doubled
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    from_word,
    lane_of,
    load,
    store,
    to_word,
    view,
)
from gibbous.runs.kernels.jit import implements, inlined
from gibbous.runs.kernels.philox import HALF, LOW

_ROUGH = 12.0  # From this error on, close calls cost more than a second sum does.
_TWO, _FOUR = np.uint64(2), np.uint64(4)


class Lanes(NamedTuple):
    """Where a site has very many neighbours, what rounding leaves over is summed too, and added after a shift."""

    chains: int
    runs: NDArray[np.uint32]
    scales: Scales
    coarse: Rounded
    fine: Rounded
    fine_shift: NDArray[np.uint8]  # 0 for a site with no fine sum, and empty if none has one

    @classmethod
    def of(cls, layout: Layout) -> "Lanes":
        exponent = field_exponents(layout)
        coarse = fine = rounding(layout, layout.weight, layout.h, exponent)
        errors, shift = coarse.errors, np.empty(0, np.int32)
        if errors.max(initial=0) >= _ROUGH:
            shift = np.clip(-exponent_for(errors + 1, free_degrees(layout)), 0, 15) * (errors >= _ROUGH)
            # Half a unit more makes the right shift round to the nearest.
            fine = rounding(layout, coarse.weight, coarse.h + 0.5, -shift)
            errors = np.where(shift, fine.errors / 2**shift + 0.5, errors)
        scales = Scales.of(exponent, errors)
        return cls(LANES, runs_of(layout.colours), scales, coarse.sums, fine.sums, shift.astype(np.uint8))

    @property
    def constants_size(self) -> int:
        return len(self.scales.units) * CONSTANTS

    @property
    def sweep_ns(self) -> float:
        return cost_ns(len(self.coarse.base), len(self.coarse.pairs) // 2)

    def blank_spins(self, sites: int) -> NDArray[np.int16]:
        return aligned((sites, LANES), np.int16)


def cost_ns(sites: int, entries: int) -> float:
    return 10.0 * sites + 0.85 * entries


@inlined
def _pair(pairs: NDArray[np.uint32], spins: NDArray[np.int16], at: Any) -> Vector:
    # Loads are what limits this loop, so one brings both neighbours.
    both = lane_of(view(load(pairs, at, 2), np.uint64), 0)
    first, second = load(spins, both & LOW, LANES), load(spins, both >> HALF, LANES)
    return (first & doubled(pairs[at + _TWO])) + (second & doubled(pairs[at + _TWO + ONE]))


@inlined
def _sum(sums: Rounded, spins: NDArray[np.int16], site: Any) -> Vector:
    total, at, end = doubled(sums.base[site]), np.uint64(sums.starts[site]), np.uint64(sums.starts[site + ONE])
    if (end ^ at) & _FOUR:
        total += _pair(sums.pairs, spins, at)
        at += _FOUR
    while at < end:
        total += _pair(sums.pairs, spins, at) + _pair(sums.pairs, spins, at + _FOUR)
        at += _FOUR + _FOUR
    return total


@implements(rows.narrow_field, Lanes)
def _narrow_field(path: Lanes, spins: NDArray[np.int16], row: Any) -> Vector:
    field = _sum(path.coarse, spins, row)
    if len(path.fine_shift) and path.fine_shift[row]:
        field += _sum(path.fine, spins, row) >> path.fine_shift[row]
    return field


@inlined
def get_site(spins: NDArray[np.int16], site: Any) -> Vector:
    return load(spins, site * WIDTH, LANES)


@implements(rows.exact_field, Lanes)
def exact_field(path: Path, layout: Layout, spins: NDArray[np.int16], row: Any, lane: Any) -> Any:
    return rows.local_field(layout, spins, row, lane, LANES)


@implements(rows.get_row, Lanes)
def get_row(path: Path, spins: NDArray[np.int16], row: Any) -> Vector:
    return get_site(spins, row)


@implements(rows.put_row, Lanes)
def _put_row(path: Lanes, spins: NDArray[np.int16], row: Any, new: Vector) -> None:
    store(spins, row * WIDTH, new)


@implements(interface.spread, Lanes)
def spread(path: Path, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int16]) -> None:
    state = words[unit, rung]
    for site in range(np.uint64(len(state) - 1)):
        rows.put_row(path, spins, site, convert(from_word(state[site]), np.int16))


@implements(interface.collect, Lanes)
def collect(path: Path, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int16]) -> None:
    state = words[unit, rung]
    for site in range(np.uint64(path.runs[-1])):
        state[site] = to_word(get_site(spins, site) < 0)


implements(interface.prepare, Lanes)(rows.prepare_screen)
implements(interface.update, Lanes)(rows.update_rows)
