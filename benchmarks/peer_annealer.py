"""How often dwave-samplers' annealer reaches a known energy, at each count of sweeps. Nothing here is timed."""

import math
from dataclasses import dataclass

from dwave.samplers import SimulatedAnnealingSampler

SWEEP_COUNTS = [int(digit * 10**power) for power in range(6) for digit in (1, 3)][1:]
MOST_UPDATES = 2e9  # for one count of sweeps: about half a minute
ENOUGH_HITS = 20


@dataclass
class Trial:
    sweeps: int
    reads: int = 0
    hits: int = 0
    lowest: float = math.inf

    @property
    def reads_for_99(self):
        """How many reads reach the energy with 99% probability."""
        if not self.hits:
            return math.inf
        return 1 if self.hits == self.reads else math.ceil(math.log(0.01) / math.log1p(-self.hits / self.reads))


def anneal(bqm, sweeps, reads, seed):
    """The energies, with the peer's default schedule."""
    return SimulatedAnnealingSampler().sample(bqm, num_sweeps=sweeps, num_reads=reads, seed=seed).record.energy


def promising_trials(bqm, energy):
    """Give each count of sweeps the same work, double it again and again, and drop the counts that fall behind."""
    trials, updates = [Trial(sweeps) for sweeps in SWEEP_COUNTS], MOST_UPDATES / 2**14
    overhead = 500 + 2 * bqm.num_interactions  # of a read, in updates
    while updates <= MOST_UPDATES and max(trial.hits for trial in trials) < ENOUGH_HITS:
        for trial in trials:
            if reads := int(updates / (bqm.num_variables * trial.sweeps + overhead)) - trial.reads:
                energies = anneal(bqm, trial.sweeps, reads, seed=trial.sweeps + 1009 * trial.reads)
                trial.reads, trial.lowest = trial.reads + reads, min(trial.lowest, float(energies.min()))
                trial.hits += int((energies <= energy + 1e-9 * abs(energy)).sum())
        ranked = sorted((trial for trial in trials if trial.reads), key=lambda t: (-t.hits, t.lowest, -t.sweeps))
        behind = ranked[3 if updates > MOST_UPDATES / 8 else 5 :] if updates > MOST_UPDATES / 256 else []
        trials, updates = [trial for trial in trials if trial not in behind], 2 * updates
    return [trial for trial in trials if trial.reads]
