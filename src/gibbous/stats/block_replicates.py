"""Joint error bars for functions of sums over the blocks of one long series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbous.stats.autocorrelation import integrated_time
from gibbous.stats.batches import Floats
from gibbous.stats.estimate import Estimate

MOST_BLOCKS, FEWEST_BLOCKS = 32, 5
_TAUS_A_BLOCK = 14
_LEAST_INFLATION = 1.08


@dataclass(frozen=True, eq=False)
class Replicates:
    """Some estimates, and what each becomes when one block of the data is left out (the block jackknife).

    Attributes:
        value: The estimates.
        without: The same, with a row for each block that was left out.
        shifts: A row for each further, independent source of error: what one standard error of it adds to `value`.

    >>> sums = np.array([[3.0, 1.0], [5.0, 2.0], [4.0, 1.0], [8.0, 4.0]])
    >>> Replicates.of(lambda total: total, sums).map(lambda total: total[0] / total[1]).estimate(ess=8)
    Estimate(2.5 ± 0.47, ess=8)
    """

    value: Floats
    without: Floats
    shifts: Floats

    @classmethod
    def of(cls, function: Callable[[Floats], Any], sums: Floats) -> "Replicates":
        """Apply `function` to the total of `sums`, whose first axis is the block."""
        total = sums.sum(axis=0)
        return cls(total, total - sums, np.zeros((0, *total.shape))).map(function)

    def map(self, function: Callable[[Floats], Any]) -> "Replicates":
        """A function of the estimates, with their joint uncertainty carried through."""
        value = np.asarray(function(self.value), dtype=np.float64)
        shifts = np.array([function(self.value + row) - value for row in self.shifts]).reshape(-1, *value.shape)
        return Replicates(value, np.array([function(row) for row in self.without]), shifts)

    def __getitem__(self, which: Any) -> "Replicates":
        return Replicates(self.value[which], self.without[:, which], self.shifts[:, which])

    def allowing(self, shift: Any) -> "Replicates":
        """Add a source of error that the scatter between blocks cannot show."""
        return replace(self, shifts=np.concatenate([self.shifts, np.broadcast_to(shift, (1, *self.value.shape))]))

    def inflated(self, factor: float) -> "Replicates":
        """Multiply the variance between blocks, for blocks that are not quite independent."""
        return replace(self, without=self.value + (self.without - self.value) * np.sqrt(factor))

    def moved_to(self, value: Floats) -> "Replicates":
        """The same errors about a slightly different value."""
        return replace(self, value=value, without=self.without + (value - self.value))

    def deviations(self) -> Floats:
        """Rows of independent errors, whose squares add up to the variance."""
        blocks = len(self.without)
        return np.concatenate([(self.without - self.without.mean(axis=0)) * np.sqrt(1 - 1 / blocks), self.shifts])

    @property
    def covariance(self) -> Floats:
        deviations = self.deviations()
        return deviations.T @ deviations

    @property
    def stderr(self) -> Floats:
        rounding = 16 * np.spacing(np.abs(self.value))
        stderr: Floats = np.hypot(np.sqrt((self.deviations() ** 2).sum(axis=0)), np.maximum(rounding, 1e-100))
        return stderr

    def estimate(self, ess: Any, *, dof: Any = np.inf, **details: Any) -> Estimate:
        """The estimates with their intervals, on no more than `dof` degrees of freedom."""
        return Estimate(self.value, self.stderr, ess, dof=np.minimum(len(self.without) - 1, dof), **details)


def blocking(series: Floats) -> tuple[int, float]:
    """Into how many blocks to cut a series so that each is much longer than its memory, and a factor on the variance.

    The factor makes up for what neighbouring blocks still share. A short series understates its memory, so it is never
    less than `_LEAST_INFLATION`.
    """
    tau = integrated_time(series[None, None])[0][0] if len(series) > 2 * FEWEST_BLOCKS else 0.5
    memory = (tau if np.isfinite(tau) else 0.5) - 0.4
    count = min(int(np.clip(len(series) / (_TAUS_A_BLOCK * memory), FEWEST_BLOCKS, MOST_BLOCKS)), len(series))
    return count, float(np.clip(1 + 2 * memory * count / len(series), _LEAST_INFLATION, 2.0))


def tail_dof(values: Floats) -> float:
    """The degrees of freedom behind a variance, which are few where a few values dominate it."""
    squares = np.square(values - values.mean())
    fourths = np.einsum("i,i", squares, squares)
    return float(2 * squares.sum() ** 2 / fourths) if fourths > 0 else np.inf
