"""The graph of a machine: which units it has, which of them are hidden, and which pairs are coupled."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gibbous.errors import InputError, TooLarge
from gibbous.ising import checks
from gibbous.ising.learning.data import Data
from gibbous.ising.model import Model
from gibbous.ising.target import Floats

MAX_COUPLINGS = 20_000_000
Labels = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """A model whose weights mean nothing. The visible units come first, in the order of the data's columns.

    Weights and moments on it are one array: an entry for each unit, and then one for each edge.
    """

    blank: Model
    visible: int

    @property
    def n(self) -> int:
        return self.blank.n

    @property
    def ends(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self.blank.i, self.blank.j

    def model(self, weights: Floats) -> Model:
        return replace(self.blank, h=checks.frozen(weights[: self.n].copy()), J=checks.frozen(weights[self.n :].copy()))

    def uncentred(self, centred: Floats, centre: Floats) -> Floats:
        """Plain weights, from couplings and the fields that units feel when their neighbours are at the `centre`."""
        n, (i, j), J = self.n, self.ends, centred[self.n :]
        return np.append(centred[:n] - np.bincount(i, J * centre[j], n) - np.bincount(j, J * centre[i], n), J)

    def name(self, k: int) -> str:
        """What the entry `k` of an array of moments is the mean of."""
        labels = self.blank.variables
        if k < self.n:
            return repr(labels[k])
        return " × ".join(repr(labels[ends[k - self.n]]) for ends in self.ends)


def read_graph(graph: Any, hidden: Any, data: Data) -> Graph:
    """Match a graph's nodes with the data's columns. No node becomes hidden unless `hidden` says so."""
    width, named = data.spins.shape[1], _hidden_labels(hidden)
    count = checks.whole("hidden", hidden, 0, MAX_COUPLINGS) if named is None else len(named)
    nodes, pairs = _nodes_and_pairs(graph, data)
    visible = data.labels or _labels_by_position(graph, nodes, named or (), width, count)
    if both := set(named or ()) & set(visible):
        raise InputError(f"{both.pop()!r} is both a column of the data and hidden; drop the column to hide it")
    shown = set(visible)
    unseen = tuple(node for node in nodes if node not in shown)
    added: Labels = ()
    if not unseen:
        added = _fresh_labels(visible, count) if named is None else named
    elif len(unseen) != count or (named is not None and set(named) != set(unseen)):
        stray = next((node for node in unseen if node not in (named or ())), None)
        if stray is None:
            raise InputError(f"hidden names {(set(named or ()) - set(unseen)).pop()!r}, which is not in the graph")
        raise InputError(
            f"the graph's node {stray!r} is not a column of the data, whose columns begin "
            f"{', '.join(map(repr, visible[:3]))}; name the columns with variables=, or list it in hidden="
        )
    labels = (*visible, *unseen, *added)
    complete = graph is None and not added
    if (edges := len(pairs) + width * len(added) + complete * width * (width - 1) // 2) > MAX_COUPLINGS:
        message = f"{edges:,} couplings pass the limit of {MAX_COUPLINGS:,} for a fit; give a sparser graph"
        raise TooLarge(message, couplings=edges)
    position = {label: k for k, label in enumerate(labels)}
    given = np.array([position[label] for label in chain.from_iterable(pairs)], np.int64).reshape(-1, 2).T
    across = np.stack(np.meshgrid(np.arange(width), width + np.arange(len(added)))).reshape(2, -1)
    i, j = np.triu_indices(width, 1) if complete else np.hstack([given, across])
    return Graph(replace(Model.from_edges(len(labels), i, j, 1.0, variables=labels), vartype=data.vartype), width)


def _hidden_labels(hidden: Any) -> Labels | None:
    if isinstance(hidden, str) or not isinstance(hidden, Iterable):
        return None
    return tuple(dict.fromkeys(hidden))


def _nodes_and_pairs(graph: Any, data: Data) -> tuple[Labels, list[tuple[Hashable, ...]]]:
    if graph is None:
        return (), []
    if hasattr(graph, "to_numpy_vectors"):
        return tuple(graph.variables), list(graph.quadratic)
    if isinstance(graph, Model):
        labels = graph.variables
        return labels, [(labels[a], labels[b]) for a, b in zip(graph.i.tolist(), graph.j.tolist(), strict=True)]
    if hasattr(graph, "nodes") and hasattr(graph, "edges"):
        return tuple(graph.nodes), list(graph.edges())
    labels = data.labels or tuple(range(data.spins.shape[1]))
    if hasattr(graph, "columns") and hasattr(graph, "to_numpy"):
        labels, graph = tuple(graph.columns), graph.to_numpy()
    if getattr(graph, "shape", None) == (len(labels),) * 2 and (len(labels) != 2 or sparse.issparse(graph)):
        return labels, [(labels[a], labels[b]) for a, b in _entries(graph)]
    with suppress(TypeError):
        pairs = [tuple(pair) for pair in (graph.tolist() if isinstance(graph, np.ndarray) else graph)]
        if all(len(pair) == 2 for pair in pairs):
            return tuple(dict.fromkeys(chain.from_iterable(pairs))), pairs
    raise InputError(
        f"graph is {graph!r:.60}; it must be pairs of labels, a NetworkX graph, a square matrix or a Model"
    )


def _entries(matrix: Any) -> set[tuple[int, int]]:
    entries = {(a, b) for a, b in zip(*(ends.tolist() for ends in matrix.nonzero()), strict=True) if a != b}
    if len({a < b for a, b in entries}) > 1 and entries != {(b, a) for a, b in entries}:
        raise InputError("graph is a square matrix whose pattern is neither symmetric nor triangular; give pairs")
    return entries


def _labels_by_position(graph: Any, nodes: Labels, named: Labels, width: int, hidden: int) -> Labels:
    """An array's columns are a model's variables in order. Other graphs' nodes must leave no doubt of their order."""
    seen = tuple(node for node in nodes if node not in named)
    fits = len(seen) == width or (not named and len(seen) == width + hidden)
    if hasattr(graph, "variables"):
        if not fits:
            raise InputError(
                f"data has {width} columns and the model {len(nodes)} variables, of which {hidden} are hidden; "
                "give a column for each of the others"
            )
        return seen[:width]
    if hasattr(graph, "nodes") and fits and set(seen) != set(range(len(seen))):
        with suppress(TypeError):
            if list(seen[:width]) == sorted(seen[:width]):  # type: ignore[type-var]
                return seen[:width]
    return tuple(range(width))


def _fresh_labels(visible: Labels, count: int) -> Labels:
    """Numbers go on where the columns' numbers end. Otherwise the labels are h0, h1, …"""
    if all(isinstance(label, Integral) for label in visible):
        first = 1 + int(max(visible))  # type: ignore[type-var, call-overload]
        return tuple(range(first, first + count))
    prefix = "h"
    while set(labels := tuple(f"{prefix}{k}" for k in range(count))) & set(visible):
        prefix += "_"
    return labels
