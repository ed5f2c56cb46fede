"""The time and size of a page, from small results to the largest. The run and its certificate are not counted."""

from pathlib import Path

import numpy as np
from timing import print_table, timed

from gibbous import ising, queueing, report

EXAMPLES = Path(__file__).parent.parent / "examples"


def results():
    yield "144 spins, by tempering", ising.sample(ising.read(EXAMPLES / "glass.csv"), 2.0, log_z=True, seed=1)
    million = ising.lattice((1000, 1000), weights="gaussian", field=0.2, seed=1)
    yield "A million spins", ising.sample(million, 0.2, precision=0.05, seed=1)
    shop = queueing.estimate(queueing.read(EXAMPLES / "shop.csv"))
    yield "Capacity from 8,000 requests", queueing.capacity(shop, queueing.Target(0.3, 95), seed=1)
    demands = {f"/page/{k}": demand for k, demand in enumerate(np.geomspace(0.001, 0.05, 3000))}
    log = queueing.simulate(demands, rates=dict.fromkeys(demands, 0.06), cores=4, requests=10_000_000, seed=1)
    yield "Ten million requests of 3,000 classes", queueing.estimate(log, 4)


def row(name, result):
    page = report.html(result)
    assert result.describe().verdict.tone != "refused"
    seconds = min(timed(report.html, result)[1] for _ in range(3))
    return [name, str(page.count("<figure")), f"{seconds:.2f}", f"{len(page.encode()) / 1000:.0f}"]


if __name__ == "__main__":
    print_table(["Result", "Plots", "Seconds", "kB"], (row(*each) for each in results()))
