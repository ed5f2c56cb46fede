"""A model as the kernels want it: a graph whose sites are in the order of a sweep."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.runs.kernels.jit import inlined, lean_kernel

ONE = np.uint64(1)
"""Unsigned indices spare Numba its test for negative ones, and adding a plain 1 would give them a sign."""

Edges = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]


class Layout(NamedTuple):
    """Arrays by site. Free sites come first, colour by colour, and clamped ones last.

    An energy is summed part by part from `energy_origin`, `energy_h` and `energy_weight`. There are two parts where
    rounding would matter: coarse weights whose sums are exact, and what those leave over.
    """

    order: NDArray[np.int32]  # the model's column for each site
    colours: NDArray[np.uint32]  # where each colour starts; the last entry is the number of free sites
    starts: NDArray[np.uint32]  # where each site's entries start in `neighbour` and `weight`
    middles: NDArray[np.uint32]  # where its later neighbours end, and the earlier ones start
    neighbour: NDArray[np.uint32]
    weight: NDArray[np.float64]
    h: NDArray[np.float64]
    energy_origin: NDArray[np.float64]
    energy_h: NDArray[np.float64]
    energy_weight: NDArray[np.float64]


@inlined
def entries_of(starts: NDArray[np.uint32], site: Any) -> range:
    return range(np.uint64(starts[site]), np.uint64(starts[np.uint64(site) + ONE]))


def lay_out(edges: Edges, h: NDArray[np.float64], clamped: NDArray[np.bool_], origin: float, grid: float) -> Layout:
    """Colour the graph and order its sites.

    Energies will include `origin`. A `grid` above 0 is a power of two whose multiples add up exactly.
    """
    n, entries = len(h), 2 * len(edges[2])
    degree = np.bincount(edges[0], minlength=n) + np.bincount(edges[1], minlength=n)
    starts, (middles, ends, site_of) = np.zeros(n + 1, np.uint32), (np.empty(n, np.uint32) for _ in range(3))
    neighbour, weight = np.empty(entries, np.uint32), np.empty(entries)

    def connect(order: NDArray[Any]) -> None:
        starts[1:], site_of[order] = np.cumsum(degree[order]), np.arange(n)
        middles[:], ends[:] = starts[:-1], starts[1:]
        _connect(*edges, site_of, middles, ends, neighbour, weight)

    connect(np.arange(n))
    colour, queue, taken_by = np.full((3, n + 1), -1, np.int32)
    _colour(starts, neighbour, np.argsort(-degree, kind="stable"), clamped.copy(), colour, queue, taken_by)
    count = colour.max() + 1
    colour = np.where(clamped, count, colour[:n])
    # Sites of one degree follow each other so that the CPU can predict the loop over neighbours.
    order = np.argsort(colour.astype(np.int64) << 32 | degree, kind="stable").astype(np.int32)
    colours = np.searchsorted(colour[order], np.arange(count + 1)).astype(np.uint32)
    connect(order)
    h = h[order]
    parts = (_split(values, grid) for values in (np.array(origin), h, weight))
    return Layout(order, colours, starts, middles, neighbour, weight, h, *parts)


def _split(values: NDArray[np.float64], grid: float) -> NDArray[np.float64]:
    if not grid:
        return values[None]
    coarse = np.rint(values / grid) * grid
    return np.stack([coarse, values - coarse])


@lean_kernel
def _connect(i: Any, j: Any, J: Any, site_of: Any, fronts: Any, backs: Any, neighbour: Any, weight: Any) -> None:
    """Fill each site's entries with its later neighbours from the front, and its earlier ones from the back."""
    for edge in range(len(J)):
        early, late = min(site_of[i[edge]], site_of[j[edge]]), max(site_of[i[edge]], site_of[j[edge]])
        backs[late] -= 1
        neighbour[fronts[early]], weight[fronts[early]] = late, J[edge]
        neighbour[backs[late]], weight[backs[late]] = early, J[edge]
        fronts[early] += 1


@lean_kernel
def _colour(starts: Any, neighbour: Any, roots: Any, queued: Any, colour: Any, queue: Any, taken_by: Any) -> None:
    """Greedy colours in breadth-first order, which gives a bipartite graph two. Spins that start `queued` get none."""
    head = tail = 0
    for k in range(len(roots)):
        if not queued[roots[k]]:
            queued[roots[k]], queue[tail] = True, roots[k]
            tail += 1
        while head < tail:
            spin = queue[head]
            head += 1
            for entry in entries_of(starts, spin):
                other = neighbour[entry]
                taken_by[colour[other] + 1] = spin
                if not queued[other]:
                    queued[other], queue[tail] = True, other
                    tail += 1
            colour[spin] = 0
            while taken_by[colour[spin] + 1] == spin:
                colour[spin] += 1
