"""Whether a trained machine has the data's moments. The chains that trained it may have stuck, so they get no say."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from gibbous.ising.elimination import exact, is_cheap
from gibbous.ising.learning.graph import Graph
from gibbous.ising.learning.phases import moments_of
from gibbous.ising.model import Model
from gibbous.ising.samplers.run import Run
from gibbous.ising.samplers.sample import sample
from gibbous.ising.samples.sample_set import SampleSet
from gibbous.ising.target import Floats
from gibbous.runs import clock, seeds
from gibbous.stats.unseen import widened

_FINEST, _WITH_HIDDEN, _FALSE_ALARM = 0.005, 0.1, 0.01
_PLAIN_SWEEPS, _TEMPERED_SWEEPS = 20_000, 20_000  # They double with each round.
_OVERTIME = 0.25  # of the time limit


class Check(NamedTuple):
    """The largest gap in a moment, and what is wrong, if anything."""

    gap: float
    problem: str | None


def check(graph: Graph, weights: Floats, wanted: Floats, rows: int, penalty: float, run: Run, attempt: int) -> Check:
    """A gap may be half the data's own standard error or, late on, a whole one. Hidden units never quite settle."""
    model, variance = graph.model(weights), np.maximum(1 - wanted**2, 0.0)
    allowed = np.maximum(widened(variance / rows, 1.0, rows, 0.0) / (2 if attempt < 2 else 1), _FINEST)
    if graph.visible < graph.n:
        allowed = np.full(len(wanted), _WITH_HIDDEN)
    allowed *= 1 + penalty  # A large penalty turns the least noise in a weight into a large gap.
    if is_cheap(model):
        answers = exact(model, 1.0)
        found = np.concatenate([answers.mean_spins().value, answers.correlations().value])
    else:
        draws = _fresh_draws(model, float(allowed.max()) / 4, run, attempt)
        assert draws.agreement is not None
        if not draws.agreement.converged:
            return Check(math.nan, f"the trained model could not be sampled to check it: {draws.agreement.problem}")
        found, worth = moments_of(graph, draws.states), min(len(draws), draws.agreement.renewals)
        error = widened(np.maximum(variance, 1 - found**2) / worth, 1.0, worth, 0.0)
        allowed = np.hypot(allowed, special.ndtri(_FALSE_ALARM / (2 * len(wanted))) * error)
    gaps = np.abs(found - wanted)
    if gaps[k := int((gaps / allowed).argmax())] <= allowed[k]:
        return Check(float(gaps.max()), None)
    problem = f"the trained model gives {graph.name(k)} the mean {found[k]:.3f}, where the data ask for {wanted[k]:.3f}"
    return Check(float(gaps.max()), problem)


def _fresh_draws(model: Model, precision: float, run: Run, attempt: int) -> SampleSet:
    """Chains that start spread over the modes: plain ones and, if those disagree, ladders."""
    budget = run.budget
    deadline = clock.now() + max(budget.time_limit - budget.seconds, _OVERTIME * budget.time_limit)
    draw = partial(sample, model, 1.0, precision=precision, seed=seeds.key(run.seed, attempt), threads=run.threads)
    draws = draw(method="gibbs", max_sweeps=_PLAIN_SWEEPS << attempt, time_limit=deadline - clock.now())
    if (draws.agreement and draws.agreement.converged) or (left_s := deadline - clock.now()) <= 0:
        return draws
    return draw(method="tempering", max_sweeps=_TEMPERED_SWEEPS << attempt, time_limit=left_s)
