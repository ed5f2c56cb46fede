"""What a server would do at other loads, and whether its model reproduces the log."""

from typing import TYPE_CHECKING

import numpy as np

from gibbous.errors import Empty
from gibbous.queueing import Answer, BackCheck, Comparison, Curve
from gibbous.queueing.planning.results import figure_name
from gibbous.report.axes import GUIDE, MOST_NAMED, logarithmic, named_rows, titled
from gibbous.stats import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TARGET = "#8a2d6b"
_LOADS = {"users": "Users", "rate": "Requests a second"}


def plot_capacity(answer: Answer, ax: "Axes | None" = None) -> "Axes":
    """The mean response time and its percentiles against the load, in 95% bands, with the target if there is one."""
    curve, ax = _over_loads(answer, ax, "Response time against load", "Response time (ms)")
    figures = {"mean": curve.mean_response_s, **{f"p{p:g}": each for p, each in curve.percentiles_s.items()}}
    values = 1e3 * np.ravel([each.value for each in figures.values()])
    if (target := answer.target) and target.name is None:
        values = np.append(values, 1e3 * target.response_s)
        _level(ax, 1e3 * target.response_s, f"target for {figure_name(target.percentile, None)}", _TARGET)
    if not len(values := values[np.isfinite(values)]):
        raise Empty("the server is unstable at every load of the curve")
    top = 1.15 * values.max()
    for k, (name, figure) in enumerate(figures.items()):
        _band(ax, curve, figure, 1e3, 2 * top, f"C{k}", name)
    logarithmic(ax, ax.yaxis, values.min(), values.max())
    ax.set_ylim(values.min() / 1.5 if ax.get_yscale() == "log" else 0, top)
    return _marked(ax, answer, curve)


def plot_throughput(answer: Answer, ax: "Axes | None" = None) -> "Axes":
    """The throughput against the users, or the utilisation against the rate of open arrivals, in a 95% band."""
    if answer.prediction.axis == "users":
        curve, ax = _over_loads(answer, ax, "Throughput against load", "Requests a second")
        _band(ax, curve, curve.throughput, 1, np.inf, "C0")
        _level(ax, curve.saturation_rate.value, "saturation", GUIDE)
        ax.set_ylim(0, 1.12 * curve.saturation_rate.value)
    else:
        curve, ax = _over_loads(answer, ax, "Utilisation against load", "Each core is busy (%)")
        _band(ax, curve, curve.utilization, 100, 100, "C0")
        ax.set_ylim(0, 102)
    return _marked(ax, answer, curve)


def plot_back_check(check: BackCheck, ax: "Axes | None" = None) -> "Axes":
    """The log's response times beside the model's at the same load, with 95% intervals."""
    shown = shown_comparisons(check)
    ax = titled(ax, f"Back-check: {'passed' if check.passed else 'failed'}", "Response time (ms)")
    places = named_rows(ax, [comparison_label(each) for each in shown], ["" if c.agrees else "differs" for c in shown])
    sides = {"log": [each.observed_s for each in shown], "model": [each.modelled_s for each in shown]}
    bands = 1e3 * np.array([[(each.value, *each.ci95) for each in side] for side in sides.values()])
    finite = bands[np.isfinite(bands)]
    for k, (name, (value, low, high)) in enumerate(zip(sides, bands.transpose(0, 2, 1), strict=True)):
        ax.hlines(places + 0.3 * k - 0.15, low, np.minimum(high, 2 * finite.max()), f"C{k}")
        ax.plot(value, places + 0.3 * k - 0.15, "os"[k], color=f"C{k}", markersize=3.5, label=name)
    logarithmic(ax, ax.xaxis, finite.min(), finite.max())
    ax.set_xlim(finite.min() / 1.3 if ax.get_xscale() == "log" else 0, 1.08 * finite.max())
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0, handletextpad=0, columnspacing=0.5)
    return ax


def shown_comparisons(check: BackCheck) -> list[Comparison]:
    """As many as a plot has room for: those of all classes together, then the misses, then the others."""
    ranked = sorted(check.listed, key=lambda each: 0 if each.name is None else 1 + each.agrees)
    return ranked[:MOST_NAMED]


def comparison_label(comparison: Comparison) -> str:
    figure = f"p{comparison.percentile:g}" if comparison.percentile else "mean"
    return f"{'All' if comparison.name is None else comparison.name}, {figure}"


def _over_loads(answer: Answer, ax: "Axes | None", title: str, y: str) -> tuple[Curve, "Axes"]:
    if answer.curve is None:
        raise Empty("this answer has no curve; ask for one with curve=True")
    return answer.curve, titled(ax, title, _LOADS[answer.curve.axis], y)


def _band(ax: "Axes", curve: Curve, figure: Estimate, scale: float, top: float, color: str, label: str = "") -> None:
    """An interval with no upper end runs off the `top`."""
    order = np.argsort(curve.loads)
    value, low, high = (scale * each[order] for each in (figure.value, *figure.ci95))
    ax.fill_between(curve.loads[order], *np.minimum((low, high), top), color=color, alpha=0.22, linewidth=0)
    ax.plot(curve.loads[order], value, marker="." * (len(order) <= 60), color=color, linewidth=1.3, label=label)


def _level(ax: "Axes", height: float, name: str, color: str) -> None:
    ax.axhline(height, color=color, linewidth=1)
    backing = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
    ax.annotate(name, (0, height), (4, 3), ("axes fraction", "data"), "offset points", color=color, bbox=backing)


def _marked(ax: "Axes", answer: Answer, curve: Curve) -> "Axes":
    """Mark the log's own load, and the largest that is sure to meet the target."""
    if curve.observed_load is not None:
        ax.axvline(curve.observed_load, color=GUIDE, linestyle=":", label="the log's load")
    if answer.most_load and answer.most_load.safe:
        ax.axvline(answer.most_load.safe, color=_TARGET, linestyle="--", linewidth=1, label="load to plan on")
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter("{x:,.10g}")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=6, columnspacing=1, handlelength=1.4)
        ax.set_title(ax.get_title(), pad=24)
    return ax
