"""What every path does. A path is a named tuple of tables, and a kernel is compiled for each kind that it meets.

A path sweeps `path.chains` chains together, which is a unit. Between sweeps they are words (groups, rungs, sites),
with a bit for each chain. `path.runs` cuts a sweep into runs whose updates do not depend on each other.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.moves import LANES

Path: TypeAlias = Any

RUN = 64
"""Runs are cut at every multiple of this, where the stream of noise starts afresh."""

WIDTH = np.uint64(LANES)


class Scratch(NamedTuple):
    """Working memory. Threads that sweep one unit together share `spins` and nothing else."""

    spins: NDArray[Any]
    notes: NDArray[np.int16]  # room for three vectors for each row of a run
    stream: NDArray[np.uint64]  # the generator between runs

    @classmethod
    def around(cls, spins: NDArray[Any]) -> "Scratch":
        return cls(spins, aligned((RUN, 3 * LANES), np.int16), aligned((1, 32), np.uint64))


def aligned(shape: tuple[int, int], dtype: type[np.generic]) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.__array_interface__["data"][0] % 64
    return room[start : start + size].view(dtype).reshape(shape)


def runs_of(colours: NDArray[Any]) -> NDArray[np.uint32]:
    """Where each run starts, from where each colour does."""
    return np.union1d(colours, np.arange(0, colours[-1], RUN)).astype(np.uint32)


def spread(path: Path, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[Any]) -> None:
    """Copy a unit's states on a rung from `words` to `spins`."""


def collect(path: Path, words: NDArray[np.uint32], unit: int, rung: int, spins: NDArray[Any]) -> None:
    """The reverse."""


def prepare(path: Path, beta: float, constants: NDArray[np.uint32]) -> None:
    """Fill `constants`, of the size `path.constants_size`, with what updates at `beta` need."""


def update(
    path: Path, layout: Layout, scratch: Scratch, runs: range, beta: float, constants: Any, noise: tuple[Any, Any, Any]
) -> None:
    """Heat-bath updates of some runs. `noise` is the key, the unit and the tick."""
