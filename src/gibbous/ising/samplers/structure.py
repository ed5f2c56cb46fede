"""What a model's graph and signs allow: whole parts to turn over, and cluster updates."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from gibbous.ising.kernels.moves import Flips
from gibbous.ising.target import Floats, Target, Words

_MOST_FLIPS, _FIRST_LOOK = 32, 1 << 15


class Structure:
    """Facts about the free spins of a target."""

    def __init__(self, target: Target) -> None:
        self.target, self.n = target, len(target.free)

    @cached_property
    def _part(self) -> NDArray[np.int32]:
        return _parts(self.n, self.target.i, self.target.j)

    @cached_property
    def flips(self) -> Flips:
        """The large connected parts. Turning one over changes only its field energy."""
        sizes = np.bincount(self._part)
        large = sizes >= max(2, self.n / _MOST_FLIPS)
        spins = np.flatnonzero(large[self._part])
        spins = spins[np.argsort(self._part[spins], kind="stable")]
        sites = self.target.site_of[self.target.free[spins]].astype(np.uint32)
        return Flips(np.concatenate(([0], np.cumsum(sizes[large]))), sites, self.target.pull[spins])

    @cached_property
    def anchors(self) -> Words:
        """For each free site, the most strongly coupled site of its part.

        Turning parts over scrambles the spins, which would hide that chains are stuck. Their products with an anchor
        still show it.
        """
        by_strength = np.lexsort((-self.target.bond, self._part))
        strongest = by_strength[np.flatnonzero(np.diff(self._part[by_strength], prepend=-1))]
        sites, anchors = self.target.site_of[self.target.free], np.empty(self.n, np.uint32)
        anchors[sites] = sites[strongest[self._part]]
        return anchors

    @cached_property
    def unfrustrated(self) -> bool:
        """Whether one state satisfies every coupling."""
        target = self.target
        if len(target.J) > _FIRST_LOOK:  # A part is nearly always enough to find frustration in.
            i, j = target.i[:_FIRST_LOOK], target.j[:_FIRST_LOOK]
            if not _satisfiable(int(j.max()) + 1, i, j, target.J[:_FIRST_LOOK]):
                return False
        return _satisfiable(self.n, target.i, target.j, target.J)

    @cached_property
    def ferromagnetic(self) -> bool:
        """Whether one state satisfies every field too. Cluster updates then mix quickly at any temperature."""
        target, pulled = self.target, np.flatnonzero(self.target.pull)
        i, j = np.append(target.i, pulled), np.append(target.j, np.full(len(pulled), self.n))
        return _satisfiable(self.n + 1, i, j, np.append(target.J, target.pull[pulled]))


def _parts(n: int, i: NDArray[np.int64], j: NDArray[np.int64]) -> NDArray[np.int32]:
    graph = sparse.coo_array((np.ones(len(i)), (i, j)), shape=(n, n))
    return csgraph.connected_components(graph, directed=False)[1]


def _satisfiable(n: int, i: NDArray[np.int64], j: NDArray[np.int64], J: Floats) -> bool:
    """Join "a is up" and "a is down" to what each coupling then asks of b, and look for a contradiction."""
    other = n * (J > 0)
    part = _parts(2 * n, np.append(i, i + n), np.append(j + other, j + n - other))
    return bool((part[:n] != part[n:]).all())
