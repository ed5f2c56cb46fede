"""Which path is the fastest for a model, its chains and rungs. Draws depend on it, so threads may not count."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import dense, lanes
from gibbous.ising.kernels.paths.bits import Bits
from gibbous.ising.kernels.paths.interface import Path
from gibbous.ising.kernels.paths.sites import Sites
from gibbous.ising.kernels.paths.thresholds import Thresholds

FEWEST_CHAINS_FOR_BITS = 256
_SMALL_NS = 1500.0  # A sweep this short gains too little to be worth compiling another path.
_MOST_THRESHOLDS = 1 << 21  # sites times rungs, at up to 128 bytes each
_LANES_FOR_A_ROW = 8  # A row of sites costs as much as so many sites in lanes do, if it must gather.


class Paths:
    """A layout's paths, each built when it is first wanted."""

    allows_bits = True

    def __init__(self, layout: Layout) -> None:
        self.layout, self._built = layout, dict[Any, Path]()

    def choose(self, chains: int, rungs: int) -> Path:
        """`rungs` is 0 for a search, whose β changes with every sweep."""
        path = self._without_bits(chains, rungs)
        if self.allows_bits and chains >= FEWEST_CHAINS_FOR_BITS and (bits := self._get(Bits.of)) is not None:
            return min(path, bits, key=lambda each: each.sweep_ns * -(-chains // each.chains))
        return path

    def _without_bits(self, chains: int, rungs: int) -> Path:
        layout = self.layout
        free = int(layout.colours[-1])
        cost_ns = lanes.cost_ns(free, int(layout.starts[free]))
        small, rows = cost_ns <= _SMALL_NS, (-(-np.diff(layout.colours).astype(np.int64) // LANES)).sum()
        if not small and _LANES_FOR_A_ROW * chains * rows <= free:
            return self._get(Sites.of)
        if 0 < rungs * free <= _MOST_THRESHOLDS and (path := self._get(Thresholds.of)) is not None:
            return path
        if (
            not small
            and dense.cost_ns(free, 0) < cost_ns
            and dense.cost_ns(free, dense.spans(layout)[1].sum()) < cost_ns
        ):
            return self._get(dense.Dense.of)
        return self._get(lanes.Lanes.of)

    def _get(self, build: Callable[[Layout], Path]) -> Path:
        if build not in self._built:
            self._built[build] = build(self.layout)
        return self._built[build]
