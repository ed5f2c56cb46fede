"""Draws from the chip, one shot of the event machine for each chain."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gibbous.errors import InputError, TooLarge
from gibbous.ising import checks
from gibbous.ising.conditioning import Clamp
from gibbous.ising.ledger import Ledger
from gibbous.ising.model import Model
from gibbous.ising.samples.building import from_chains
from gibbous.ising.samples.sample_set import SampleSet
from gibbous.ising.target import Target
from gibbous.runs import arguments, numbered
from gibbous.runs.workers import thread_count
from gibbous.stats import Chains

MAX_KEPT_SPINS = 1 << 30
MAX_PERIODS = 1 << 36


def clockless(
    model: Model,
    beta: float,
    *,
    delay: float = 0.0,
    burn_in: int = 200,
    draws: int = 1000,
    thin: int = 1,
    chains: int = 16,
    clamp: Clamp | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> SampleSet:
    """Simulate a chip in which each spin updates on its own Poisson clock, and sees its neighbours after a delay.

    Time is counted in periods, the mean time between two updates of a spin. With no delay the draws follow the
    Boltzmann distribution. With one they do not: the estimates then describe the chip, and `certificate()` says
    whether it can be told from the model.

    Args:
        delay: The periods that a change takes to reach the neighbours.
        burn_in, draws, thin: After `burn_in` periods, all spins are read `draws` times, `thin` periods apart.
        chains: Independent chips, each from a random state.

    >>> pair = Model.from_ising({}, {("a", "b"): -1.0})
    >>> [clockless(pair, 1.0, delay=delay, seed=1).certificate().passed for delay in (0, 3)]
    [True, False]
    """
    from gibbous import events
    from gibbous.ising.chip.kernels import pbits

    target, beta = Target(arguments.instance("model", model, Model), clamp), checks.inverse_temperature(beta)
    burn_in, draws = checks.whole("burn_in", burn_in, 0), checks.whole("draws", draws, 1)
    thin, chains = checks.whole("thin", thin, 1), checks.whole("chains", chains, 1)
    workers = thread_count(threads)
    if not 0 <= checks.number("delay", delay) <= MAX_PERIODS:
        raise InputError(f"delay is {delay!r}; it must be a number of periods from 0 to {MAX_PERIODS:,}")
    periods = burn_in + draws * thin
    if chains * draws * model.n > MAX_KEPT_SPINS or periods > MAX_PERIODS:
        raise TooLarge(
            f"{chains * draws:,} states of {model.n:,} spins over {periods:,} periods pass the limits of "
            f"{MAX_KEPT_SPINS:,} spins kept and {MAX_PERIODS:,} periods; take fewer draws"
        )

    job, wires, held = events.Job("clockless", seed, chains), model.couplings, target.held.astype(np.int8)
    settings = np.array((beta, round(delay * pbits.PERIOD), thin * pbits.PERIOD, 0, 0), pbits.SETTINGS)
    kept = np.zeros((draws, model.n), np.int8)
    chip = pbits.Chip(settings, held.copy(), held.copy(), kept, model.h, wires.indptr, wires.indices, wires.data)
    initial = [(0, 4 * spin + pbits.POWER_ON) for spin in target.free.tolist()]
    initial.append(((burn_in + thin) * pbits.PERIOD, pbits.READ))
    limits = events.Limits(max_pending=2**62, max_audit=1)

    def run_chain(shot: int, stop: numbered.Stop) -> Any:
        machine = events.Machine(pbits.handle, chip, initial, job=job, shot=shot, limits=limits)
        finished = numbered.in_steps(lambda steps: machine.advance(periods * pbits.PERIOD, steps), stop)
        return machine.state if finished else None

    chips = numbered.run(run_chain, range(chains), workers, math.inf)
    made = from_chains(model, beta, np.stack([each.draws for each in chips]), burn_in=burn_in, thin=thin, clamp=clamp)
    ledger = Ledger(sum(int(each.run["updates"]) for each in chips), chains * draws * model.n, chains * model.n)
    method = f"clockless, with a delay of {delay:g} periods" if delay else "clockless"
    provenance = Chains(beta, burn_in, thin, chains, "random")
    return replace(made, provenance=provenance, method=method, ledger=ledger, seed=job.seed, sweeps=periods)
