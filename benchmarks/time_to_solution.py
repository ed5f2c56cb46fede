"""Time to a published value with 99% probability, beside dwave-samplers, on one core.

python benchmarks/time_to_solution.py FOLDER [COUNTS.json]

FOLDER holds model files and an answers.json that lists each `file` with its `max_cut` or `minimum`. Finding the peer's
best count of sweeps takes half an hour, so its hits are kept in COUNTS.json and read from there if that exists.
"""

import json
import math
import sys
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import peer_annealer
import peers
from timing import print_table, timed

from gibbous import ising

MOST_RUNS, FEWEST_RUNS, SECONDS_FOR_RUNS = 100, 8, 5.0


def peer_call(bqm, sweeps, reads):
    """The seconds of one call with so many reads. Past a third of a second, fewer are timed and scaled up."""
    one = min(timed(peer_annealer.anneal, bqm, sweeps, 1, 1)[1] for _ in range(1 if sweeps > 1e4 else 3))
    some = min(reads, 1 + int(0.3 / one))
    if some == 1:
        return one * reads
    seconds = min(timed(peer_annealer.anneal, bqm, sweeps, some, 1)[1] for _ in range(2))
    return one + (seconds - one) * (reads - 1) / (some - 1)


def peer_time(bqm, trials):
    """Its best time to 99%, and the count of sweeps that gives it."""
    hopeful = sorted((trial for trial in trials if trial.hits), key=lambda trial: trial.reads_for_99 * trial.sweeps)
    times = [(peer_call(bqm, trial.sweeps, trial.reads_for_99), trial.sweeps) for trial in hopeful[:3]]
    return min(times, default=(math.inf, 0))


def our_time(model, value):
    """The slowest of 100 runs. With fewer, their tail is taken to be exponential."""
    times = []
    while len(times) < FEWEST_RUNS or (len(times) < MOST_RUNS and sum(times) < SECONDS_FOR_RUNS):
        found, seconds = timed(ising.solve, model, target=value, time_limit=60, seed=len(times), threads=1)
        times.append(seconds if found.best()[1] <= energy_of(model, value) + 1e-6 else math.inf)
    return max(times) * math.log(MOST_RUNS) / math.log(len(times)), median(times)


def energy_of(model, value):
    return (value - model.objective.shift) / model.objective.scale


def peer_after(bqm, seconds, trials):
    """Its lowest energy in that time, with the count of sweeps that did best, or as near to it as fits."""
    sweep_s = peer_call(bqm, 2000, 1) / 2000
    sweeps = min(min(trials, key=lambda trial: (trial.lowest, -trial.sweeps)).sweeps, int(seconds / sweep_s))
    return float(peer_annealer.anneal(bqm, sweeps, round(seconds / (sweep_s * sweeps)), 1).min())


def main():
    folder, store = Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None
    counts = json.loads(store.read_text()) if store and store.exists() else {}
    solved, leads, rest = [], [], []
    for entry in json.loads((folder / "answers.json").read_text()):
        if (value := entry.get("max_cut", entry.get("minimum"))) is None:
            continue
        model = ising.read(folder / entry["file"])
        bqm, name = peers.as_bqm(model), [Path(entry["file"]).name, f"{model.n:,}"]
        if entry["file"] not in counts:
            counts[entry["file"]] = list(map(vars, peer_annealer.promising_trials(bqm, energy_of(model, value))))
            if store:
                store.write_text(json.dumps(counts))
        trials = [peer_annealer.Trial(**trial) for trial in counts[entry["file"]]]
        ising.solve(model, max_sweeps=60, seed=0)  # This compiles the kernels.
        theirs, sweeps = peer_time(bqm, trials)
        if theirs <= 60:
            ours, typical = our_time(model, value)
            leads.append(theirs / ours)
            figures = (f"{1e3 * seconds:,.1f}" for seconds in (typical, ours, theirs))
            solved.append([*name, *figures, f"{sweeps:,}", f"{leads[-1]:,.1f}×"])
        else:
            found = [ising.solve(model, time_limit=1, seed=seed, threads=1).best()[1] for seed in range(3)]
            values = (model.objective.of(energy) for energy in (np.median(found), peer_after(bqm, 10, trials)))
            rest.append([*name, *(f"{figure:,.0f}" for figure in (value, *values))])
    print_table(["File", "Spins", "Our median, ms", "Our 99%, ms", "Peer's 99%, ms", "Its sweeps", "Lead"], solved)
    print(f"\nGeometric mean: {geometric_mean(leads):.1f}×\n")
    print_table(["File", "Spins", "Known", "Ours after 1 s", "Peer's after 10 s"], rest)


if __name__ == "__main__":
    main()
