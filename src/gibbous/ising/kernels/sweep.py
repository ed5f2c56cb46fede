"""Heat-bath sweeps of one group of 32 chains.

Between calls a group is a word for each site, with a bit for each chain. For the sweeps it is spread out as
spins[site, lane], all bits set for +1, so that a neighbour is one contiguous load.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.heat_bath import happens, heat_bath
from gibbous.ising.kernels.layout import RUN, Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.noise import group_noise
from gibbous.ising.kernels.screen import decay, doubled, screen
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    from_word,
    lane_of,
    load,
    lowest_bit,
    splat,
    store,
    to_word,
    view,
)
from gibbous.runs.kernels.jit import inlined, lean_kernel

# Unsigned indices spare Numba its test for negative ones.
_WIDTH, _ONE = np.uint64(LANES), np.uint64(1)


class Scratch(NamedTuple):
    """One thread's working memory."""

    spins: NDArray[np.uint16]
    doubts: NDArray[np.uint32]  # the lanes in doubt at each site of a run; all 0 between runs

    @classmethod
    def for_sites(cls, sites: int) -> "Scratch":
        room = np.empty((sites + 1) * LANES, np.uint16)
        start = -room.ctypes.data % 64 // 2  # A site then fills exactly one cache line.
        return cls(room[start : start + sites * LANES].reshape(sites, LANES), np.zeros(RUN, np.uint32))


@inlined
def _word_at(spins: NDArray[np.uint16], site: Any) -> Any:
    return to_word(view(load(spins, site * _WIDTH, LANES), np.int16) < 0)


@inlined
def _narrow_field(layout: Layout, spins: NDArray[np.uint16], site: Any) -> Vector:
    field, entries = (
        doubled(layout.base[site]),
        range(np.uint64(layout.starts[site]), np.uint64(layout.starts[site + _ONE])),
    )
    if not layout.fine_shift[site]:
        for entry in entries:
            field += load(spins, layout.neighbour[entry] * _WIDTH, LANES) & doubled(layout.step[entry])
        return view(field, np.int16)
    fine = doubled(layout.fine_base[site])
    for entry in entries:
        up = load(spins, layout.neighbour[entry] * _WIDTH, LANES)
        field += up & doubled(layout.step[entry])
        fine += up & doubled(layout.fine_step[entry])
    return view(field, np.int16) + (view(fine, np.int16) >> layout.fine_shift[site])


@inlined
def _screen_run(
    layout: Layout, constants: Any, scratch: Scratch, first: Any, last: Any, key: Any, group: int, tick: Any
) -> None:
    """Update a run of sites of one colour, and note the lanes that are left in doubt."""
    spins = scratch.spins
    # An update is one long chain of dependent steps. Each pass finishes one site and starts the next, so they overlap.
    field = _narrow_field(layout, spins, first)
    u, noise = decay(field, constants[layout.kind[first]]), group_noise(key, group, first, tick)
    for site in range(first, last):
        following = site + _ONE
        next_field = _narrow_field(layout, spins, following) if following < last else field
        new, scratch.doubts[site - first] = screen(field, u, noise, constants[layout.kind[site]])
        store(spins, site * _WIDTH, new)
        if following == last:
            break
        field = next_field
        u, noise = decay(field, constants[layout.kind[following]]), group_noise(key, group, following, tick)


@inlined
def _settle(layout: Layout, beta: float, spins: Any, site: Any, lanes: Any, key: Any, group: int, tick: Any) -> None:
    """Update some lanes of a site by the float64 rule."""
    entries = range(np.uint64(layout.starts[site]), np.uint64(layout.starts[site + _ONE]))
    if lanes & (lanes - np.uint32(1)):
        fields = splat(layout.h[site], LANES)
        for entry in entries:
            fields = add_signed(fields, _word_at(spins, layout.neighbour[entry]), layout.weight[entry])
    else:
        # The usual case: one lane, whose sum has the same terms in the same order.
        field, lane = layout.h[site], lowest_bit(lanes)
        for entry in entries:
            field += layout.weight[entry] * np.float64((np.int64(spins[layout.neighbour[entry], lane]) & 2) - 1)
        fields = splat(field, LANES)
    noise = group_noise(key, group, site, tick)
    while lanes:
        lane = lowest_bit(lanes)
        chance = heat_bath(beta * (2.0 * lane_of(fields, lane)))
        spins[site, lane] = -np.int64(happens(chance, lane_of(noise, lane), key, group, lane, site, tick))
        lanes = np.uint32(lanes & (lanes - np.uint32(1)))


@lean_kernel
def sweep(
    layout: Layout,
    words: NDArray[np.uint32],
    beta: float,
    constants: NDArray[np.uint32],
    key: np.uint64,
    group: int,
    tick: np.uint64,
    sweeps: int,
    scratch: Scratch,
) -> None:
    """Run `sweeps` sweeps on `words`, from `tick` on. `constants` are the screen's for `beta`."""
    spins, doubts = scratch.spins, scratch.doubts
    for site in range(len(words)):
        store(spins, site * LANES, view(convert(from_word(words[site]), np.int16), np.uint16))
    for now in range(tick, tick + np.uint64(sweeps)):
        for run in range(len(layout.runs) - 1):
            first, last = np.uint64(layout.runs[run]), np.uint64(layout.runs[run + 1])
            _screen_run(layout, constants, scratch, first, last, key, group, now)
            # No site of a run neighbours another, so its close calls can wait until the end.
            for start in range(np.uint64(0), last - first, _WIDTH):
                close = to_word(load(doubts, start, LANES) > 0)
                while close:
                    k = start + lowest_bit(close)
                    _settle(layout, beta, spins, first + k, doubts[k], key, group, now)
                    doubts[k], close = 0, np.uint32(close & (close - np.uint32(1)))
    for site in range(len(words)):
        words[site] = _word_at(spins, np.uint64(site))
