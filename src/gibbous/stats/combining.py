"""Sums of independent estimates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gibbous.stats.estimate import Estimate


def weighted_sum(parts: Sequence[Estimate], weights: ArrayLike) -> Estimate:
    """Σ weight × part, with Satterthwaite's degrees of freedom.

    >>> weighted_sum([Estimate(1.0, 0.3, 100), Estimate(5.0, 0.4, 200)], [-1, 1])
    Estimate(4 ± 0.5, ess=100)
    """
    value, stderr, ess, dof = np.array([(part.value, part.stderr, part.ess, part.dof) for part in parts]).T
    total, errors = float(value @ np.asarray(weights)), stderr * np.asarray(weights)
    if not (error := math.hypot(*errors)):
        return Estimate.exact(total)
    doubt = float(((errors / error) ** 4 / dof).sum())
    return Estimate(total, error, ess.min(), dof=1 / doubt if doubt else math.inf)
