"""Dense graphs, with 32 chains in the lanes of a vector and the field from tables.

Four sites that follow each other are a quad, whose spins make an index from 0 to 15. For each site and quad a table
holds the 16 sums that the quad can add to the field. One look-up then serves four neighbours in all the lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.exponential import WIDE_ROUNDER
from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import interface, lanes, rows
from gibbous.ising.kernels.paths.interface import WIDTH, aligned, runs_of
from gibbous.ising.kernels.paths.rounding import Scales, field_exponents
from gibbous.ising.kernels.screen import CONSTANTS
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    largest_lane,
    load,
    lookup_table,
    pick_bytes,
    prefetch,
    splat,
    store,
    view,
)
from gibbous.runs.kernels.jit import implements, inlined, lean_kernel

_TWO, _SIXTEEN = np.uint64(2), np.uint64(16)
_QUADS_AT_ONCE = np.uint64(256)  # So many bytes add up within 16 bits.
_AHEAD = np.uint64(2048)
_is_up = lookup_table(np.array(np.arange(16) >> np.arange(4)[:, None] & 1, np.float64))


class Dense(NamedTuple):
    """A site's field is its base plus its tables' entries, shifted right. Spins lie as in `Lanes`, then the indices."""

    chains: int
    runs: NDArray[np.uint32]
    scales: Scales
    sites: np.uint64
    starts: NDArray[np.uint32]  # where each site's tables start
    first_quads: NDArray[np.uint32]
    tables: NDArray[np.uint8]  # the entries' low bytes, and then their high bytes
    base: NDArray[np.int32]
    shift: NDArray[np.int32]

    @classmethod
    def of(cls, layout: Layout) -> "Dense":
        exponent, (first_quads, counts) = field_exponents(layout), spans(layout)
        starts, sites = np.concatenate(([0], np.cumsum(counts))).astype(np.uint32), len(layout.h)
        tables, errors = aligned((int(starts[-1]), 32), np.uint8), np.empty(len(exponent))
        base, shift = np.empty((2, len(exponent)), np.int32)
        steps, factors = np.zeros(sites + 16), np.ldexp(1.0, -exponent)
        _fill_tables(layout, factors, starts, first_quads, steps, tables, base, shift, errors)
        runs, scales = runs_of(layout.colours), Scales.of(exponent, errors)
        return cls(LANES, runs, scales, np.uint64(sites), starts, first_quads, tables, base, shift)

    @property
    def constants_size(self) -> int:
        return len(self.scales.units) * CONSTANTS

    @property
    def sweep_ns(self) -> float:
        return cost_ns(len(self.base), len(self.tables))

    def blank_spins(self, sites: int) -> NDArray[np.int16]:
        return aligned((sites + sites // 8 + 2, LANES), np.int16)


def cost_ns(sites: int, tables: int) -> float:
    return 35.0 * sites + 1.2 * tables


def spans(layout: Layout) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """For each free site, the first quad with a neighbour, and an even count of quads that reaches the last."""
    starts = layout.starts[: layout.colours[-1] + 1]
    quads, coupled = layout.neighbour[: starts[-1]] >> 2, np.diff(starts) > 0
    first, last = np.zeros((2, len(coupled)), np.uint32)
    first[coupled] = np.minimum.reduceat(quads, starts[:-1][coupled])
    last[coupled] = np.maximum.reduceat(quads, starts[:-1][coupled])
    return first, (last - first + 2) >> 1 << 1


@inlined
def _sums_of(steps: NDArray[np.float64], quad: int) -> tuple[Vector, float, float]:
    """What a quad adds to a field for each index, and the least and most of that."""
    sums, least, most = splat(0.0, 16), 0.0, 0.0
    for k in range(4):
        step = steps[4 * quad + k]
        sums, least, most = sums + _is_up(k) * step, least + min(step, 0.0), most + max(step, 0.0)
    return sums, least, most


@lean_kernel
def _fill_tables(
    layout: Layout, scales: Any, starts: Any, firsts: Any, steps: Any, tables: Any, base: Any, shifts: Any, errors: Any
) -> None:
    for site in range(len(scales)):
        wanted, widest, shift = layout.h[site] * scales[site], 0.0, 0
        for entry in entries_of(layout.starts, site):
            steps[layout.neighbour[entry]] = 2 * scales[site] * layout.weight[entry]
            wanted -= scales[site] * layout.weight[entry]
        quads = range(np.int64(firsts[site]), np.int64(firsts[site]) + len(entries_of(starts, site)))
        for quad in quads:
            _, least, most = _sums_of(steps, quad)
            wanted, widest = wanted + least, max(widest, most - least)
        while shift < 15 and widest * (2 << shift) <= 65535:
            shift += 1
        fine, error = np.float64(1 << shift), 0.5
        for k, quad in enumerate(quads):
            sums, least, _ = _sums_of(steps, quad)
            entries = (sums - least) * fine
            whole, at = view(entries + WIDE_ROUNDER, np.int64), (np.int64(starts[site]) + k) * 32
            store(tables, at, convert(whole, np.uint8))
            store(tables, at + 16, convert(whole >> 8, np.uint8))
            error += largest_lane(abs(entries + WIDE_ROUNDER - WIDE_ROUNDER - entries))
        for entry in entries_of(layout.starts, site):
            steps[layout.neighbour[entry]] = 0.0
        # Half a unit more makes the right shift round to the nearest.
        base[site], shifts[site] = np.rint(wanted * fine) + (1 << shift >> 1), shift
        errors[site] = error / fine + 0.5


@inlined
def _index_at(path: Dense, quad: Any) -> Any:
    return path.sites * WIDTH + quad * _SIXTEEN


@inlined
def _look_up(path: Dense, spins: NDArray[np.int16], table: Any, quad: Any, sums: Any) -> Any:
    """Add a table's low and high bytes to 16-bit sums: of two lanes together, and of the odd lane alone."""
    index = view(load(spins, _index_at(path, quad), 16), np.uint8)
    low = view(pick_bytes(load(path.tables, table * WIDTH, 16), index), np.uint16)
    high = view(pick_bytes(load(path.tables, table * WIDTH + _SIXTEEN, 16), index), np.uint16)
    return sums[0] + low, sums[1] + (low >> 8), sums[2] + high, sums[3] + (high >> 8)


@inlined
def _wide(low: Vector, high: Vector) -> Vector:
    return (convert(low, np.int32) & 0xFFFF) + ((convert(high, np.int32) & 0xFFFF) << 8)


@implements(rows.narrow_field, Dense)
def _narrow_field(path: Dense, spins: NDArray[np.int16], row: Any) -> Vector:
    even = odd = splat(path.base[row], 16)
    quad, mine, zero = np.uint64(path.first_quads[row]), entries_of(path.starts, row), splat(np.uint16(0), 16)
    for first in range(mine.start, mine.stop, _QUADS_AT_ONCE):
        sums = zero, zero, zero, zero
        for table in range(first, first + np.minimum(_QUADS_AT_ONCE, mine.stop - first), _TWO):
            prefetch(path.tables, table * WIDTH + _AHEAD)
            sums = _look_up(path, spins, table + ONE, quad + ONE, _look_up(path, spins, table, quad, sums))
            quad += _TWO
        even += _wide(sums[0] - (sums[1] << 8), sums[2] - (sums[3] << 8))
        odd += _wide(sums[1], sums[3])
    return view(even >> path.shift[row] & 0xFFFF | odd >> path.shift[row] << 16, np.int16)


@implements(rows.put_row, Dense)
def _put_row(path: Dense, spins: NDArray[np.int16], row: Any, new: Vector) -> None:
    store(spins, row * WIDTH, new)
    at, bit = _index_at(path, row >> _TWO), 1 << (np.int64(row) & 3)
    index = view(load(spins, at, 16), np.int8)
    store(spins, at, view(index ^ (index ^ convert(new, np.int8)) & bit, np.int16))


implements(rows.exact_field, Dense)(lanes.exact_field)
implements(rows.get_row, Dense)(lanes.get_row)
implements(interface.spread, Dense)(lanes.spread)
implements(interface.collect, Dense)(lanes.collect)
implements(interface.prepare, Dense)(rows.prepare_screen)
implements(interface.update, Dense)(rows.update_rows)
