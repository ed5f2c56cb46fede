"""Error and time of `queueing.estimate` beside LINE's `infer_gibbs`, and the time and memory of large inputs.

Run from the repository's root: PYTHONPATH=tests python benchmarks/demand_speed.py [line] [rows] [classes]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from queue_truth import simulate
from timing import print_table

from gibbous import queueing

TRACES = {
    "1 class of 20 ms, 10 users": {"means": [0.02], "load": 0.8, "users": 10},
    "1 class of 0.3 ms, 10 users": {"means": [3e-4], "load": 0.8, "users": 10},
    "1 class of 100 ms, 20 users, 4 cores": {"means": [0.1], "load": 0.9, "users": 20, "cores": 4},
    "2 classes of 20 and 50 ms, 10 users": {"means": [0.02, 0.05], "load": 0.8, "users": 10},
    "3 classes of 10 to 80 ms, 12 users, 2 cores": {"means": [0.01, 0.03, 0.08], "load": 0.9, "users": 12, "cores": 2},
}


def timed(run, repeats):
    """The result and the best time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return result, min(times)


def beside_line(name, options):
    """Both start from arrays. LINE is given the throughput that it needs, and finds the users itself."""
    from line_solver.inference.api.infer_gibbs import infer_gibbs

    trace, cores = simulate(kind="per class", seed=1, **options), options.get("cores", 1)
    classes = [trace[trace.group == k] for k in range(len(trace.means))]
    starts, stays = [1e3 * each.start for each in classes], [each.end - each.start for each in classes]
    rates = [np.array([len(each.start) / np.ptp(trace.end)]) for each in classes]

    def ours(method):
        return queueing.estimate(trace.log(), cores, method, trace.users, seed=1).demands_s.value

    results = [
        timed(lambda: infer_gibbs([[], [], starts, stays, [], rates], cores), 1),
        *(timed(lambda method=method: ours(method), 5) for method in ("gibbs", "auto")),
    ]
    cells = [f"{np.abs(found / trace.means - 1).mean():.1%} in {seconds:.3g} s" for found, seconds in results]
    return [name, *cells, f"{results[0][1] / results[1][1]:.0f}×"]


def command(*arguments):
    """The seconds and the peak gigabytes of one run of the command, from a fresh process."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "gibbous", "demand", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return [f"{time.perf_counter() - started:.1f} s", f"{usage.ru_maxrss / 1e6:.2f} GB"]


def write_rows(folder, rows):
    """The same requests as a plain table and as JMeter writes them."""
    trace = simulate([0.01, 0.02, 0.04, 0.08], 0.8, cores=4, kind="shared", users=100, n=rows)
    start, end = (np.floor(times * 1e3).astype(int) + 1_700_000_000_000 for times in (trace.start, trace.end))
    frame = pl.LazyFrame({"start": start, "elapsed": end - start, "group": trace.group, "user": trace.user})
    label, thread = pl.format("/page/p{}", "group"), pl.format("Thread Group 1-{}", "user")
    frame.select(endpoint=label, start_ms="start", duration_ms="elapsed").sink_csv(folder / "table.csv")
    constant = {"responseCode": "200", "responseMessage": "OK", "dataType": "text", "success": "true", "bytes": "1234"}
    columns = {"timeStamp": "start", "elapsed": "elapsed", "label": label, "threadName": thread}
    frame.select(**columns, **{k: pl.lit(v) for k, v in constant.items()}).sink_csv(folder / "jmeter.csv")


def many_rows():
    with tempfile.TemporaryDirectory() as name:
        # Another process writes the files, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "write", name], check=True)
        for file, *more in (["table.csv"], ["table.csv", "--method", "gibbs", "--users", "100"], ["jmeter.csv"]):
            yield [" ".join([file, *more]), *command(str(Path(name) / file), *more)]


def many_classes():
    means = np.geomspace(0.002, 0.02, 200)
    for kind in ("per class", "shared"):
        for load in (0.7, 1.0, 2.0):
            trace = simulate(means, load, cores=4, kind=kind, users=5000, n=400_000)
            fit, seconds = timed(lambda t=trace: queueing.estimate(t.log(), 4, "gibbs", t.users, seed=1), 1)
            yield [
                f"{kind}, offered load {load:g}",
                f"{seconds:.1f} s",
                f"{np.abs(fit.demands_s.value / means - 1).mean():.1%}",
            ]


if __name__ == "__main__":
    parts = sys.argv[1:] or ["line", "rows", "classes"]
    if parts[0] == "write":
        write_rows(Path(parts[1]), 10_000_000)
        sys.exit()
    warm = simulate([0.01, 0.02], 0.5, kind="per class")
    queueing.estimate(warm.log(), 1, "gibbs", warm.users)
    if "line" in parts:
        print_table(
            ["Trace", "LINE", "gibbs", "auto", "LINE over gibbs"], (beside_line(*item) for item in TRACES.items())
        )
    if "rows" in parts:
        print_table(["Ten million rows", "Time", "Memory"], many_rows())
    if "classes" in parts:
        print_table(["200 classes, 5,000 users, gibbs", "Time", "Mean error"], many_classes())
