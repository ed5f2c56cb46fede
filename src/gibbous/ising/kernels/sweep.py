"""Heat-bath sweeps on any path."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.paths.interface import Path, Scratch, collect, prepare, spread, update
from gibbous.ising.kernels.vectors import keep_loops_rolled
from gibbous.runs.kernels.jit import inlined, lean_kernel


@lean_kernel
def prepare_rungs(path: Path, betas: NDArray[np.float64], constants: NDArray[np.uint32]) -> None:
    for rung in range(len(betas)):
        prepare(path, betas[rung], constants[rung])


@lean_kernel
def update_runs(
    path: Path, layout: Layout, scratch: Scratch, first: Any, last: int, beta: float, constants: Any, noise: Any
) -> None:
    keep_loops_rolled()
    update(path, layout, scratch, range(first, last), beta, constants, noise)


@inlined
def sweep(
    path: Path,
    layout: Layout,
    words: NDArray[np.uint32],
    rung: int,
    beta: float,
    constants: NDArray[np.uint32],
    noise: tuple[np.uint64, int, np.uint64],
    sweeps: int,
    scratch: Scratch,
) -> None:
    """Sweep a unit on a rung. `noise` is the key, the unit and the first sweep's tick."""
    key, unit, tick = noise
    spread(path, words, unit, rung, scratch.spins)
    for now in range(tick, tick + np.uint64(sweeps)):
        update_runs(path, layout, scratch, np.int64(0), len(path.runs) - 1, beta, constants, (key, unit, now))
    collect(path, words, unit, rung, scratch.spins)
