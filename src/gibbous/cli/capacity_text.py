"""The answer of `gibbous capacity`, as text."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gibbous.cli import output

if TYPE_CHECKING:
    from gibbous.queueing import Answer, BackCheck, Curve, FewestCores, Fit, MostLoad, Prediction
    from gibbous.stats import Estimate


def show(answer: "Answer", fit: "Fit | None") -> None:
    """Print the decision first, and then what it rests on."""
    found = answer.prediction
    output.print_rows([*_summary(answer, fit), []])
    if found.stable:
        output.print_rows([*_by_class(found), []])
    if answer.curve:
        output.print_rows([*_curve(answer.curve), []])
    if answer.back_check:
        output.print_rows([*_back_check(answer.back_check), []])
    run = f"{found.requests:,} requests, the first {found.warm_up:,} left out (seed {found.seed})"
    output.print_lists(
        {
            "Notes": [*(fit.notes if fit else ()), *found.notes],
            "Simulated": [run] * bool(found.requests),
            "Brackets": ["hold 95% intervals"] * bool(fit or found.requests),
        }
    )


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "no bound" if value > 0 else "-"
    return f"{value:,.0f}" if value >= 999.5 or value == round(value) else f"{value:#.3g}".rstrip(".")


def _cell(estimate: "Estimate", scale: float = 1.0, unit: str = "") -> str:
    """A value, and its interval unless that rounds to it."""
    value, low, high = (_number(scale * each) for each in (estimate.value, *estimate.ci95))
    if math.isinf(estimate.value):
        return "unstable"
    return value + unit + f" ({low} to {high})" * (not value == low == high and value != "-")


def _load(axis: str, load: str) -> str:
    return f"{load} {'requests a second' if axis == 'rate' else 'user' if load == '1' else 'users'}"


def _cores(count: int) -> str:
    return f"{count:,} core{'s' * (count != 1)}"


def _summary(answer: "Answer", fit: "Fit | None") -> Iterator[list[str]]:
    from gibbous.queueing.station import Model

    found, think = answer.prediction, answer.prediction.think_s
    if fit:
        requests = f"{sum(fit.requests.values()):,} requests"
        yield ["Demands", f"from {requests} by {fit.method}, on {Model(fit.cores, fit.discipline)}"]
    load = _load(found.axis, _number(found.load)) + (
        f" who think for {think:.3g} s" if isinstance(think, float) else ""
    )
    yield ["Question", f"{load}, on {Model(found.cores, found.discipline)}"]
    if found.extrapolation:
        yield ["Outside the log" if found.extrapolation.outside else "Within the log", str(found.extrapolation)]
    limit = f"{_cell(found.saturation_rate)} requests a second"
    if found.stable:
        yield ["Saturation", f"at {limit} of this mix"]
    else:
        maybe = math.isfinite(found.mean_response_s.ci95[0])
        yield ["Unstable", f"{'probably, ' * maybe}the queue grows without end; that starts at {limit}"]
    if answer.curve:
        yield ["Knee", _load(found.axis, _cell(answer.curve.knee))]
    if answer.target and answer.most_load:
        yield ["Target", str(answer.target)]
        yield from _most_load(answer.most_load, found)
    if answer.fewest_cores:
        yield ["Fewest cores", _fewest_cores(answer.fewest_cores, _load(found.axis, _number(found.load)))]


def _most_load(most: "MostLoad", found: "Prediction") -> Iterator[list[str]]:
    lightest = f"the lightest load has {_cell(most.lightest_s, 1e3, ' ms')}"
    if not most.load.value:
        yield ["Most load", f"{'probably ' * bool(most.load.ci95[1])}none meets it: {lightest}"]
        return
    advice = f"; plan on {_number(most.safe)}" if most.safe else f"; perhaps none, since {lightest}"
    exact = _number(most.safe) == _number(most.load.value)
    yield ["Most load", f"{_load(most.axis, _cell(most.load))} on {_cores(found.cores)}{advice * (not exact)}"]
    if most.extrapolation:
        yield ["", str(most.extrapolation)]


def _fewest_cores(fewest: "FewestCores", load: str) -> str:
    unhindered = f"with no waiting it is {_cell(fewest.unhindered_s, 1e3, ' ms')}"
    if fewest.cores is None:
        return f"{'probably ' * (fewest.hopeful is not None)}no number is enough: {unhindered}"
    if fewest.safe is None:
        return f"{fewest.cores:,} for {load}, but perhaps no number is enough: {unhindered}"
    span = f" ({fewest.hopeful:,} to {fewest.safe:,})" * (fewest.hopeful != fewest.safe)
    return f"{fewest.cores:,}{span} for {load}" + f"; plan on {fewest.safe:,}" * (fewest.safe > fewest.cores)


def _heads(first: str, percentiles: Any) -> list[str]:
    return [first, "Requests/s", "Busy (%)", "Mean (ms)", *(f"p{p:g} (ms)" for p in percentiles)]


def _cells(throughput: "Estimate", busy: "Estimate", *times: "Estimate") -> list[str]:
    return [_cell(throughput), _cell(busy, 100), *(_cell(each, 1e3) for each in times)]


def _by_class(found: "Prediction") -> Iterator[list[str]]:
    yield _heads("Class", found.percentiles_s)
    names = found.throughput.labels or ()
    columns = (found.throughput, found.class_utilization, found.response_s, *found.percentiles_s.values())
    for k, name in enumerate(names if len(names) > 1 else ()):
        yield [str(name), *_cells(*(column.at(k) for column in columns))]
    overall = (found.mean_response_s, *found.overall_percentiles_s.values())
    yield ["All", *_cells(found.total_throughput, found.utilization, *overall)]


def _curve(curve: "Curve") -> Iterator[list[str]]:
    yield _heads(curve.axis.capitalize(), curve.percentiles_s)
    columns = (curve.throughput, curve.utilization, curve.mean_response_s, *curve.percentiles_s.values())
    for k, load in enumerate(curve.loads):
        yield [_number(load), *_cells(*(column.at(k) for column in columns))]


def _back_check(check: "BackCheck") -> Iterator[list[str]]:
    yield ["Back-check", "", "Log (ms)", f"Model (ms), at {_load(check.axis, _number(check.load))}"]
    alone = len({each.name for each in check.comparisons}) == 2
    for each in check.comparisons:
        if each.name is None or not alone:
            name = "" if each.percentile else "All" if each.name is None else str(each.name)
            figure = f"p{each.percentile:g}" if each.percentile else "mean"
            yield [name, figure, _cell(each.observed_s, 1e3), _cell(each.modelled_s, 1e3)]
