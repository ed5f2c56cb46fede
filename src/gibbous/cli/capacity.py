"""`gibbous capacity`: how much load a server can take, from a log, a saved fit or typed demands."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gibbous.cli import demand, loads, options, output, pages, progress
from gibbous.errors import InputError

if TYPE_CHECKING:
    from gibbous.queueing import Fit, Log, Target

Sources = Annotated[
    list[Path] | None,
    Argument(metavar="[LOG]...", help="Log files, or a fit saved by `gibbous demand --out`.", show_default=False),
]
Goal = Annotated[
    str | None,
    Option(metavar="FIGURE=TIME", help="Such as p95=300ms or mean=0.1: find the most load and the fewest cores."),
]
GoalClass = Annotated[str | None, Option(metavar="CLASS", help="Hold one class to the target, and not all requests.")]
AtUsers = Annotated[list[str] | None, Option(metavar="N|CLASS=N", help="Ask about this many users.")]
AtRate = Annotated[list[str] | None, Option(metavar="N|CLASS=N", help="Ask about open arrivals, this many a second.")]
AtCores = Annotated[int | None, Option(help="Ask about this many cores.")]
Times = Annotated[float | None, Option(help="Ask about this multiple of the users or the rate.")]
Faster = Annotated[list[str] | None, Option(metavar="CLASS=FACTOR", help="Divide a class's demand by a factor.")]
Percentiles = Annotated[list[float] | None, Option(help="A percentile to show; 95 if left out.")]
MeansOnly = Annotated[bool, Option("--means-only", help="Show no percentile but the target's.")]
ShowCurve = Annotated[
    bool | None,
    Option(
        "--curve/--no-curve", help="The curve over loads. Shown with --report, or if no load or target is asked about."
    ),
]
CurveAt = Annotated[list[float] | None, Option(metavar="LOAD", help="Draw the curve at these users or rates.")]
RandomArrivals = Annotated[
    bool, Option("--random-arrivals", help="Answer for Poisson arrivals, even if the log's were regular or bursty.")
]


def capacity(
    paths: Sources = None,
    target: Goal = None,
    target_class: GoalClass = None,
    times: Times = None,
    at_users: AtUsers = None,
    at_rate: AtRate = None,
    at_cores: AtCores = None,
    think: loads.Think = None,
    mix: loads.Mix = None,
    faster: Faster = None,
    percentile: Percentiles = None,
    means_only: MeansOnly = False,
    curve: ShowCurve = None,
    curve_at: CurveAt = None,
    random_arrivals: RandomArrivals = False,
    demands: loads.Demands = None,
    cv: loads.Cv = None,
    format: demand.Format = None,
    cores: demand.Cores = None,
    method: demand.Method = "auto",
    users: demand.Users = None,
    sampled: demand.Sampled = 1.0,
    discipline: demand.Discipline = None,
    delay: demand.Delay = 0.0,
    window: demand.Window = None,
    group: demand.Group = None,
    column: demand.Column = None,
    unit: demand.Unit = None,
    stamp: demand.Stamp = None,
    stamp_unit: demand.StampUnit = None,
    service: demand.Service = None,
    seed: options.Seed = None,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Predict response times at another load, the most load for a target, and the cores that it needs.

    --cores, --users and the options after them describe the log, as in `gibbous demand`. --times and those that begin
    with --at ask about something else. With --demand there is no log.
    """
    from gibbous import queueing
    from gibbous.runs import seeds

    if bool(paths) == bool(demands):
        raise InputError("give a log or a saved fit, or else type the demands in with --demand CLASS=TIME")
    asked: dict[str, Any] = {
        "users": loads.by_class("--at-users", at_users, int),
        "rates": loads.by_class("--at-rate", at_rate, float),
        "think_s": loads.by_class("--think", think, loads.seconds),
        "mix": loads.by_class("--mix", mix, loads.share, one=False),
        "faster": loads.by_class("--faster", faster, float, one=False),
        "cv": loads.by_class("--cv", cv, float),
        "cores": at_cores,
        "times": times,
    }
    reading = demand.Reading(format, group, column, unit, stamp, stamp_unit, service)
    fitting = demand.Fitting(cores, method, users, sampled, discipline, delay, window)
    goal, seed, fit = _target(target, target_class), seeds.resolve(seed), None
    with pages.reporting(report, *paths or ()) as page:
        with progress.shown():
            if paths:
                fit = _fit(paths, reading, fitting, seed)
            else:
                if reading != demand.Reading() or fitting != demand.Fitting(cores, users=users, discipline=discipline):
                    raise InputError("with --demand there is no log, so leave out the options that say how to read one")
                if (users and at_users) or None not in (cores, at_cores):
                    raise InputError("with --demand, --users and --cores mean the same as their --at forms; give one")
                asked |= {"users": loads.by_class("--users", users or at_users, int), "discipline": discipline}
                asked |= {"cores": at_cores if cores is None else cores}
            plain = goal is None and all(asked[name] is None for name in ("users", "rates", "times"))
            answer = page.result = queueing.capacity(
                fit or loads.demands(demands),
                goal,
                **asked,
                random_arrivals=random_arrivals,
                percentiles=percentile or (() if means_only or (goal and goal.percentile) else (95,)),
                curve=curve_at or (plain or bool(report) if curve is None else curve),
                seed=seed,
            )
        if as_json:
            result = {
                **vars(answer),
                **vars(answer.prediction),
                "demands_s": fit.demands_s if fit else loads.demands(demands),
            }
            output.print_json({key: value for key, value in result.items() if key not in ("prediction", "fit")})
        else:
            output.print_tables(answer.describe(sys.maxsize).tables)


def _target(text: str | None, name: str | None) -> "Target | None":
    from gibbous.queueing import Target

    if text is None:
        if name is not None:
            raise InputError("--target-class needs a --target, such as p95=300ms")
        return None
    found = re.fullmatch(r"\s*(mean|median|p\d+(?:\.\d+)?)\s*(?:<=|[=<:])(.*)", text.lower())
    try:
        figure, limit_s = (found[1].replace("median", "p50"), loads.seconds(found[2])) if found else ("", float(""))
    except ValueError:
        raise InputError(f"--target is {text!r}; give a figure and a time, such as p95=300ms or mean=0.1") from None
    return Target(limit_s, None if figure == "mean" else float(figure[1:]), name)


def _fit(paths: list[Path], reading: demand.Reading, fitting: demand.Fitting, seed: int) -> "Fit":
    import gibbous
    from gibbous.queueing import Fit
    from gibbous.runs.archive import is_archive

    if not any(map(is_archive, paths)):
        _check_not_printed(paths[0])
        log = reading.read(paths)
        _check_users(log, fitting)
        return fitting.fit(log, seed)
    if len(paths) > 1 or (reading, fitting) != (demand.Reading(), demand.Fitting()):
        raise InputError(
            "a saved fit comes alone, with no logs and no options that describe one; to ask about other users or "
            "cores, give --at-users or --at-cores"
        )
    if not isinstance(fit := gibbous.load(paths[0]), Fit):
        raise InputError(f"{paths[0]} holds a {type(fit).__name__}; save a fit with `gibbous demand LOG --out FILE`")
    return fit


def _check_not_printed(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if re.match(rb'\s*\{\s*"format":\s*"\w+",\s*"method":\s*"(accounting|gibbs)"', file.read(200)):
                raise InputError(
                    f"{path} is the output of `gibbous demand --json`, which lacks the joint errors and the durations "
                    "that a prediction needs; give the log, or save the fit with --out FILE"
                )


def _check_users(log: "Log", fitting: demand.Fitting) -> None:
    """Catch a question about more users that was given as a fact about the log."""
    import numpy as np

    given = loads.by_class("--users", fitting.users, int)
    if given is not None and log.user_index is not None and fitting.sampled == 1:
        total, seen = sum(given.values()) if isinstance(given, dict) else given, len(np.unique(log.user_index))
        if total > seen:
            raise InputError(
                f"--users says that {total:,} users wrote this log, and it names {seen:,}; to ask about {total:,}, "
                "give --at-users"
            )
