"""`solve`: low-energy states, with a proof of optimality only where there is one."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gibbous.errors import Refused
from gibbous.ising import checks
from gibbous.ising.conditioning import Clamp
from gibbous.ising.elimination import exact, is_cheap
from gibbous.ising.model import Model
from gibbous.ising.samplers.annealing import search
from gibbous.ising.samplers.ensemble import Run, chain_count, limited_budget
from gibbous.ising.samplers.finds import Finds, Reached
from gibbous.ising.samplers.reduction import Reduction
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.building import from_search, no_distribution
from gibbous.ising.samples.sample_set import SampleSet
from gibbous.ising.target import Target
from gibbous.runs.budget import Exhausted, Listener
from gibbous.stats import Search

TIME_LIMIT = 10.0
# Annealing often meets a target long before elimination would, so past some spins it gets a tenth of a second first.
_AT_ONCE, _UPDATES_FIRST = 24, 4e8


def solve(
    model: Model,
    *,
    time_limit: float | None = None,
    target: float | None = None,
    max_sweeps: int | None = None,
    chains: int | None = None,
    clamp: Clamp | None = None,
    initial_states: ArrayLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "cpu",
    progress: Listener | None = None,
) -> SampleSet:
    """Find states of low energy. The result is a search set: the best different states, lowest first.

    Its provenance says when the best was found, by how many unrelated chains, and whether it is `proved` optimal,
    which it is only where exact elimination is cheap and was used. Ctrl-C returns the best so far. The options that are
    not listed here are those of `sample`.

    Args:
        time_limit: Seconds, not counting compilation. 10 unless `max_sweeps` is given.
        target: Stop at this value of the model's objective, such as a cut, or a better one.
        chains: A fixed number of chains. If left out there are 64 at first, and more as the search goes on.
        initial_states: States to descend from before the annealing. The result is never worse than they are.

    >>> found = solve(Model.from_qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 4}))
    >>> found.best_objective(), found.provenance.proved
    (-2.0, True)
    """
    problem, objective = Target.for_search(model, clamp), model.objective
    goal = -math.inf if target is None else (checks.number("target", target) - objective.shift) / objective.scale
    run = Run.begin(problem, seed, threads, device, limited_budget(time_limit, max_sweeps, progress, TIME_LIMIT))
    if chains is not None or initial_states is not None:
        chains = checks.whole("chains", chain_count(chains, initial_states, model.n), 1)

    reduction = Reduction(problem)
    left = reduction.target
    starts = (
        None if initial_states is None else reduction.narrow(checks.spins("initial_states", initial_states, model.n))
    )
    finds = Finds(left, run, goal + (left is not problem) * 4 * problem.tie)
    attempts = search(left, run, finds, chains, starts)
    with suppress(Reached, KeyboardInterrupt):
        with suppress(Exhausted):
            while target is not None and len(problem.free) > _AT_ONCE and run.ledger.updates < _UPDATES_FIRST:
                next(attempts)
        if (device == "cpu" or not len(problem.free)) and is_cheap(model, clamp=clamp):
            with suppress(Refused):
                states, method = exact(model, 0.0, clamp=clamp).ground_state()[0][None], "exact elimination"
                proof = Search(method, proved=True, found_after_s=run.budget.seconds)
                return replace(from_search(model, states, method=method, clamp=clamp), provenance=proof, seed=run.seed)
        with suppress(Exhausted):
            for _ in attempts:
                pass

    rows, energies = finds.states
    if not len(rows):  # Ctrl-C came before there were any chains.
        raise KeyboardInterrupt
    if left is not problem:
        states = reduction.widen(bits.unpack(rows, left.model.n))
        order = np.argsort(energies := model.energy(states), kind="stable")
        rows, energies = bits.pack(states[order]), energies[order]
    provenance = Search("annealing", False, finds.seconds, finds.sweeps, finds.times_found)
    provenance = replace(provenance, improvements=tuple(finds.improvements), ran_for_s=run.budget.seconds)
    record = run.ledger, run.seed, run.budget.sweeps
    return SampleSet(problem, rows, lambda: energies, no_distribution, provenance, provenance.method, *record)
