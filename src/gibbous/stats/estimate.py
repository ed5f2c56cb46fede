"""A number, or an array of numbers, with its error bar."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import special

from gibbous.errors import InputError
from gibbous.stats.frames import Columns, Framed, figure_columns, label_column
from gibbous.text import NOTEBOOK_ROWS, Description, Table, label_texts, more_rows

_FIGURES = ("value", "stderr", "ess", "tau_int", "dof", "lowest", "highest")


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Framed):
    """A mean with its standard error and 95% interval.

    Each figure is a float, or a read-only array where the question has many answers. An array estimate is indexed by
    label if it has labels, and by position if not.

    Attributes:
        value: The estimate.
        stderr: Its standard error; 0 only where the value is exact.
        ess: How many independent draws would give this standard error.
        tau_int: The integrated autocorrelation time in draws, ½ + Σ ρ(k); ½ for independent draws.
        dof: Degrees of freedom of the Student's t interval.
        lowest, highest: What the quantity can be at all. The interval is cut to this range.

    >>> Estimate(0.5, 0.1, ess=25).covers(0.6)
    True
    """

    value: Any
    stderr: Any
    ess: Any
    tau_int: Any = 0.5
    dof: Any = np.inf
    lowest: Any = -np.inf
    highest: Any = np.inf
    labels: Sequence[Hashable] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        shape = np.shape(self.value)
        for name in _FIGURES:
            figure = np.broadcast_to(np.asarray(getattr(self, name), dtype=np.float64), shape)
            object.__setattr__(self, name, figure if shape else float(figure))

    @classmethod
    def exact(cls, value: ArrayLike, *, labels: Sequence[Hashable] | None = None) -> "Estimate":
        """Wrap a value that was computed and not sampled."""
        return cls(value, 0.0, np.inf, labels=labels)

    @cached_property
    def ci95(self) -> tuple[Any, Any]:
        """The ends of the 95% interval, as (low, high)."""
        dof, where = np.unique(self.dof, return_inverse=True)
        half = special.stdtrit(dof, 0.975)[where].reshape(np.shape(self.value)) * self.stderr
        low, high = np.maximum(self.value - half, self.lowest), np.minimum(self.value + half, self.highest)
        return (low, high) if np.ndim(low) else (float(low), float(high))

    def covers(self, truth: ArrayLike) -> Any:
        """Whether the 95% interval holds `truth`: a bool, or an array of them."""
        low, high = self.ci95
        inside = (low <= np.asarray(truth)) & (np.asarray(truth) <= high)
        return inside if np.ndim(inside) else bool(inside)

    def rescaled(self, scale: float, shift: float = 0.0) -> "Estimate":
        """The estimate of scale × quantity + shift, for a scale that is not 0."""
        ends = (scale * self.lowest + shift, scale * self.highest + shift)
        return replace(
            self,
            value=scale * self.value + shift,
            stderr=abs(scale) * self.stderr,
            lowest=np.minimum(*ends),
            highest=np.maximum(*ends),
        )

    def at(self, position: int | NDArray[np.intp]) -> "Estimate":
        """One answer of an array estimate by its position, or several by theirs."""
        return Estimate(*(getattr(self, name)[position] for name in _FIGURES))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {label: k for k, label in enumerate(range(len(self)) if self.labels is None else self.labels)}

    def __getitem__(self, label: Hashable) -> "Estimate":
        if label not in self._positions:
            raise InputError(f"nothing in this estimate is labelled {label!r}; .at(k) takes a position")
        return self.at(self._positions[label])

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Estimate"]:
        return map(self.at, range(len(self)))

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value, dtype=dtype, copy=True if np.ndim(self.value) == 0 else copy)

    def row(self, name: str) -> list[str]:
        """A name, one estimate and its interval as cells of text, rounded to two digits of the standard error."""
        if self.stderr == 0:
            return [name, f"{self.value:.10g}", "exact"]
        if not math.isfinite(self.stderr):
            return [name, "undefined"]
        decimals = max(0, 1 - math.floor(math.log10(self.stderr)))
        spec, error_spec = (f"z.{decimals}f",) * 2 if decimals < 10 else ("z.10g", ".1g")
        low, high = self.ci95
        return [name, f"{self.value:{spec}} ± {self.stderr:{error_spec}}", f"95%: {low:{spec}} to {high:{spec}}"]

    def _frame(self) -> Columns:
        return ({} if self.labels is None else {"label": label_column(self.labels)}) | figure_columns([self])

    def _repr_html_(self) -> str | None:
        if np.ndim(self.value) != 1:
            return None
        names = label_texts((self.labels or range(len(self)))[:NOTEBOOK_ROWS])
        rows = [self.at(k).row(name) for k, name in enumerate(names)] + more_rows(len(self) - NOTEBOOK_ROWS)
        return Description("Estimates", None, [Table(rows)]).html()

    def __repr__(self) -> str:
        if np.ndim(self.value):
            return f"Estimate({self.value.size} values, largest stderr {self.stderr.max(initial=0.0):.2g})"
        if self.stderr == 0:
            return f"Estimate({self.value:.10g}, exact)"
        return f"Estimate({self.value:.6g} ± {self.stderr:.2g}, ess={self.ess:.0f})"
