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

    def no_surer_than_independent(self, count: Floats, total: Floats, squares: Floats) -> "Replicates":
        """Raise the errors of the first values, which are means, to what independent draws with these sums give."""
        least = np.zeros(len(self.value))
        least[: len(count)] = (squares - total**2 / count) / (count * (count - 1))
        # Stretching a value's own deviations leaves its correlations with the others as they were.
        factor = np.sqrt(np.maximum(least / self.stderr**2, 1.0))
        return replace(self, without=self.value + (self.without - self.value) * factor)

    def moved_to(self, value: Floats) -> "Replicates":
        """The same errors about a slightly different value."""
        return replace(self, value=value, without=self.without + (value - self.value))

    def _deviations(self) -> Floats:
        blocks = len(self.without)
        return np.concatenate([(self.without - self.without.mean(axis=0)) * np.sqrt(1 - 1 / blocks), self.shifts])

    @property
    def covariance(self) -> Floats:
        deviations = self._deviations()
        return deviations.T @ deviations

    @property
    def stderr(self) -> Floats:
        rounding = 16 * np.spacing(np.abs(self.value))
        stderr: Floats = np.hypot(np.sqrt((self._deviations() ** 2).sum(axis=0)), np.maximum(rounding, 1e-100))
        return stderr

    def estimate(self, ess: Any, *, dof: Any = np.inf, **details: Any) -> Estimate:
        """The estimates with their intervals, on no more than `dof` degrees of freedom."""
        return Estimate(self.value, self.stderr, ess, dof=np.minimum(len(self.without) - 1, dof), **details)


def block_count(series: Floats) -> int:
    """Into how many blocks to cut a series, so that each is much longer than its memory."""
    tau = integrated_time(series[None, None])[0][0] if len(series) > 2 * FEWEST_BLOCKS else np.inf
    blocks = len(series) / (_TAUS_A_BLOCK * (tau - 0.4)) if np.isfinite(tau) else MOST_BLOCKS
    return min(int(np.clip(blocks, FEWEST_BLOCKS, MOST_BLOCKS)), len(series))


def tail_dof(values: Floats) -> float:
    """The degrees of freedom behind a variance, which are few where a few values dominate it."""
    squares = np.square(values - values.mean())
    return float(2 * squares.sum() ** 2 / (squares @ squares)) if squares @ squares > 0 else np.inf
