"""Between the kernels' words (a bit for each chain) and rows (a bit for each spin, in the model's order)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.vectors import Vector, load, to_word, view
from gibbous.runs.kernels.jit import inlined, kernel


@inlined
def _column(square: Vector, bit: int) -> Any:
    """One bit of each of 32 words."""
    return to_word(view(square << (31 - bit), np.int32) < 0)


@kernel
def to_rows(words: NDArray[np.uint32], site_of: NDArray[np.int32], rows: NDArray[np.uint32], first: int) -> None:
    """Write words (draws, groups, sites) into rows (chains, draws, 32-spin pieces), from the draw `first` on."""
    square = np.empty(LANES, np.uint32)
    for draw in range(words.shape[0]):
        for group in range(words.shape[1]):
            for piece in range(rows.shape[2]):
                for k in range(LANES):
                    column = piece * LANES + k
                    square[k] = words[draw, group, site_of[column]] if column < len(site_of) else 0
                whole = load(square, 0, LANES)
                for lane in range(min(LANES, len(rows) - group * LANES)):
                    rows[group * LANES + lane, first + draw, piece] = _column(whole, lane)


@kernel
def to_words(rows: NDArray[np.uint32], first: int, site_of: NDArray[np.int32], words: NDArray[np.uint32]) -> None:
    """The reverse. Lanes past the last chain get 0."""
    square = np.empty(LANES, np.uint32)
    for draw in range(words.shape[0]):
        for group in range(words.shape[1]):
            for piece in range(rows.shape[2]):
                for lane in range(LANES):
                    chain = group * LANES + lane
                    square[lane] = rows[chain, first + draw, piece] if chain < len(rows) else 0
                whole = load(square, 0, LANES)
                for k in range(min(LANES, len(site_of) - piece * LANES)):
                    words[draw, group, site_of[piece * LANES + k]] = _column(whole, k)
