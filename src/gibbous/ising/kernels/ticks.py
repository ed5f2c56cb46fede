"""Half of the generator's counter is a tick: the sweep in 48 bits, the rung of a ladder in 12, and a purpose in 4."""

from typing import Any

import numpy as np

from gibbous.runs.kernels.jit import inlined

SWAP, FLIP, BOND, CLUSTER, STREAM, SEARCH = (np.uint64(purpose << 60) for purpose in range(1, 7))
FINE = np.uint64(8 << 60)


@inlined
def tick_of(sweep: Any, rung: Any) -> Any:
    """The tick of a sweep on a rung. With no purpose added, it is for updates of spins."""
    return np.uint64(sweep) | (np.uint64(rung) << np.uint64(48))
