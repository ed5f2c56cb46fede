"""The model: fields and couplings on labelled spins."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from gibbous.errors import InputError
from gibbous.ising import checks
from gibbous.runs import records
from gibbous.text import NOTEBOOK_ROWS, Described, Description, counted

Vartype = Literal["spin", "binary"]

MAX_SPINS = 50_000_000
MAX_COUPLINGS = 500_000_000
# The error of a specific heat takes an energy's fourth power, which must stay finite in float64.
MAX_WEIGHT = 1e60


@dataclass(frozen=True)
class Objective:
    """What a model's source calls its goal, such as a cut: scale × energy + shift."""

    name: str = "energy"
    scale: float = 1.0
    shift: float = 0.0

    def of(self, energy: float) -> float:
        return self.scale * energy + self.shift


@dataclass(frozen=True, eq=False, repr=False)
class Model(Described):
    """An immutable, sparse Ising model: E(s) = offset + Σ h[i] s[i] + Σ J[k] s[i[k]] s[j[k]].

    Build one with a `from_` method or `ising.read`. A binary model is stored as the spin model with the same energies,
    where x = 1 is s = +1. Repeated pairs add up, in either order.

    Attributes:
        variables: The labels, in the column order of every array.
        h: The field on each spin.
        i, j, J: The couplings by position, with i < j, sorted, each pair once and no weight 0.
        vartype: Whether the weights were given for spins or for binary variables.
        objective: The energy in the source's own terms.
        format: The file format that was read, or None.

    >>> model = Model.from_qubo({("a", "a"): -1, ("b", "b"): -1, ("a", "b"): 3})
    >>> model.energy([[1, 0], [1, 1]]).tolist()
    [-1.0, 1.0]
    """

    variables: tuple[Hashable, ...]
    h: NDArray[np.float64]
    i: NDArray[np.int32]
    j: NDArray[np.int32]
    J: NDArray[np.float64]
    offset: float = 0.0
    vartype: Vartype = "spin"
    objective: Objective = Objective()
    format: str | None = None

    @classmethod
    def from_edges(
        cls,
        n: int,
        i: ArrayLike,
        j: ArrayLike,
        J: ArrayLike,
        h: ArrayLike | None = None,
        *,
        offset: float = 0.0,
        vartype: Vartype = "spin",
        variables: Iterable[Hashable] | None = None,
    ) -> "Model":
        """Build from arrays of positions 0 to n − 1 and their weights. One number serves for all of `J` or `h`.

        A binary variable paired with itself is a linear term; a spin paired with itself is refused.
        """
        n = checks.whole("the number of spins", n, 1)
        if vartype not in ("spin", "binary"):
            raise InputError(f"vartype is {vartype!r}; it must be 'spin' or 'binary'")
        check_size(n, np.size(i))
        labels = _labels(variables, n)
        first, second = _positions("i", i, n), _positions("j", j, n)
        if len(first) != len(second):
            raise InputError(f"i has {len(first)} entries and j has {len(second)}; they must pair up")
        weights, fields = _weights("J", J, len(first)), _weights("h", 0.0 if h is None else h, n)
        constant = float(_weights("offset", offset, 1)[0])

        if (loops := first == second).any():
            if vartype == "spin":
                raise InputError(f"spin {labels[first[loops][0]]!r} is coupled to itself; give a field in h instead")
            fields += np.bincount(first[loops], weights[loops], n)
            first, second, weights = first[~loops], second[~loops], weights[~loops]
        first, second, weights = _merged(n, first, second, weights)
        if vartype == "binary":
            weights /= 4
            constant += float(fields.sum() / 2 + weights.sum())
            fields = fields / 2 + np.bincount(first, weights, n) + np.bincount(second, weights, n)
        for array in (fields, first, second, weights):
            checks.frozen(array)
        return cls(labels, fields, first, second, weights, constant, vartype)

    @classmethod
    def from_ising(cls, h: Any, J: Any, offset: float = 0.0) -> "Model":
        """Build from fields (a dict by label, a sequence or None) and couplings (a dict by pair, or a matrix).

        A dense or SciPy matrix means Σ J[a, b] s[a] s[b] over all its entries, as in dimod. So give one triangle, or
        halve a symmetric matrix.
        """
        return cls._from_terms(h, J, offset, "spin")

    @classmethod
    def from_qubo(cls, Q: Any, offset: float = 0.0) -> "Model":
        """Build from Σ Q[a, b] x[a] x[b] over all entries of a dict by pair, or of a dense or SciPy matrix."""
        return cls._from_terms(None, Q, offset, "binary")

    @classmethod
    def from_bqm(cls, bqm: Any) -> "Model":
        """Build from a `dimod.BinaryQuadraticModel`, keeping its variables' order."""
        variables = list(bqm.variables)
        h, (i, j, J), offset = bqm.to_numpy_vectors(variable_order=variables)
        vartype = bqm.vartype.name.lower()
        return cls.from_edges(len(variables), i, j, J, h, offset=offset, vartype=vartype, variables=variables)

    @classmethod
    def from_networkx(
        cls, graph: Any, *, weight: str = "weight", field: str = "h", vartype: Vartype = "spin"
    ) -> "Model":
        """Build from a NetworkX graph: couplings from the edges' `weight`, fields from the nodes' `field`.

        Where no edge has a weight, each counts 1. A node with no field has 0.
        """
        edges = list(graph.edges(data=weight))
        missing = [(u, v) for u, v, w in edges if w is None]
        if 0 < len(missing) < len(edges):
            raise InputError(f"edge {missing[0]!r} has no {weight!r}, though others do; give every edge one")
        pairs = [((u, v), 1.0 if w is None else w) for u, v, w in edges]
        return cls._from_pairs(dict(graph.nodes(data=field, default=0.0)), pairs, 0.0, vartype)

    @classmethod
    def _from_terms(cls, linear: Any, quadratic: Any, offset: float, vartype: Vartype) -> "Model":
        if isinstance(quadratic, Mapping):
            if not isinstance(linear, Mapping):
                linear = {} if linear is None else dict(enumerate(np.atleast_1d(checks.numbers("h", linear))))
            return cls._from_pairs(linear, quadratic.items(), offset, vartype)
        matrix: Any = quadratic if sparse.issparse(quadratic) else checks.numbers("matrix", quadratic)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"the matrix has shape {matrix.shape}; it must be square")
        n, entries = matrix.shape[0], sparse.coo_array(matrix)
        if isinstance(linear, Mapping):
            linear = np.bincount(_positions("h's keys", list(linear), n), checks.numbers("h", [*linear.values()]), n)
        used = entries.data != 0
        i, j, J = entries.row[used], entries.col[used], entries.data[used]
        return cls.from_edges(n, i, j, J, linear, offset=offset, vartype=vartype)

    @classmethod
    def _from_pairs(
        cls, linear: Mapping[Any, Any], pairs: Iterable[tuple[Any, Any]], offset: float, vartype: Vartype
    ) -> "Model":
        """Variables take the order in which they first appear, except that 0 to n − 1 keep their own."""
        ends: list[Hashable] = []
        weights = []
        for pair, weight in pairs:
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise InputError(f"a coupling's key is {pair!r}; it must be a pair of labels")
            ends += pair
            weights.append(weight)
        labels = list(dict.fromkeys([*linear, *ends]))
        if set(labels) == set(range(len(labels))):
            labels.sort()
        position = {label: k for k, label in enumerate(labels)}
        at = np.array([position[label] for label in ends], dtype=np.int64)
        h = [linear.get(label, 0.0) for label in labels]
        return cls.from_edges(
            len(labels), at[::2], at[1::2], weights, h, offset=offset, vartype=vartype, variables=labels
        )

    @property
    def n(self) -> int:
        """The number of spins."""
        return len(self.variables)

    @cached_property
    def couplings(self) -> "sparse.csr_array[np.float64]":
        """The symmetric matrix with J at (i, j) and at (j, i), so that the local fields are h + couplings @ s."""
        upper = sparse.csr_array((self.J, (self.i, self.j)), shape=(self.n, self.n))
        both = sparse.csr_array(upper + upper.T)
        for array in (both.data, both.indices, both.indptr):
            checks.frozen(array)
        return both

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the labels in order and of every weight. It is the same in every release."""
        return records.digest(
            (records.as_text(self.variables), self.h + 0.0, self.i, self.j, self.J, self.offset + 0.0)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The kernels trust a model, so one that was stored is checked first."""
        n = len(state["variables"])
        arrays: dict[str, Any] = {name: checks.numbers(name, state[name]) for name in ("h", "J")}
        arrays |= {name: _positions(name, state[name], n) for name in ("i", "j")}
        if arrays["h"].shape != (n,) or not arrays["i"].shape == arrays["j"].shape == arrays["J"].shape:
            raise InputError("the model's arrays do not fit each other")
        state.update({name: checks.frozen(array) for name, array in arrays.items()})
        type(self).__init__(self, **state)

    @cached_property
    def _position(self) -> dict[Hashable, int]:
        return {label: k for k, label in enumerate(self.variables)}

    def index(self, variable: Hashable) -> int:
        """The column of a variable, by its label."""
        try:
            return self._position[variable]
        except (KeyError, TypeError):
            first = ", ".join(map(repr, self.variables[:3]))
            raise InputError(f"the model has no variable {variable!r}; its labels begin {first}") from None

    def energy(self, states: ArrayLike) -> Any:
        """The energy of one state (a float) or of each in an array of them, given as ±1 or 0/1."""
        spins = checks.spins("states", states, self.n)
        rows = spins.reshape(-1, self.n)
        energies = np.empty(len(rows))
        step = 1 + (1 << 20) // self.n
        for start in range(0, len(rows), step):
            s = rows[start : start + step].T.astype(np.float64, order="C")
            energies[start : start + step] = (s * (self.h[:, None] + (self.couplings @ s) * 0.5)).sum(axis=0)
        energies += self.offset
        return energies.reshape(spins.shape[:-1]) if spins.ndim > 1 else float(energies[0])

    def as_given(self, states: NDArray[np.int8]) -> NDArray[np.int8]:
        """±1 states in the source's own values, which are 0 and 1 for a binary model."""
        return states if self.vartype == "spin" else (states > 0).astype(np.int8)

    @property
    def size(self) -> str:
        """How many variables and couplings there are, in words."""
        kind = "spin" if self.vartype == "spin" else "binary variable"
        return f"{counted(self.n, kind)}, {counted(len(self.J), 'coupling')}"

    def describe(self, most: int = NOTEBOOK_ROWS) -> Description:
        from gibbous.ising.describing import describe_model

        return describe_model(self, most)

    def __repr__(self) -> str:
        return f"Model({self.size})"


def check_size(spins: int, couplings: int) -> None:
    """Refuse a model past the size limits, before any memory is spent on it."""
    for count, limit, name in ((spins, MAX_SPINS, "spins"), (couplings, MAX_COUPLINGS, "couplings")):
        if count > limit:
            raise InputError(f"{count:,} {name} pass the limit of {limit:,}")


def _labels(variables: Iterable[Hashable] | None, n: int) -> tuple[Hashable, ...]:
    if variables is None or isinstance(variables, range):
        labels: tuple[Hashable, ...] = tuple(range(n) if variables is None else variables)
        distinct = len(labels)
    else:
        labels = tuple(variables)
        distinct = len(set(labels))
    if not len(labels) == distinct == n:
        raise InputError(f"variables has {len(labels)} labels, {distinct} of them distinct; {n} spins need one each")
    return labels


def _positions(name: str, values: ArrayLike, n: int) -> NDArray[np.int32]:
    array = checks.numbers(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}; it must be a flat array of positions")
    if (bad := (array < 0) | (array >= n) | (array != np.floor(array))).any():
        k = int(bad.argmax())
        raise InputError(f"{name}[{k}] is {array[k]:.15g}; positions are whole numbers from 0 to {n - 1}")
    return array.astype(np.int32)


def _weights(name: str, values: ArrayLike, count: int) -> NDArray[np.float64]:
    array = checks.numbers(name, values)
    if array.shape not in ((), (count,)):
        raise InputError(f"{name} has shape {array.shape}; it must be one number or {count} of them")
    if (largest := np.abs(array).max(initial=0.0)) > MAX_WEIGHT:
        raise InputError(f"{name} holds a weight of size {largest:g}, past the limit of {MAX_WEIGHT:g}; rescale it")
    return np.broadcast_to(array, count).copy()


def _merged(
    n: int, i: NDArray[np.int32], j: NDArray[np.int32], J: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
    """Each pair once, smaller position first, without the pairs whose weights cancel."""
    upper = sparse.csr_array((J, (np.minimum(i, j), np.maximum(i, j))), shape=(n, n))
    upper.eliminate_zeros()
    entries = upper.tocoo()
    return entries.row.astype(np.int32), entries.col.astype(np.int32), entries.data
