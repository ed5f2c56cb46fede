"""What the shots of an event model measured."""

from typing import TYPE_CHECKING

import numpy as np

from gibbous.events import Replications
from gibbous.report.axes import short, titled, whole_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_shots(result: Replications, ax: "Axes | None" = None, *, measure: str) -> "Axes":
    """One measure's scatter over the shots, less the baseline's if there is one, and its mean with the 95% interval."""
    mean, values = result[measure], result.per_shot(measure)
    if result.baseline is not None:
        values = values - result.baseline.per_shot(measure)
    change = "Change from the baseline" if result.baseline is not None else "Value"
    ax = titled(ax, short(measure), f"{change} in a shot", "Shots")
    ax.hist(values[np.isfinite(values)], min(40, 1 + int(len(values) ** 0.5)), color="C0", alpha=0.55, rwidth=0.9)
    if np.isfinite(mean.stderr):
        ax.axvspan(*mean.ci95, color="C1", alpha=0.3, linewidth=0)
        ax.axvline(mean.value, color="C1", label=f"mean {mean.row('')[1]}")
        ax.legend()
    whole_numbers(ax.yaxis)
    return ax
