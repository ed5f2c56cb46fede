"""Threads that sweep one unit together, where there are too few units to give each thread its own.

A colour is cut into pieces. A thread waits until the colours before the next piece are done, and then takes and
updates it. So a thread that starts late, or never, holds nobody up.
"""

import time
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

_PIECE_NS, _PATIENCE, _NAP_S = 5e3, 200_000, 1e-3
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
            pieces, scratch = (self._cuts, self._waits, board), Scratch.around(spins)
            while not _take_pieces(path, self._layout, scratch, beta, constants, noise, sweeps, pieces):
                time.sleep(_NAP_S)  # The thread that is awaited has lost its core, and may need this one.

        _spread(path, words, noise[1], spins)
        share_out(work, self.size, self.size)
        _collect(path, words, noise[1], spins)


def _counter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic  # type: ignore[untyped-decorator]
def _look_at(_: Any, board: Any, index: Any) -> Any:
    """A counter that threads share. What others wrote before they counted it up can then be seen."""

    def build(context: Any, builder: Any, *rest: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, *rest), "acquire", 8, typ=ir.IntType(64))

    return types.int64(board, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def _count_up_from(_: Any, board: Any, index: Any, value: Any) -> Any:
    """Add 1 to such a counter if it still has this value, and say whether it had."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, old = _counter(context, builder, signature, values), values[2]
        return builder.extract_value(
            builder.cmpxchg(place, old, builder.add(old, old.type(1)), "acq_rel", "acquire"), 1
        )

    return types.boolean(board, types.intp, types.int64), build


@lean_kernel
def _take_pieces(
    path: Path, layout: Layout, scratch: Scratch, beta: float, constants: Any, noise: Any, sweeps: int, pieces: Any
) -> bool:
    """Update pieces, and return True when none is left or False after a long wait."""
    (key, unit, tick), (cuts, waits, board) = noise, pieces
    while True:
        ticket = _look_at(board, _TAKEN)
        sweep, piece = divmod(ticket, len(waits))
        if sweep >= sweeps:
            return True
        patience = _PATIENCE
        while _look_at(board, _DONE) < sweep * len(waits) + waits[piece]:
            patience -= 1
            if not patience:
                return False
        if _count_up_from(board, _TAKEN, ticket):
            now = key, unit, tick + np.uint64(sweep)
            update_runs(path, layout, scratch, cuts[piece], cuts[piece + 1], beta, constants, now)
            while not _count_up_from(board, _DONE, _look_at(board, _DONE)):
                pass


@lean_kernel
def _spread(path: Path, words: Any, unit: int, spins: Any) -> None:
    spread(path, words, unit, 0, spins)


@lean_kernel
def _collect(path: Path, words: Any, unit: int, spins: Any) -> None:
    collect(path, words, unit, 0, spins)
