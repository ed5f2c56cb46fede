"""Spin updates a second of `ising.gibbs` beside its peers, on one core: python benchmarks/sweep_rate.py [WORK...]

WORK is some of sparse, bits, dense and single; all of them take about ten minutes. It needs Linux, to pin the peers'
threads to one core.
"""

import os
import sys
from contextlib import ExitStack, contextmanager
from statistics import geometric_mean

import numpy as np
import peers
from timing import best_rates, gibbous, print_row, print_table

from gibbous import ising
from gibbous.ising.target import Target

PEERS = ["dwave-samplers", "ferrotherm", "OpenJij", "THRML"]


def glass(*shape, weights="gaussian"):
    return lambda: ising.lattice(shape, weights=weights, seed=1)


def whole_weights():
    grid = glass(16, 16, 16, weights="pm")()
    return ising.Model.from_edges(grid.n, grid.i, grid.j, grid.J * np.random.default_rng(1).integers(1, 4, len(grid.J)))


def random_graph():
    rng = np.random.default_rng(1)
    i, step = rng.integers(0, 10**6, 3 * 10**6), rng.integers(1, 10**6, 3 * 10**6)
    return ising.Model.from_edges(10**6, i, (i + step) % 10**6, rng.normal(size=len(i)))


# For each kind of work: the chains, and the models with their β.
WORK = {
    "sparse": (64, {
        "10² Gaussian glass": (glass(10, 10), 1.0),
        "64² ferromagnet": (glass(64, 64, weights="ferro"), 0.44),
        "16³ Gaussian glass": (glass(16, 16, 16), 1.0),
        "64² Z1 grid, degree 16": (lambda: ising.z1_grid(64, 64, weights="gaussian", seed=1), 0.5),
        "100³ Gaussian glass": (glass(100, 100, 100), 1.0),
    }),
    "bits": (1024, {
        "10² ±J glass": (glass(10, 10, weights="pm"), 0.9),
        "64² ferromagnet": (glass(64, 64, weights="ferro"), 0.44),
        "16³ ±J glass": (glass(16, 16, 16, weights="pm"), 0.9),
        "16³ glass, weights ±1 to ±3": (whole_weights, 0.45),
        "100³ ±J glass": (glass(100, 100, 100, weights="pm"), 0.9),
    }),
    "dense": (64, {f"SK, {n:,} spins": (lambda n=n: ising.sk(n, seed=1), 1.0) for n in (500, 1000, 2000)}),
    "single": (1, {
        "100³ Gaussian glass": (glass(100, 100, 100), 1.0),
        "10⁶ spins, random graph of degree 6": (random_graph, 1.0),
    }),
}  # fmt: skip


@contextmanager
def on_one_core():
    """Threads that start meanwhile, such as JAX's, stay there."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    yield
    os.sched_setaffinity(0, cores)


def peer_runs(model, beta, cleanup):
    """OpenJij and THRML take minutes to set up a million spins, and THRML to compile a block for each dense spin."""
    runs = {("dwave-samplers", rule): peers.dwave_samplers(model, beta, rule) for rule in ("Gibbs", "Metropolis")}
    runs["ferrotherm", None] = peers.ferrotherm(model, beta, cleanup)
    if len(model.J) < 10**6:
        runs["OpenJij", None] = peers.openjij(model, beta)
    if len(model.J) < 10**5:
        layout = Target(model).layout
        runs["THRML", None] = peers.thrml(model, beta, np.split(layout.order, layout.colours[1:-1]), 16, "threefry2x32")
    return runs


def stepped(model, beta, chains, threads):
    """Sweeps with no set-up at all, so that many short runs can find a moment when both cores are free."""
    stepper = ising.Stepper(model, beta, chains=chains, threads=threads)
    return lambda sweeps: stepper.sweep(sweeps) or sweeps * chains * model.n


def compare(model, beta, chains):
    """Our rate, each peer's best, and what a second thread gains."""
    with on_one_core(), ExitStack() as cleanup:
        runs = {"ours": gibbous(model, beta, chains, threads=1)} | peer_runs(model, beta, cleanup)
        rates = best_rates(runs, repeats=3 if model.n < 10**6 else 1)
    theirs = {name: max((rates[key] for key in rates if key[0] == name), default=0) for name in PEERS}
    threads = best_rates({count: stepped(model, beta, chains, count) for count in (1, 2)}, seconds=0.2, repeats=8)
    return rates["ours"], theirs, threads[2] / threads[1]


def main():
    print("Millions of updates a second on one core\n")
    print_table(["Work", "Model", "β", "gibbous", *PEERS, "Lead", "Two threads"], [])
    for work in sys.argv[1:] or WORK:
        (chains, models), leads, gains = WORK[work], [], []
        for name, (build, beta) in models.items():
            ours, theirs, gain = compare(build(), beta, chains)
            leads.append(ours / max(theirs.values()))
            gains.append(gain)
            rates = [f"{rate / 1e6:,.{int(rate < 2e7)}f}" if rate else "" for rate in (ours, *theirs.values())]
            print_row([work, name, f"{beta:g}", *rates, f"{leads[-1]:.1f}×", f"{gain:.2f}×"])
        means = f"**{geometric_mean(leads):.1f}×**", f"**{geometric_mean(gains):.2f}×**"
        print_row([work, "geometric mean", *[""] * (2 + len(PEERS)), *means])


if __name__ == "__main__":
    main()
