"""Which path is the fastest for a model and a number of chains. The draws depend on it, so nothing else may count."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths import dense, lanes
from gibbous.ising.kernels.paths.bits import Bits
from gibbous.ising.kernels.paths.interface import Path
from gibbous.ising.kernels.paths.sites import Sites

FEWEST_CHAINS_FOR_BITS = 256
_SMALL_NS = 1500.0  # A sweep this short gains too little to be worth compiling another path.
_LANES_FOR_A_ROW = 6  # A row of sites costs as much as so many sites in lanes do, if it must gather.


class Paths:
    """A layout's paths, each built when it is first wanted."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._built = layout, dict[Any, Path]()

    def choose(self, chains: int) -> Path:
        layout = self._layout
        if chains >= FEWEST_CHAINS_FOR_BITS and (path := self._get(Bits.of)) is not None:
            return path
        free = int(layout.colours[-1])
        cost_ns = lanes.cost_ns(free, int(layout.starts[free]))
        if cost_ns > _SMALL_NS:
            if _LANES_FOR_A_ROW * chains * (-(-np.diff(layout.colours).astype(np.int64) // LANES)).sum() <= free:
                return self._get(Sites.of)
            if dense.cost_ns(free, 0) < cost_ns and dense.cost_ns(free, int(dense.spans(layout)[1].sum())) < cost_ns:
                return self._get(dense.Dense.of)
        return self._get(lanes.Lanes.of)

    def _get(self, build: Callable[[Layout], Path]) -> Path:
        if build not in self._built:
            self._built[build] = build(self._layout)
        return self._built[build]
