"""Where a model's spins lie, if they form a lattice. Files do not say, so it is found from the labels or the graph."""

import math
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.model import Model

_EXAMINED_COUPLINGS, _MOST_NEIGHBOURS, _LONGEST_STEP, _MOST_STRIDES = 20_000, 32, 4, 3


def lattice_sites(model: Model) -> NDArray[np.intp] | None:
    """The column of the spin at each place of a lattice of 2 to 4 dimensions, with −1 for a hole; or None.

    >>> from gibbous.ising import lattice, ring
    >>> lattice_sites(lattice((4, 6))).shape, lattice_sites(ring(24))
    ((4, 6), None)
    """
    if (sites := _from_labels(model)) is not None:
        return sites
    if not model.n / 2 <= len(model.J) <= _MOST_NEIGHBOURS * model.n / 2:
        return None
    # Along each axis, many couplings join spins whose numbers differ by the axis's stride.
    common = np.flatnonzero(np.bincount(model.j - model.i) >= model.n / 4).tolist()
    strides = [stride for stride in common if 1 < stride < model.n and model.n % stride == 0]
    shapes = [
        tuple(outer // inner for inner, outer in pairwise((1, *chosen, model.n)))[::-1]
        for count in range(1, _MOST_STRIDES + 1)
        for chosen in combinations(strides, count)
    ]
    steps = {shape: _longest_step(model, shape) for shape in shapes if math.prod(shape) == model.n and 1 in common}
    # Steps that reach most of the way round would make a lattice of any small graph.
    fitting = [shape for shape, step in steps.items() if step == 1 or step <= min(_LONGEST_STEP + 1, min(shape) / 2)]
    return np.arange(model.n).reshape(min(fitting, key=steps.__getitem__)) if fitting else None


def _longest_step(model: Model, shape: tuple[int, ...]) -> int:
    """The most places that a coupling spans, summed over the axes, each of which may wrap round."""
    some = np.unique(np.linspace(0, len(model.J) - 1, _EXAMINED_COUPLINGS).astype(np.intp))
    apart = np.abs(np.subtract(np.unravel_index(model.i[some], shape), np.unravel_index(model.j[some], shape)))
    return int(np.minimum(apart, np.array(shape)[:, None] - apart).sum(axis=0).max())


def _from_labels(model: Model) -> NDArray[np.intp] | None:
    """Labels that are coordinates, as NetworkX gives a grid's nodes, and that fill half of their box or more."""
    size = len(first) if isinstance(first := model.variables[0], tuple) else 0
    if not 2 <= size <= _MOST_STRIDES + 1 or not all(
        isinstance(label, tuple) and len(label) == size and all(isinstance(x, int | np.integer) for x in label)
        for label in model.variables
    ):
        return None
    places = np.array(model.variables, np.float64)
    places -= places.min(axis=0)
    if (shape := places.max(axis=0) + 1).prod() > 2 * model.n or shape.min() < 2:
        return None
    sites = np.full(shape.astype(np.intp), -1, np.intp)
    sites[tuple(places.astype(np.intp).T)] = np.arange(model.n)
    return sites
