"""Threads that sweep one unit together, where there are too few units to give each thread its own.

A colour is cut into pieces. A thread takes the next piece, waits until those of the colours before it are done, and
updates it. So a thread that starts late, or never, holds nobody up.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout
from gibbous.ising.kernels.paths.interface import Path, Scratch, collect, spread
from gibbous.ising.kernels.paths.sites import Sites
from gibbous.ising.kernels.sweep import update_runs
from gibbous.runs.kernels.jit import lean_kernel
from gibbous.runs.workers import share_out

_PIECE_NS = 5e3
_TAKEN, _DONE = 0, 16  # two counters, on cache lines of their own


class Team:
    def __init__(self, path: Path, layout: Layout, threads: int) -> None:
        self._path, self._layout = path, layout
        colours = path.firsts.searchsorted(layout.colours) if isinstance(path, Sites) else layout.colours
        length = max(1, int(_PIECE_NS * len(path.runs) / path.sweep_ns))
        cuts = [np.arange(*ends, length) for ends in pairwise(path.runs.searchsorted(colours))]
        self._cuts, counts = np.concatenate([*cuts, [len(path.runs) - 1]]), [len(part) for part in cuts]
        self._waits = np.repeat(np.cumsum(counts) - counts, counts)
        self.size = min(threads, len(self._waits) // (2 * len(counts)))

    @staticmethod
    def may_suit(path: Path, layout: Layout) -> bool:
        return bool(path.sweep_ns >= 4 * _PIECE_NS * len(layout.colours))

    def sweep(self, words: Any, beta: float, constants: Any, noise: Any, sweeps: int, spins: NDArray[Any]) -> None:
        """As `sweep.sweep` does on the first rung."""
        path, board = self._path, np.zeros(2 * _DONE, np.int64)

        def work(*_: int) -> None:
            pieces = self._cuts, self._waits, board
            _take_pieces(path, self._layout, Scratch.around(spins), beta, constants, noise, sweeps, pieces)

        _spread(path, words, noise[1], spins)
        share_out(work, self.size, self.size)
        _collect(path, words, noise[1], spins)


@intrinsic  # type: ignore[untyped-decorator]
def _count_up(_: Any, board: Any, index: Any) -> Any:
    """Add 1 to a counter that threads share, and return what it was."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(board)(context, builder, values[0]).data, [values[1]])
        return builder.atomic_rmw("add", place, ir.IntType(64)(1), "acq_rel")

    return types.int64(board, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def _look_at(_: Any, board: Any, index: Any) -> Any:
    """Such a counter's value. What other threads wrote before they counted can then be seen."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(board)(context, builder, values[0]).data, [values[1]])
        return builder.load_atomic(place, "acquire", 8, typ=ir.IntType(64))

    return types.int64(board, types.intp), build


@lean_kernel
def _take_pieces(
    path: Path, layout: Layout, scratch: Scratch, beta: float, constants: Any, noise: Any, sweeps: int, pieces: Any
) -> None:
    (key, unit, tick), (cuts, waits, board) = noise, pieces
    while True:
        sweep, piece = divmod(_count_up(board, _TAKEN), len(waits))
        if sweep >= sweeps:
            return
        while _look_at(board, _DONE) < sweep * len(waits) + waits[piece]:
            pass
        now = key, unit, tick + np.uint64(sweep)
        update_runs(path, layout, scratch, cuts[piece], cuts[piece + 1], beta, constants, now)
        _count_up(board, _DONE)


@lean_kernel
def _spread(path: Path, words: Any, unit: int, spins: Any) -> None:
    spread(path, words, unit, 0, spins)


@lean_kernel
def _collect(path: Path, words: Any, unit: int, spins: Any) -> None:
    collect(path, words, unit, 0, spins)
