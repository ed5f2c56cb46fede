"""How often the intervals of predictions hold the truth: `python benchmarks/capacity_calibration.py SEEDS [CASE...]`.

Logs and true percentiles come from tests/queue_truth.py, which shares no code with the package. True means are exact
under processor sharing. The case "simulator" holds simulated means against exact ones, and "most-CASE" asks for
the largest load and the fewest cores that meet a target.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from queue_truth import simulate
from timing import print_row

from gibbous import Refused, queueing

MEANS = (0.008, 0.02, 0.05)
TRUTH = 6_000_000


@dataclass(frozen=True)
class Case:
    """A log at one `load` a core, and a question at another, perhaps on other cores."""

    load: float
    asked: float
    station: dict = field(default_factory=dict)
    requests: int = 20_000
    asked_cores: int | None = None
    stamp_s: float = 0.0
    sampled: float = 1.0

    @property
    def cores(self):
        return self.station.get("cores", 1)

    def fit(self, seed):
        trace = simulate(MEANS, self.load, n=self.requests, seed=seed, **self.station)
        log = trace.sample(self.sampled, seed).log(self.stamp_s, ids=trace.users is not None)
        return queueing.estimate(log, self.cores, sampled=self.sampled, seed=seed)

    def truth(self):
        """The question, and the throughput, the means and the 95th percentiles by class and for all."""
        cores, station = self.asked_cores or self.cores, dict(self.station)
        rate, think_s = self.asked * cores / np.mean(MEANS), None
        question = {"cores": cores, "rates": rate}
        if "users" in station:
            station["users"] = round(station["users"] * self.asked * cores / (self.load * self.cores))
            question, think_s = {"cores": cores, "users": station["users"]}, station["users"] / rate
        trace = simulate(MEANS, self.asked, n=TRUTH, seed=10**6, **station | {"cores": cores})
        stays = [*((trace.end - trace.start)[trace.group == k] for k in range(3)), trace.end - trace.start]
        throughput, means = TRUTH / np.ptp(trace.end), [each.mean() for each in stays]
        if not station.get("fcfs"):
            load = {"users": trace.users} if station.get("kind") == "per class" else {"mix": dict.fromkeys(range(3), 1)}
            exact = queueing.predict(dict(enumerate(MEANS)), think_s=think_s, **question | load)
            throughput, means = exact.total_throughput, [*exact.response_s.values(), exact.mean_response_s]
        return question, throughput, means, [np.percentile(each, 95) for each in stays]


SHARED, EACH = {"kind": "shared", "users": 40}, {"kind": "per class", "users": 24}
CASES = {
    "light": Case(0.4, 0.1),
    "open": Case(0.4, 0.8),
    "saturation": Case(0.4, 0.95),
    "busy": Case(0.93, 0.5),
    "knee": Case(0.4, 1.0, SHARED | {"cores": 4, "cv": 1.0}),
    "per-class": Case(0.5, 1.5, EACH | {"cores": 2, "cv": 0.5}),
    "cores": Case(0.6, 0.9, SHARED | {"cores": 2}, asked_cores=16),
    "heavy": Case(0.4, 0.8, {"cv": 3.0}),
    "queue": Case(0.4, 0.8, {"fcfs": True}),
    "heavy-queue": Case(0.4, 0.8, SHARED | {"fcfs": True, "cores": 2, "cv": 2.0}),
    "tiny": Case(0.4, 0.7, requests=300),
    "seconds": Case(0.5, 0.8, {"cv": 0.5}, stamp_s=1.0),
    "seconds-down": Case(0.8, 0.2, SHARED, stamp_s=1.0),
    "sample": Case(0.5, 0.8, SHARED | {"cv": 1.5}, requests=100_000, sampled=0.1),
}


def half_width(estimate):
    return np.ptp(estimate.ci95) / (2 * estimate.value) if np.isfinite(estimate.ci95[1]) else np.inf


def fitted(name, seeds):
    case, hits, refused = CASES[name], defaultdict(list), 0
    question, throughput, means, percentiles = case.truth()
    for seed in range(seeds):
        try:
            found = case.fit(seed).predict(**question, percentiles=[95], seed=seed)
        except Refused:
            refused += 1
            continue
        hits["throughput"] += [found.total_throughput.covers(throughput)] * (found.axis == "users")
        for key, estimates, truths in (
            ("mean", [*found.response_s, found.mean_response_s], means),
            ("p95", [*found.percentiles_s[95], found.overall_percentiles_s[95]], percentiles),
        ):
            hits[key] += [each.covers(truth) for each, truth in zip(estimates, truths, strict=True)]
            hits[f"{key} width"].append(half_width(estimates[-1]))
    cells = [f"{np.mean(hits[key]):.1%}" if hits[key] else "" for key in ("throughput", "mean", "p95")]
    widths = [f"±{np.median(hits[f'{key} width']):.0%}" for key in ("mean", "p95")]
    return [name, *cells, ", ".join(widths), f"{refused} of {seeds}"]


def most_load(name, seeds):
    """The target is the true p95 at the case's load, so that load is the true answer.

    The case's cores only just meet it. That is the hardest target: a range covers if it holds them and one more.
    """
    question, _, _, percentiles = CASES[name].truth()
    truth, target = question.get("users") or question["rates"], queueing.Target(percentiles[-1], 95)
    answers = (
        queueing.capacity(CASES[name].fit(seed), target, **question, curve=False, seed=seed) for seed in range(seeds)
    )
    found, needed = [], question["cores"]
    for answer in answers:
        most, cores = answer.most_load, answer.fewest_cores
        spanned = (cores.hopeful or np.inf) <= needed < (cores.safe or np.inf)
        found.append((most.load.covers(truth), most.safe <= truth, half_width(most.load), spanned))
    covered, safe, width, spanned = np.transpose(found)
    return [
        f"most load, {name}",
        f"{covered.mean():.1%} covered",
        f"{safe.mean():.1%} safe",
        f"±{np.median(width):.1%}",
        f"{spanned.mean():.1%} of ranges of cores covered",
    ]


def simulated(seeds):
    demands, mix = dict(zip("abc", MEANS, strict=True)), dict.fromkeys("abc", 1)
    systems = {
        "20 users, 1 core, load 0.8": {"users": 20, "think_s": 0.6, "mix": mix},
        "open, 4 cores, load 0.8, CV 2": {"rates": 123.0, "mix": mix, "cores": 4, "cv": 2.0},
        "users by class, 2 cores, saturated": {"users": {"a": 30, "b": 5, "c": 10}, "think_s": 0.2, "cores": 2},
        "open, 1 core, load 0.3, CV 0.5": {"rates": 11.5, "mix": mix, "cv": 0.5},
    }
    for name, system in systems.items():
        exact, hits = queueing.predict(demands, **system), defaultdict(list)
        for seed in range(seeds):
            found = queueing.predict(demands, **system, method="simulation", precision=0.02, seed=seed).estimates
            hits["throughput"] += list(found.throughput.covers([*exact.throughput.values()]))
            hits["mean"] += list(found.response_s.covers([*exact.response_s.values()]))
        yield [name, *(f"{np.mean(each):.1%}" for each in hits.values())]


if __name__ == "__main__":
    print_row(["Case", "Throughput", "Means", "p95", "Half-widths", "Refused"])
    for chosen in sys.argv[2:] or [*CASES, "simulator"]:
        if chosen == "simulator":
            for cells in simulated(int(sys.argv[1])):
                print_row(cells)
        else:
            print_row(
                (most_load if chosen.startswith("most-") else fitted)(chosen.removeprefix("most-"), int(sys.argv[1]))
            )
