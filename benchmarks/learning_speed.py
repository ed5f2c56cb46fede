"""`ising.fit` beside scikit-learn's BernoulliRBM on its digits, by held-out log-likelihood, on one core.

`--search` tries a grid of the peer's settings and prints its best, and BEST has the quickest within 0.05 of that.
"""

import argparse
from itertools import product

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits
from timing import print_table, timed

from gibbous import Refused, ising

RATES_AND_BATCHES = [(0.003, 10), (0.01, 10), (0.03, 10), (0.01, 35), (0.03, 35), (0.1, 35), (0.03, 100), (0.1, 100)]
EPOCHS = (100, 200, 400, 800, 1600)
BEST = {16: (0.03, 100, 1600), 64: (0.01, 35, 1600)}  # by hidden units: the rate, the batch and the epochs
SEEDS = range(3)


def digits():
    """1,400 images to train on and 397 to hold out, with pixels of 8 or more as 1."""
    images = np.random.default_rng(0).permutation(load_digits().data >= 8).astype(np.float32)
    return images[:1400], images[1400:]


def rbm_log_likelihood(visible_h, hidden_h, J, data):
    """The exact mean for 0/1 data under a two-layer spin model, by listing the hidden states."""

    def log_weights(spins, own_h, other_h, J):
        fields = np.abs(other_h + spins @ J)
        return (fields + np.log1p(np.exp(-2 * fields))).sum(axis=1) - spins @ own_h

    numbers = np.arange(1 << len(hidden_h)).reshape(-1, 256, 1)
    states = (2.0 * (part >> np.arange(len(hidden_h)) & 1) - 1 for part in numbers)
    log_z = logsumexp([log_weights(spins, hidden_h, visible_h, J.T) for spins in states])
    return log_weights(2.0 * data - 1, visible_h, hidden_h, J).mean() - log_z


def score(model, held_out):
    """Exact up to 20 hidden units, and otherwise to about 0.03."""
    return ising.log_likelihood(model, held_out, hidden=model.variables[64:], precision=0.1, seed=1).value


def as_model(rbm):
    hidden, visible = np.indices(rbm.components_.shape).reshape(2, -1)
    fields = -np.append(rbm.intercept_visible_, rbm.intercept_hidden_)
    return ising.Model.from_edges(len(fields), visible, 64 + hidden, -rbm.components_.ravel(), fields, vartype="binary")


def peer(hidden, rate, batch, epochs, seed):
    return BernoulliRBM(hidden, learning_rate=rate, batch_size=batch, n_iter=epochs, random_state=seed)


def search(hidden, train, held_out):
    scores = {}
    for (rate, batch), epochs in product(RATES_AND_BATCHES, EPOCHS):
        try:
            scores[rate, batch, epochs] = score(as_model(peer(hidden, rate, batch, epochs, 0).fit(train)), held_out)
        except Refused:
            continue
    print(hidden, [(key, round(scores[key], 2)) for key in sorted(scores, key=scores.get)[::-1][:5]], flush=True)


def row(hidden, train, held_out):
    ising.fit(train, hidden=hidden, seed=0, threads=1)
    ours = [timed(ising.fit, train, hidden=hidden, seed=seed, threads=1) for seed in SEEDS]
    theirs = [timed(peer(hidden, *BEST[hidden], seed).fit, train) for seed in SEEDS]
    our_s, their_s = (np.median([seconds for _, seconds in runs]) for runs in (ours, theirs))
    scores = [score(model, held_out) for model, _ in ours], [score(as_model(rbm), held_out) for rbm, _ in theirs]
    spans = [f"{min(each):.2f} to {max(each):.2f}" for each in scores]
    return [str(hidden), spans[0], f"{our_s:.2f}", spans[1], f"{their_s:.1f}", f"{their_s / our_s:.1f}×"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search", action="store_true")
    with threadpool_limits(1):
        if parser.parse_args().search:
            for hidden in BEST:
                search(hidden, *digits())
        else:
            header = ["Hidden units", "gibbous", "s", "BernoulliRBM", "s", "Lead"]
            print_table(header, (row(hidden, *digits()) for hidden in BEST))
