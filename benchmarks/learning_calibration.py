"""How often the log-likelihood's interval holds the truth, on trained machines whose log Z must be sampled.

The truth lists every state of the narrower layer, which is more than `log_likelihood` would do by itself.
"""

import argparse
from itertools import product

import numpy as np
from learning_speed import digits, rbm_log_likelihood
from timing import print_table

from gibbous import Refused, ising


def noisy_copies(count, width, noise, rows=2000):
    rng = np.random.default_rng(count)
    return rng.integers(0, 2, (count, width))[rng.integers(count, size=rows)] ^ (rng.random((rows, width)) < noise)


def bars_and_stripes(side):
    lines = np.array(list(product((0, 1), repeat=side)))
    return np.unique(np.vstack([np.repeat(lines, side, axis=1), np.tile(lines, side)]), axis=0)


def row(name, data, seeds, hidden=22):
    learnt = ising.fit(data, hidden=hidden, time_limit=600, seed=1)
    width = data.shape[1]
    truth = rbm_log_likelihood(learnt.h[:width], learnt.h[width:], learnt.couplings[:width, width:].toarray(), data)
    estimates = []
    for seed in range(seeds):
        try:
            estimates.append(learnt.log_likelihood(seed=seed))
        except Refused:
            continue
    stated, real = np.mean([e.stderr for e in estimates]), np.mean([(e.value - truth) ** 2 for e in estimates]) ** 0.5
    held = sum(estimate.covers(truth) for estimate in estimates)
    return [name, f"{truth:.3f}", f"{held} of {len(estimates)}", str(seeds - len(estimates)), f"{stated / real:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    cases = {
        "Digits": digits()[0],
        "6×6 bars and stripes": bars_and_stripes(6),
        "5 noisy patterns of 80": noisy_copies(5, 80, 0.05),
        "12 exact patterns of 40": noisy_copies(12, 40, 0.0),
    }
    rows = (row(name, data, parser.parse_args().seeds) for name, data in cases.items())
    print_table(["Data", "Log-likelihood", "Held", "Refused", "Stated ÷ real error"], rows)
