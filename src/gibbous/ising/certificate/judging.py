"""`certify`: run every check, and say what none of them could see."""

import os
from collections.abc import Iterator

from numpy.typing import ArrayLike

from gibbous.errors import Empty, InputError
from gibbous.ising import checks
from gibbous.ising.certificate import motion
from gibbous.ising.certificate.conditionals import wrong_weights
from gibbous.ising.certificate.distance import MAX_SPINS, Distance
from gibbous.ising.certificate.excerpt import Excerpt
from gibbous.ising.certificate.mixing import Mixing
from gibbous.ising.certificate.moments import Moments
from gibbous.ising.certificate.reading import dimod_rows, is_from_dimod, packed, read_states
from gibbous.ising.certificate.temperature import Thermometer
from gibbous.ising.certificate.verdict import Certificate
from gibbous.ising.conditioning import Clamp
from gibbous.ising.model import Model
from gibbous.ising.samples.rows import Rows
from gibbous.ising.target import Target


def certify(
    model: Model,
    beta: float,
    states: ArrayLike | str | os.PathLike[str],
    *,
    clamp: Clamp | None = None,
    ordered: bool = True,
    effort: float = 1.0,
) -> Certificate:
    """Judge whether `states` could be sound draws from `model` at `beta`. Sound, mixed ones fail in under 2% of runs.

    Args:
        states: ±1 or 0/1, as one chain (draws × spins) or several (chains × draws × spins), or a .npy or CSV file.
            A `dimod.SampleSet` is read by its labels and counts, and has no order.
        clamp: The spins that the sampler held, as a dict from label to ±1 or 0/1.
        ordered: False takes the draws for independent ones that were sorted, aggregated or shuffled.
        effort: Scales how much of a large set is examined, and with it time and memory. Infinity examines it all.

    Raises:
        Empty: There are no draws.

    >>> from gibbous.ising import exact, ring
    >>> states = exact(ring(8), 0.5).draw_states(4000, seed=1)
    >>> certify(ring(8), 0.5, states).passed
    True
    >>> certify(ring(8), 0.6, states).findings[0].kind
    'beta'
    """
    target, beta, effort = Target(model, clamp), checks.inverse_temperature(beta), checks.positive("effort", effort)
    if ordered not in (True, False):
        raise InputError(f"ordered is {ordered!r}; it must be True or False")
    if is_from_dimod(states):
        return certify_rows(target, beta, dimod_rows(states, model), ordered=False, effort=effort)
    rows, aggregated = (
        read_states(states, model) if isinstance(states, str | os.PathLike) else (packed(states, model.n), False)
    )
    return certify_rows(target, beta, rows, ordered=ordered and not aggregated, effort=effort)


def certify_rows(target: Target, beta: float, rows: Rows, *, ordered: bool = True, effort: float = 1.0) -> Certificate:
    """Judge packed rows of shape (chains, draws, pieces)."""
    if not rows.size:
        raise Empty("there are no states to certify")
    excerpt = Excerpt.of(target, rows, ordered, effort)
    mixing = Mixing(excerpt)
    thermometer, moments = Thermometer(excerpt, beta, mixing.ess), Moments.of(excerpt, beta)
    distance = Distance(excerpt, beta, mixing.ess) if len(target.free) <= MAX_SPINS else None

    wrong_beta = [*thermometer.findings()]
    findings = [
        *motion.slipped_clamps(target, rows),
        *mixing.findings(beta),
        *motion.idle_chains(excerpt, thermometer.flip_chances),
        # A wrong β makes every weight look wrong.
        *(wrong_beta or wrong_weights(excerpt, thermometer.flip_chances, mixing.ess)),
        *(moments.findings(mixing, beta) if moments else motion.unproven_standstill(excerpt)),
        *(distance.findings() if distance else ()),
    ]
    draws = rows.shape[0] * rows.shape[1]
    return Certificate(
        tuple(findings),
        beta,
        thermometer.beta_eff,
        chains=len(rows),
        draws=draws,
        examined=len(excerpt),
        tau=mixing.tau * excerpt.stride if excerpt.ordered else None,
        ess=mixing.ess,
        rhat=mixing.rhat if excerpt.ordered else None,
        tv_distance=distance.total_variation if distance else None,
        tv_sampling=distance.by_sampling if distance else None,
        marginal_gap=moments.marginal_gap(mixing) if moments else None,
        blind_spots=tuple(_blind_spots(excerpt, moments, draws)),
    )


def _blind_spots(excerpt: Excerpt, moments: Moments | None, draws: int) -> Iterator[str]:
    free = len(excerpt.target.free)
    if moments is None or moments.energy is None:
        yield "a mode that no chain visited, or modes in the wrong proportions, since exact answers are too costly here"
    elif free > MAX_SPINS:
        yield "a missing mode with the same marginals and correlations as the rest"
    if not excerpt.ordered:
        yield "correlation, drift and disagreement, since the draws were taken as independent and in no order"
    parts = (
        (len(excerpt), draws, "draws"),
        (len(excerpt.sites), free, "spins"),
        (len(excerpt.couplings), len(excerpt.target.J), "couplings"),
    )
    if shares := [f"{seen:,} of {given:,} {noun}" for seen, given, noun in parts if seen < given]:
        yield f"a fault outside the {', '.join(shares)} that were examined one by one"
    yield "a bias smaller than the error bars, or states too rare to come up in this many draws"
