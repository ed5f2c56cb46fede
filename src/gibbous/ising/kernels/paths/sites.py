"""One chain at a time, with 32 sites of one colour in the lanes of a vector.

A row's field is a sum of slabs, each of which pairs 32 spins with 32 steps. On a lattice the neighbours of sites that
follow each other do so too, and a slab's spins are one load. On other graphs they are gathered one by one.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import interface, rows
from gibbous.ising.kernels.paths.interface import WIDTH, aligned, runs_of
from gibbous.ising.kernels.paths.rounding import Scales, field_exponents, free_degrees, rounding
from gibbous.ising.kernels.screen import CONSTANTS
from gibbous.ising.kernels.vectors import Vector, gather, load, store
from gibbous.runs.kernels.jit import implements, inlined, lean_kernel

_LOADS_FOR_A_GATHER = 5
_LEADING = np.repeat(np.array([-1, 0], np.int16), LANES)


class Slabs(NamedTuple):
    """A row has one source for each slab, where its 32 spins start, or 32 if it gathers them."""

    starts: NDArray[np.uint32]
    steps: NDArray[np.int16]
    source_starts: NDArray[np.uint32]
    sources: NDArray[np.uint32]


class Sites(NamedTuple):
    chains: int
    runs: NDArray[np.uint32]
    scales: Scales
    firsts: NDArray[np.uint32]  # each row's first site
    base: NDArray[np.int16]  # by site
    slabs: Slabs

    @classmethod
    def of(cls, layout: Layout) -> "Sites":
        colours = layout.colours.tolist()
        firsts = np.concatenate([*(np.arange(*ends, LANES) for ends in pairwise(colours)), colours[-1:]])
        exponent = np.maximum.reduceat(field_exponents(layout), firsts[:-1])
        sums, errors, *_ = rounding(layout, layout.weight, layout.h, np.repeat(exponent, np.diff(firsts)))
        # Pages that are never written take no memory, so the worst case costs nothing.
        depth, count = int(np.maximum.reduceat(free_degrees(layout), firsts[:-1]).sum()), len(firsts)
        steps, sources = aligned((depth * _LOADS_FOR_A_GATHER, LANES), np.int16), np.zeros(depth * LANES, np.uint32)
        slabs, firsts = (
            Slabs(np.zeros(count, np.uint32), steps, np.zeros(count, np.uint32), sources),
            firsts.astype("u4"),
        )
        _cut_slabs(layout, firsts, sums.starts, sums.pairs, np.full(len(layout.h), -1, np.int32), slabs)
        scales, base = Scales.of(exponent, np.maximum.reduceat(errors, firsts[:-1])), np.pad(sums.base, (0, LANES))
        return cls(1, runs_of(firsts.searchsorted(colours)), scales, firsts, base.astype(np.int16), slabs)

    @property
    def constants_size(self) -> int:
        return len(self.scales.units) * CONSTANTS

    @property
    def sweep_ns(self) -> float:
        return 12.0 * len(self.firsts) + float(1.5 * self.slabs.starts[-1] + 0.5 * self.slabs.source_starts[-1])

    def blank_spins(self, sites: int) -> NDArray[np.int16]:
        return aligned((sites + LANES, 1), np.int16)


@inlined
def _list_sources(layout: Layout, first: Any, last: Any, slab_from: Any, sources: Any) -> tuple[int, int]:
    """Note where a row's loads would start, as far as they fit. Return their count, or −1, and its top degree."""
    count = depth = 0
    for site in range(first, last):
        depth = max(depth, len(entries_of(layout.starts, site)))
    for site in range(first, last):
        for entry in entries_of(layout.starts, site):
            source = np.int64(layout.neighbour[entry]) - (site - first)
            known = source >= 0 and 0 <= slab_from[source] < count and sources[slab_from[source]] == source
            if not known:
                if source < 0 or count == depth * _LOADS_FOR_A_GATHER:
                    return -1, depth
                slab_from[source], sources[count] = count, source
                count += 1
    return count, depth


@lean_kernel
def _cut_slabs(layout: Layout, firsts: Any, pair_starts: Any, pairs: Any, slab_from: Any, slabs: Slabs) -> None:
    for row in range(len(firsts) - 1):
        first, last = np.int64(firsts[row]), np.int64(firsts[row + 1])
        steps, sources = slabs.steps[slabs.starts[row] :], slabs.sources[slabs.source_starts[row] :]
        loads, depth = _list_sources(layout, first, last, slab_from, sources)
        for lane in range(last - first):
            for k, entry in enumerate(entries_of(layout.starts, first + lane)):
                other, step = layout.neighbour[entry], pairs[pair_starts[first + lane] + 2 * k + 2 - (k & 1)]
                if loads < 0:
                    steps[k, lane], sources[k * LANES + lane] = step, other
                else:
                    steps[slab_from[other - lane], lane] = step
        slabs.starts[row + 1] = slabs.starts[row] + (depth if loads < 0 else loads)
        slabs.source_starts[row + 1] = slabs.source_starts[row] + (depth * LANES if loads < 0 else loads)


@implements(rows.narrow_field, Sites)
def _narrow_field(path: Sites, spins: NDArray[np.int16], row: Any) -> Vector:
    slabs, field = path.slabs, load(path.base, path.firsts[row], LANES)
    source, mine = np.uint64(slabs.source_starts[row]), entries_of(slabs.starts, row)
    if len(entries_of(slabs.source_starts, row)) == len(mine):
        for slab in mine:
            field += load(spins, slabs.sources[source], LANES) & load(slabs.steps, slab * WIDTH, LANES)
            source += ONE
    else:
        for slab in mine:
            field += gather(spins, slabs.sources, source, LANES) & load(slabs.steps, slab * WIDTH, LANES)
            source += WIDTH
    return field


@implements(rows.exact_field, Sites)
def _exact_field(path: Sites, layout: Layout, spins: NDArray[np.int16], row: Any, lane: Any) -> Any:
    site = np.int64(path.firsts[row]) + np.int64(lane)
    return rows.local_field(layout, spins, site, 0, 1) if site < path.firsts[row + ONE] else 0.0


@implements(rows.get_row, Sites)
def _get_row(path: Sites, spins: NDArray[np.int16], row: Any) -> Vector:
    return load(spins, path.firsts[row], LANES)


@implements(rows.put_row, Sites)
def _put_row(path: Sites, spins: NDArray[np.int16], row: Any, new: Vector) -> None:
    first = np.int64(path.firsts[row])
    spare = first + LANES - np.int64(path.firsts[row + ONE])
    if spare:  # The last row of a colour reaches into the next.
        old = load(spins, first, LANES)
        new = old ^ (old ^ new) & load(_LEADING, spare, LANES)
    store(spins, first, new)


@implements(interface.spread, Sites)
def _spread(path: Sites, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int16]) -> None:
    state, bit, flat = words[unit // LANES, rung], np.uint32(1 << unit % LANES), spins.flat
    for site in range(np.uint64(len(state) - 1)):
        flat[site] = -np.int16(state[site] & bit != 0)


@implements(interface.collect, Sites)
def _collect(path: Sites, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[np.int16]) -> None:
    state, bit, flat = words[unit // LANES, rung], np.uint32(1 << unit % LANES), spins.flat
    for site in range(np.uint64(path.firsts[-1])):
        state[site] ^= (state[site] ^ np.uint32(np.int32(flat[site]))) & bit


implements(interface.prepare, Sites)(rows.prepare_screen)
implements(interface.update, Sites)(rows.update_rows)
