"""Improve a state with pieces of others.

The spins in which two states agree, or differ, fall into connected pieces. Turning such a piece over gives it the
border that it has in the other state. On a sparse graph, many poor states so add up to one good one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.runs.kernels.jit import inlined, kernel

_SEEN, _CLAMPED = 2, 4  # A site's side is otherwise 1 where the two states differ, and 0 where they agree.


@inlined
def _grow(layout: Layout, spins: Any, side: Any, root: int, piece: Any) -> tuple[int, float]:
    """List the piece that holds `root`. Return its size, and the energy that turning it over would reverse."""
    mine, size, done, reversed_ = side[root], 1, 0, 0.0
    piece[0], side[root] = root, mine | _SEEN
    while done < size:
        site, done = piece[done], done + 1
        field = layout.h[site]
        for entry in entries_of(layout.starts, site):
            other = layout.neighbour[entry]
            state = side[other]
            field += layout.weight[entry] * (spins[other] * (state | _SEEN != mine | _SEEN))
            piece[size], side[other] = other, state | _SEEN * (state == mine)
            size += state == mine
        reversed_ += field * spins[site]
    return size, reversed_


@kernel
def cross(layout: Layout, spins: NDArray[np.int8], words: NDArray[np.uint32], donors: NDArray[np.int64]) -> float:
    """Take into ±1 `spins` each piece of the `donors` in words (groups, sites) that does no harm. Return the gain."""
    free, gain = np.int64(layout.colours[-1]), 0.0
    side, piece = np.full(len(spins), _CLAMPED, np.uint8), np.empty(len(spins) + 1, np.uint32)
    for chain in donors:
        theirs, lane = words[chain // LANES], chain % LANES
        different = 0
        for site in range(free):
            side[site] = (np.int64(theirs[site]) >> lane ^ (spins[site] > 0)) & 1
            different += side[site]
        # Turning a piece moves the borders of those on the other side, so the smaller side goes first.
        first = np.int64(2 * different <= free)
        for turn in (first, 1 - first):
            for root in range(free):
                if side[root] == turn:
                    size, reversed_ = _grow(layout, spins, side, root, piece)
                    gain += 2 * max(reversed_, 0.0)
                    for k in range(size if reversed_ >= 0 else 0):
                        spins[piece[k]] = -spins[piece[k]]
    return gain
