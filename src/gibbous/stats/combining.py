"""Sums of independent estimates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gibbous.stats.estimate import Estimate


def stacked(parts: Sequence[Estimate]) -> Estimate:
    """Single estimates as one array estimate."""
    return Estimate(*np.array([(part.value, part.stderr, part.ess, part.tau_int, part.dof) for part in parts]).T)


def weighted_sum(parts: Estimate | Sequence[Estimate], weights: ArrayLike) -> Estimate:
    """Σ weight × part, with Satterthwaite's degrees of freedom.

    >>> weighted_sum([Estimate(1.0, 0.3, 100), Estimate(5.0, 0.4, 200)], [-1, 1])
    Estimate(4 ± 0.5, ess=100)
    """
    parts = parts if isinstance(parts, Estimate) else stacked(parts)
    total, errors = float((parts.value * weights).sum()), parts.stderr * weights
    if not (error := float(np.linalg.norm(errors))):
        return Estimate.exact(total)
    doubt = float(((errors / error) ** 4 / parts.dof).sum())
    return Estimate(total, error, parts.ess.min(), dof=1 / doubt if doubt else math.inf)
