"""How much of the kernels' speed reaches the user, and how long the rest takes: python benchmarks/waiting.py"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best_rates, gibbous, print_table, timed

from gibbous import ising

EXAMPLE = Path(__file__).parents[1] / "examples" / "glass.csv"
SAMPLED = {
    "10² Gaussian glass": (lambda: ising.lattice((10, 10), weights="gaussian", seed=1), 0.7, 64),
    "16³ Gaussian glass": (lambda: ising.lattice((16, 16, 16), weights="gaussian", seed=1), 0.4, 64),
    "46³ Gaussian glass": (lambda: ising.lattice((46, 46, 46), weights="gaussian", seed=1), 0.3, 64),
    "16³ ±J glass, 1,024 chains": (lambda: ising.lattice((16, 16, 16), weights="pm", seed=1), 0.4, 1024),
    "SK, 1,000 spins": (lambda: ising.sk(1000, seed=1), 0.7, 64),
}
LARGE_RUN = """
import resource, sys
from gibbous import ising
model = ising.read(sys.argv[1])
ising.{}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def share_of_kernel(name, build, beta, chains):
    model, options = build(), {"method": "gibbs", "chains": chains, "precision": 1e-9, "seed": 1, "threads": 1}
    ising.sample(model, beta, time_limit=0.1, **options)  # This compiles the kernels.
    draws, seconds = timed(ising.sample, model, beta, time_limit=4, **options)
    rate, kernel = draws.ledger.updates / seconds, best_rates({name: gibbous(model, beta, chains, threads=1)})[name]
    return [name, f"{rate / 1e6:,.0f}", f"{kernel / 1e6:,.0f}", f"{rate / kernel:.0%}"]


def python(*arguments, repeats=3, **environment):
    """The output and the seconds of the quickest of some new processes."""
    options = {"env": os.environ | environment, "capture_output": True, "check": True, "text": True}
    runs = [timed(subprocess.run, [sys.executable, *map(str, arguments)], **options) for _ in range(repeats)]
    return runs[0][0].stdout, min(seconds for _, seconds in runs)


def waits(folder):
    small, large = ("-m", "gibbous", "sample", EXAMPLE, "--beta=0.5", "--seed=1"), folder / "large.csv"
    yield "`gibbous --help`", f"{python('-m', 'gibbous', '--help')[1]:.2f} s"
    first = python(*small, repeats=1, NUMBA_CACHE_DIR=str(folder))[1]
    yield "`gibbous sample` on 144 spins, with the first compile", f"{first:.1f} s"
    yield "The same, once compiled", f"{python(*small, NUMBA_CACHE_DIR=str(folder))[1]:.2f} s"
    tiny = gibbous(ising.lattice((4, 4), weights="gaussian", seed=1), 1.0)
    yield "`gibbs` on 16 spins, one sweep", f"{1e3 * min(timed(tiny, 1)[1] for _ in range(50)):.2f} ms"
    ising.write(ising.lattice((100, 100, 100), weights="gaussian", seed=1), large)
    for name, call, repeats in (
        ("one sweep of 64 chains", "gibbs(model, 0.3, ising.Plan(0, 1))", 3),
        ("`sample` for 200 sweeps", "sample(model, 0.3, max_sweeps=200)", 1),
    ):
        kibibytes, seconds = python("-c", LARGE_RUN.format(call), large, repeats=repeats)
        yield f"Start, read 10⁶ spins from 100 MB of CSV, {name}", f"{seconds:.1f} s, {int(kibibytes) * 1024e-9:.2f} GB"


def main():
    rows = (share_of_kernel(name, *case) for name, case in SAMPLED.items())
    print_table(["Model", "`sample`, M updates/s", "Kernel", "Share"], rows)
    print()
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Wait", "Figure"], waits(Path(folder)))


if __name__ == "__main__":
    main()
