"""Where a series of counts keeps one level."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gibbous.stats.batches import Floats
from gibbous.stats.block_replicates import FEWEST_BLOCKS
from gibbous.stats.chains import FALSE_ALARM

_STANDARD_ERRORS = 5.0
_SAME_LEVEL = 0.04


def dispersion(counts: Floats) -> tuple[float, bool]:
    """Variance over mean, which is 1 for Poisson counts, and whether chance could hardly take it so far from 1."""
    index, dof = float(counts.var(ddof=1) / counts.mean()), len(counts) - 1
    return index, bool(min(special.chdtr(dof, dof * index), special.chdtrc(dof, dof * index)) < FALSE_ALARM / 100)


def main_level(counts: Floats, *, highest: bool = False) -> NDArray[np.bool_]:
    """Which of some equally long blocks are at the level that holds the most counts, or the highest that lasts."""
    gaps = np.abs(np.diff(np.sqrt(counts)))
    # A Poisson count's root has a standard deviation of ½. The median gap shows a larger one, whatever the steps.
    noise = max(0.5, float(np.median(gaps)) / 0.954)
    parts = _split(np.sqrt(counts), 0, noise)
    means, sizes = np.array([np.sqrt(counts[part]).mean() for part in parts]), np.array([len(part) for part in parts])
    alike = ~_differ(means[:, None], sizes[:, None], means, sizes, 0.6 * noise)
    totals, lengths = alike @ (sizes * means**2), alike @ sizes
    if highest:
        levels = np.where((totals > totals.max() / 10) & (lengths > FEWEST_BLOCKS), totals / lengths, 0)
        totals = totals * (levels >= (1 - _SAME_LEVEL) * levels.max())
    return np.repeat(alike[totals.argmax()], sizes)


def _differ(
    a: Floats, a_size: NDArray[np.int64], b: Floats, b_size: NDArray[np.int64], noise: float
) -> NDArray[np.bool_]:
    return np.abs(a - b) > np.maximum(_STANDARD_ERRORS * noise * np.sqrt(1 / a_size + 1 / b_size), _SAME_LEVEL * a / 2)


def _split(roots: Floats, first: int, noise: float) -> list[NDArray[np.int64]]:
    """Binary segmentation, at the stretch whose mean differs most plainly from the rest."""
    size, totals = len(roots), np.append(0.0, np.cumsum(roots))
    low, high = np.triu_indices(size + 1, 1)
    low, high = low[high - low < size], high[high - low < size]
    inside, width = totals[high] - totals[low], high - low
    means = inside / width, (totals[-1] - inside) / (size - width)
    plain = _differ(means[0], width, means[1], size - width, noise)
    if not plain.any():
        return [first + np.arange(size)]
    best = (plain * np.abs(means[0] - means[1]) * np.sqrt(width * (size - width))).argmax()
    cuts = np.unique([0, low[best], high[best], size])
    return [part for k in range(len(cuts) - 1) for part in _split(roots[cuts[k] : cuts[k + 1]], first + cuts[k], noise)]
