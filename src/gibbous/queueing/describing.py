"""What is said of a fit."""

from typing import TYPE_CHECKING

import numpy as np

from gibbous.queueing.load import Load
from gibbous.queueing.station import Model
from gibbous.text import Description, Table, Verdict, counted, label_texts, more_rows, titled_rows

if TYPE_CHECKING:
    from gibbous.queueing.fit import Fit

TITLE = "Service demands"


def log_row(load: Load) -> list[str]:
    """What was read."""
    source = f", read as {load.format}" * (load.format != "arrays")
    return ["Log", f"{counted(int(load.requests.sum()), 'request')} of {counted(load.classes, 'class')}{source}"]


def describe_fit(fit: "Fit", most: int) -> Description:
    """Where there are more than `most` classes, those that take the most CPU are listed."""
    bounded = fit.cores_range[1] is not None
    station = "at least " * (not bounded) + str(Model(fit.cores, fit.discipline))
    facts = [
        log_row(fit.load),
        ["Method", f"{fit.method}: {fit.reason}" + (f" (seed {fit.seed})" if fit.method == "gibbs" else "")],
        ["Station", station],
        ["Utilisation", "  ".join(fit.utilization.row("")[1:]) + " of each core"],
    ]
    names, counts, shares = label_texts(fit.classes), list(fit.requests.values()), fit.cpu_share.value
    demands_ms = fit.demands_s.rescaled(1e3)
    rows = [
        [*demands_ms.at(k).row(names[k]), f"{1e3 * fit.response_s.value[k]:.4g}", f"{counts[k]:,}", f"{shares[k]:.1%}"]
        for k in (range(len(names)) if len(names) <= most else fit.heaviest(most).tolist())
    ]
    rows += more_rows(len(names) - most, "which each take less of the CPU")
    left_out = [f"{count:,} {reason}" for reason, count in fit.left_out.items()]
    tables = [
        Table(facts),
        Table(rows, ["Class", "Demand (ms)", "", "Response (ms)", "Requests", "Share of CPU"]),
        Table(titled_rows("Assumed", fit.notes) + titled_rows("Left out", left_out), notes=True),
    ]
    top = int(np.argmax(shares))
    reason = f"each core is busy {'at most ' * (not bounded)}{fit.utilization.value:.0%} of the time ({station})"
    reason += f", and {names[top]} takes the most, {shares[top]:.0%} of the work" * (len(names) > 1)
    return Description(TITLE, Verdict("sound", f"Answered for {counted(len(names), 'class')}", reason), tables)
