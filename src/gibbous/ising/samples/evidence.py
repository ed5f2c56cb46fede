"""The evidence in chains whose every draw was kept."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NoReturn

import numpy as np

from gibbous.errors import Empty, Refused
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples import scales
from gibbous.ising.samples.claims import Claims, Evidence, chain_claims, judge_chains
from gibbous.ising.samples.rows import Rows
from gibbous.ising.samples.spin_sums import NO_ANCHORS, SpinSums, plan_sums, summarise_spins
from gibbous.ising.target import Floats, Target
from gibbous.stats import Agreement
from gibbous.stats.averages import Averages, ChainAverages
from gibbous.stats.batches import Batches, even_edges
from gibbous.stats.chains import FEWEST_DRAWS, Summary, summarise

SCALAR_NAMES = ["the energy", "the magnetisation"]
_ADVICE = "run them longer, with more burn-in, or use ising.sample, which tunes itself and can use tempering"
_WORDS_AT_ONCE = 1 << 20


def refusing(refusal: Callable[[], Refused]) -> Evidence:
    """Evidence that supports nothing."""

    def refuse() -> NoReturn:
        raise refusal()

    return Evidence(refuse, refuse)


def no_states() -> Evidence:
    return refusing(lambda: Empty("the set holds no states, so nothing can be estimated"))


def answered(agreement: Agreement, claims: Claims, kept_draws: int, advice: str) -> Evidence:
    """Chains that agree. `kept_draws` of each serve further questions, and `advice` goes with a refusal of one."""

    def averages() -> Averages:
        if kept_draws < FEWEST_DRAWS:
            replace(agreement, problem=_too_few(kept_draws)).require("raise max_kept_bytes")
        return ChainAverages(agreement, kept_draws, advice)

    return Evidence(lambda: claims, averages, agreement)


def refused(agreement: Agreement, advice: str) -> Evidence:
    """Chains that have not converged."""
    return replace(refusing(lambda: agreement.refusal(advice)), agreement=agreement)


def unjudged(chains: int, draws: int, problem: str, advice: str) -> Evidence:
    """Chains too short to be judged at all."""
    return refused(Agreement(chains, draws, np.nan, np.nan, np.nan, 0.0, problem), advice)


def _too_few(draws: int) -> str:
    return f"each chain kept {draws} draw{'s' * (draws != 1)}, and checking convergence needs {FEWEST_DRAWS}"


def whole_chains(target: Target, beta: float, rows: Rows, energies: Floats, threads: int | None) -> Evidence:
    """Judge rows (chains, draws, pieces).

    With `threads`, they are known to come from the model at `beta`, so conditional means may stand in for the spins.
    """
    chains, draws, _ = rows.shape
    if draws < FEWEST_DRAWS:
        return unjudged(chains, draws, _too_few(draws), "take more draws")
    traces = np.stack([energies.reshape(chains, draws), bits.mean_spins(rows, target.model.n)])
    scalars = summarise(Batches.of(traces, rounding=np.array([target.energy_rounding, 0.0])))
    if threads is None:
        spins = _plain_spins(target, rows)
        scale = scales.signs(spins.mean)
    else:
        spins = _conditional_spins(target, beta, rows, threads)
        scale = scales.conditional_spins(target, beta, spins.mean)
    agreement = judge_chains(target, scalars, spins, SCALAR_NAMES, chains, draws)
    if not agreement.converged:
        return refused(agreement, _ADVICE)
    return answered(agreement, chain_claims(target, beta, agreement, scalars, spins, scale), draws, _ADVICE)


def _plain_spins(target: Target, rows: Rows) -> Summary:
    chains, draws, pieces = rows.shape
    columns = bits.in_column_batches(rows.reshape(-1, pieces), target.free)
    most = plan_sums(target, chains)[1]
    batches = (Batches.of(part.reshape(-1, chains, draws), most) for part in columns)
    return Summary.joined([summarise(part, tests=len(target.free)) for part in batches])


def _conditional_spins(target: Target, beta: float, rows: Rows, threads: int) -> Summary:
    from gibbous.ising.kernels.cpu import add_means

    chains, draws, _ = rows.shape
    pools, most = plan_sums(target, chains)
    edges, step, batches = even_edges(draws, most), _draws_at_once(target, chains), []
    for first, last in pairwise(edges.tolist()):
        batch = SpinSums.zeros(len(target.free), pools, anchored=False)
        for start in range(first, last, step):
            words = target.to_words(rows, start, min(step, last - start))
            add_means(target.layout, range(chains), threads, words, beta, NO_ANCHORS, batch.sums, batch.extras)
        batches.append(batch.closed())
    return summarise_spins(target, beta, batches, np.diff(edges), chains)


def row_energies(target: Target, rows: Rows) -> Floats:
    """The energies of rows (chains, draws, pieces), chain after chain, from the vector kernel."""
    from gibbous.ising.kernels.measure import measure

    chains, draws, _ = rows.shape
    energies, step = np.empty((chains, draws)), _draws_at_once(target, chains)
    for start in range(0, draws, step):
        words = target.to_words(rows, start, min(step, draws - start))
        lanes = np.empty((len(words), words.shape[1] * LANES))
        measure(target.layout, words.reshape(-1, target.model.n), lanes.reshape(-1, LANES))
        energies[:, start : start + step] = lanes[:, :chains].T
    return energies.ravel() + target.offset


def _draws_at_once(target: Target, chains: int) -> int:
    return 1 + _WORDS_AT_ONCE // ((target.model.n + LANES) * -(-chains // LANES))
