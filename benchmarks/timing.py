"""Rates of several contenders, measured in turn so that a busy moment on the machine hits them alike."""

import time
from itertools import chain

from gibbous import ising


def gibbous(model, beta, chains=64, **options):
    """`ising.gibbs`, which like the peers keeps one final state for each chain."""

    def run(sweeps):
        return ising.gibbs(model, beta, ising.Plan(sweeps - 1, 1), chains=chains, seed=1, **options).ledger.updates

    return run


def timed(call, *arguments, **options):
    """The result and the seconds."""
    started = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - started


class _Contender:
    """Its rate leaves out the set-up, which is the time of a call with one sweep."""

    def __init__(self, run, seconds):
        self.run, self.sweeps = run, 32
        self.first_updates, self.set_up_s = min((timed(run, 1) for _ in range(2)), key=lambda pair: pair[1])
        wanted = max(seconds, 1.5 * self.set_up_s, min(6 * self.set_up_s, 2.0))
        while (took := self._time()) < wanted / 2:
            self.sweeps = int(self.sweeps * min(32, wanted / max(took, 1e-6)))
        self.whole_s = took + self.set_up_s

    def _time(self):
        if getattr(self.run, "compiles_each_count", False):
            self.run(self.sweeps)
        self.updates, seconds = timed(self.run, self.sweeps)
        return seconds - self.set_up_s

    def repeat(self):
        self.set_up_s = min(self.set_up_s, timed(self.run, 1)[1])
        self.whole_s = min(self.whole_s, self._time() + self.set_up_s)

    @property
    def rate(self):
        return (self.updates - self.first_updates) / (self.whole_s - self.set_up_s)


def best_rates(runs, seconds=0.3, repeats=3):
    """Updates a second by name: the best of some runs that last about `seconds` each."""
    contenders = {name: _Contender(run, seconds) for name, run in runs.items()}
    for _ in range(repeats - 1):
        for contender in contenders.values():
            contender.repeat()
    return {name: contender.rate for name, contender in contenders.items()}


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_table(header, rows):
    for cells in chain([header, ["---"] * len(header)], rows):
        print_row(cells)
