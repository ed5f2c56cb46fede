"""What is left of a model once some of its spins are held fixed."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import InputError
from gibbous.ising.model import Model

Clamp = Mapping[Hashable, int]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Conditioned:
    """A model's free spins, numbered from 0, and the couplings between them. There may be none.

    Attributes:
        held: For each of the model's spins, ±1 if it is clamped and 0 if it is free.
        free: The model's column for each free spin.
        inner: Which of the model's couplings join two free spins.
        i, j: The ends of those couplings.
    """

    model: Model
    held: NDArray[np.int8]
    free: Integers
    inner: NDArray[np.bool_]
    i: Integers
    j: Integers

    def terms(self, h: Floats, J: Floats, *, signed: bool = True) -> tuple[float, Floats]:
        """Turn weights on the whole model into a constant, and the free spins' fields followed by their couplings.

        With `signed=False` every clamped spin counts as +1, as bounds on the weights need.
        """
        if len(self.free) == self.model.n:
            return 0.0, np.concatenate([h, J])
        i, j, n = self.model.i, self.model.j, self.model.n
        held = self.held if signed else np.abs(self.held)
        fields = h + np.bincount(i, J * held[j], n) + np.bincount(j, J * held[i], n)
        constant = float((h * held).sum() + (J * held[i] * held[j]).sum())
        return constant, np.concatenate([fields[self.free], J[self.inner]])

    def filled(self, values: NDArray[Any], clamped: NDArray[Any]) -> NDArray[Any]:
        """Widen the last axis of `values` from the free spins to all, taking the others from `clamped`."""
        whole = np.empty((*values.shape[:-1], self.model.n), values.dtype)
        whole[...] = clamped
        whole[..., self.free] = values
        return whole


def condition(model: Model, clamp: Clamp | None) -> Conditioned:
    """Hold the spins that `clamp` names at its values, ±1 or 0/1."""
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; build a Model with ising.read or a Model.from_ method")
    if not isinstance(clamp, Mapping | None):
        raise InputError(f"clamp is a {type(clamp).__name__}; it must be a dict from label to ±1 or 0/1")
    held = np.zeros(model.n, np.int8)
    for label, value in (clamp or {}).items():
        if not isinstance(value, Real | np.bool_) or value not in (-1, 0, 1):
            raise InputError(f"clamp[{label!r}] is {value!r}; it must be ±1 or 0/1")
        held[model.index(label)] = 1 if value == 1 else -1
    if not clamp:
        ends = model.i.astype(np.int64), model.j.astype(np.int64)
        return Conditioned(model, held, np.arange(model.n), np.ones(len(model.J), np.bool_), *ends)
    is_free = held == 0
    number = np.cumsum(is_free) - 1
    inner = is_free[model.i] & is_free[model.j]
    return Conditioned(model, held, np.flatnonzero(is_free), inner, number[model.i[inner]], number[model.j[inner]])
