"""What a request log shows."""

from typing import TYPE_CHECKING

import numpy as np

from gibbous.queueing import Fit, Log
from gibbous.queueing.load import Load
from gibbous.queueing.log import Floats
from gibbous.report.axes import GUIDE, MOST_NAMED, interval_rows, logarithmic, named_rows, reach, titled
from gibbous.text import label_texts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_load(source: Fit | Log | Load, ax: "Axes | None" = None) -> "Axes":
    """The log's requests a second over time, and how many failed. Stretches that a fit left out are shaded."""
    load = _load_of(source)
    ax, edges = _over_time(ax, load, "Load over time", "Logged requests a second")
    seconds = load.end_s - load.start_s
    ax.stairs(load.requests / seconds, edges, color="C0", linewidth=1.3, baseline=None)
    if load.failed.any():
        ax.stairs(load.failed / seconds, edges, color="C1", fill=True, label="failed")
    return _finished(ax)


def plot_durations(source: Fit | Log | Load, ax: "Axes | None" = None) -> "Axes":
    """The mean duration of the requests that arrived at each time and did not fail."""
    load = _load_of(source)
    scale, unit = (1, "s") if (load.response_s > 5).any() else (1e3, "ms")
    ax, edges = _over_time(ax, load, "Durations over time", f"Mean duration ({unit})")
    ax.stairs(scale * load.response_s, edges, color="C0", linewidth=1.3, baseline=None)
    return _finished(ax)


def plot_demands(fit: Fit, ax: "Axes | None" = None) -> "Axes":
    """The demands, with their 95% intervals, of the classes that take the most CPU."""
    shown, names, which = _heaviest(fit)
    demands = fit.demands_s.at(shown).rescaled(1e3)
    ax = titled(ax, f"Demands{which}", "Service time of a request (ms)")
    interval_rows(ax, demands, names, [each.row("")[1] for each in demands])
    logarithmic(ax, ax.xaxis, demands.value.min(), demands.value.max())
    if ax.get_xscale() == "linear":
        ax.set_xlim(0, 1.05 * demands.ci95[1].max())
    return ax


def plot_cpu_shares(fit: Fit, ax: "Axes | None" = None) -> "Axes":
    """Each class's share of the CPU's work, with its 95% interval."""
    shown, names, which = _heaviest(fit)
    shares = fit.cpu_share.at(shown)
    rest = f"; the others take {1 - shares.value.sum():.1%}" * bool(which)
    ax = titled(ax, f"Shares of the CPU{which}", f"Share of the work{rest}")
    places = named_rows(ax, names, [f"{100 * share:.3g}%" for share in shares.value])
    ax.barh(places, shares.value, 0.6, xerr=reach(shares), color="C0", error_kw={"capsize": 3, "elinewidth": 1})
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    return ax


def _heaviest(fit: Fit) -> tuple[np.ndarray, list[str], str]:
    shown, names = fit.heaviest(MOST_NAMED), label_texts(fit.classes)
    return shown, [names[k] for k in shown], f": top {len(shown)} of {len(names):,}" * (len(shown) < len(names))


def _load_of(source: Fit | Log | Load) -> Load:
    return source.load if isinstance(source, Fit) else Load.of(source) if isinstance(source, Log) else source


def _over_time(ax: "Axes | None", load: Load, title: str, y: str) -> tuple["Axes", Floats]:
    """An axis of time, with the idle gaps cut out and the unused stretches shaded, and the stretches' edges on it."""
    edges, gaps = np.append(0.0, np.cumsum(load.end_s - load.start_s)), load.start_s[1:] > load.end_s[:-1]
    ax = titled(ax, title, "Seconds after the first request", y)
    skipped = load.start_s - edges[:-1]
    digits = max(0, 2 - int(np.log10(edges[-1])))
    ax.xaxis.set_major_formatter(
        lambda x, _: f"{round(x + skipped[np.searchsorted(edges[1:-1], x, 'right')], digits):,.12g}"
    )
    ax.locator_params(axis="x", nbins=6)
    across = ax.get_xaxis_transform()
    if load.used is not None and (unused := load.used < load.requests / 2).any():
        ax.stairs(unused * 1.0, edges, fill=True, color="0.88", transform=across, label="left out", zorder=0.4)
    if gaps.any():
        ax.vlines(edges[1:-1][gaps], 0, 0.86, GUIDE, "--", label="idle gap, cut out", transform=across, linewidth=1)
    ax.set_xlim(0, edges[-1])
    return ax, edges


def _finished(ax: "Axes") -> "Axes":
    """Start at 0, and leave room at the top for the legend."""
    explained = bool(ax.get_legend_handles_labels()[0])
    ax.set_ylim(0, (1.25 if explained else 1.08) * max(ax.dataLim.y1, 1e-9))
    if explained:
        ax.legend(loc="upper left", ncols=3)
    return ax
