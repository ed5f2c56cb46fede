"""Directions in which the likelihood is far steeper than in the rest, such as those that trade one mode for another.

Near the maximum the curvature is the covariance of the moments in the data, so some rows of data show where they lie.
"""

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.learning.graph import Graph
from gibbous.ising.target import Floats

EXAMPLES = 256
_MOST_CELLS, _MOST_DIRECTIONS, _SOFT = 1 << 25, 48, 1.0


class Softener:
    """Shrinks the steepest directions. Applied to a slope and again to the move, it gives them Newton's step."""

    def __init__(self, graph: Graph, examples: NDArray[np.float32]) -> None:
        (i, j), examples = graph.ends, examples[: max(8, _MOST_CELLS // (graph.n + len(graph.ends[0])))]
        moments = np.hstack([examples, examples[:, i] * examples[:, j]])
        moments -= moments.mean(axis=0)
        curvatures, mixtures = np.linalg.eigh((moments @ moments.T).astype(np.float64) / len(moments))
        steep = np.flatnonzero(curvatures > _SOFT)[-_MOST_DIRECTIONS:]
        self._directions = (mixtures[:, steep] / np.sqrt(curvatures[steep] * len(moments))).T.astype("f4") @ moments
        self._cuts = (1 - np.sqrt(_SOFT / curvatures[steep])).astype(np.float32)

    def __call__(self, vector: Floats) -> Floats:
        return np.asarray(vector - (self._cuts * (self._directions @ vector.astype(np.float32))) @ self._directions)
