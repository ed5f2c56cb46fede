"""Intervals that reach further on one side, for positive quantities such as a response time near saturation.

A band is an array whose first axis holds the values, the low ends and the high ends of some 95% intervals.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gibbous.stats.batches import Floats
from gibbous.stats.estimate import Estimate
from gibbous.stats.unseen import widened


@dataclass(frozen=True, eq=False, repr=False)
class Lopsided(Estimate):
    """An estimate whose interval runs from `low` to `high`. `stderr` is that of an even interval of the same width.

    >>> Lopsided.of(np.array([2.0, 1.5, 4.0]), ess=100).ci95
    (1.5, 4.0)
    """

    low: Any = field(kw_only=True)
    high: Any = field(kw_only=True)

    @classmethod
    def of(cls, band: Floats, ess: float, labels: Sequence[Hashable] | None = None) -> "Lopsided":
        value, low, high = band if band.ndim > 1 else band.tolist()
        with np.errstate(invalid="ignore"):
            stderr = np.where(low == high, 0.0, np.subtract(high, low) / (2 * reach(np.inf)))
        return cls(value, stderr, ess, lowest=0.0, labels=labels, low=low, high=high)

    @property
    def ci95(self) -> tuple[Any, Any]:
        return self.low, self.high

    def rescaled(self, scale: float, shift: float = 0.0) -> "Lopsided":
        ends = scale * self.low + shift, scale * self.high + shift
        scaled: Any = super().rescaled(scale, shift)
        return replace(scaled, low=ends[scale < 0], high=ends[scale > 0])  # type: ignore[no-any-return]

    def at(self, position: int | NDArray[np.intp]) -> "Lopsided":
        band = np.array([self.value[position], self.low[position], self.high[position]])
        return self.of(band, self.ess[position])

    def __repr__(self) -> str:
        if np.ndim(self.value) or self.low == self.high:
            return super().__repr__()
        return f"Estimate({self.value:.6g}, 95%: {self.low:.4g} to {self.high:.4g})"


def reach(dof: Any) -> Any:
    """The standard errors from a value to each end of its interval."""
    return special.stdtrit(dof, 0.975)


def band_of(estimate: Estimate) -> Floats:
    return np.array([estimate.value, *estimate.ci95])


def joined(value: Floats, factors: Sequence[tuple[Any, Any]]) -> Floats:
    """The band of values with independent errors, whose logs add in quadrature on each side (after Zou and Donner).

    Each error is a pair of factors: those by which the two ends of its own interval move the values. A factor that is
    NaN is unknown, and leaves its side open.
    """
    down, up = np.zeros((2, *value.shape))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for pair in factors:
            logs = np.log(np.nan_to_num(np.broadcast_arrays(*pair, value)[:2], nan=np.inf, posinf=np.inf))
            down, up = down + np.minimum(logs.min(axis=0), 0) ** 2, up + np.maximum(logs.max(axis=0), 0) ** 2
        band = np.array([value, value * np.exp(-np.sqrt(down)), value * np.exp(np.sqrt(up))])
    return np.where(value == 0, 0.0, band)


def spanning(band: Floats, factors: Sequence[Floats]) -> Floats:
    """A band that also holds itself times each of some factors, for alternatives that the data leave open."""
    moved = [band, *(band * each for each in factors)]
    return np.array([band[0], np.fmin.reduce(moved)[1], np.fmax.reduce(moved)[2]])


def either_way(logs: Any) -> tuple[Any, Any]:
    """The pair of factors for an error that moves logs as far down as up."""
    with np.errstate(over="ignore"):
        return np.exp(-logs), np.exp(logs)


def share_error(level: float, draws: Any) -> Any:
    """Half the interval for the share of a law that lies below the quantile of some independent draws from it."""
    return reach(np.inf) * widened(level * (1 - level) / draws, 0.7, draws, 0.0)


def quantile(ordered: Floats, level: float, half: float) -> Floats:
    """The band of a quantile, from half the interval for the share of values below it (Woodruff, 1952)."""
    places = np.array([level, level - half, level + half]) * len(ordered)
    inside = ordered[np.clip(places.astype(int), 0, len(ordered) - 1)]
    return np.where(places < 0, 0.0, np.where(places >= len(ordered), np.inf, inside))


def gap(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The log of the first band's values over the second's, and its size in standard errors.

    Where the second is the larger, that size is taken between reciprocals, in which a response time is close to linear
    in the load.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(first[0] / second[0])
        above = logs / np.hypot(np.log(first[0] / first[1]), np.log(second[2] / second[0]))
        below = (1 / first[0] - 1 / second[0]) / np.hypot(1 / first[0] - 1 / first[2], 1 / second[1] - 1 / second[0])
    return logs, np.nan_to_num(np.where(logs > 0, above, below) * reach(np.inf), posinf=np.inf)


def pooled_dof(errors: Floats, dof: Floats) -> float:
    """The degrees of freedom of a sum of independent errors, by Satterthwaite's rule."""
    squares = errors**2
    return float(squares.sum() ** 2 / max((squares**2 / dof).sum(), 1e-300)) or np.inf
