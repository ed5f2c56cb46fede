"""The estimates that every distribution of states offers, worked out once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import Refusal, Refused
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples import scales
from gibbous.ising.target import Floats, Target
from gibbous.stats import Agreement, Estimate
from gibbous.stats.averages import Averages
from gibbous.stats.chains import Summary
from gibbous.stats.unseen import Scale


@dataclass(frozen=True)
class Claims:
    """Built-in estimates. A reach is how far from the mean an unseen state may lie."""

    mean_spins: Estimate
    energy: Estimate
    magnetization: Estimate
    energy_reach: float
    magnetization_reach: float
    log_z: Estimate | None = None
    entropy: Estimate | None = None


@dataclass(frozen=True)
class Evidence:
    """What a set has to say about its distribution.

    Attributes:
        claims: The built-in estimates. Like `averages`, it raises the refusal if there is one.
        averages: For other quantities, measured on the kept states.
        agreement: The verdict on chains, if it has any.
    """

    claims: Callable[[], Claims]
    averages: Callable[[], Averages]
    agreement: Agreement | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Each answer is worked out now, so that a saved set says the same in every release."""
        return {"claims": _outcome(self.claims), "averages": _outcome(self.averages), "agreement": self.agreement}

    def __setstate__(self, state: dict[str, Any]) -> None:
        answers = {name: partial(_answer, state[name]) for name in ("claims", "averages")}
        vars(self).update(answers, agreement=state["agreement"])


def _outcome(question: Callable[[], Any]) -> Any:
    try:
        return question()
    except Refused as refusal:
        return Refusal.of(refusal)


def _answer(outcome: Any) -> Any:
    if isinstance(outcome, Refusal):
        raise outcome.error()
    return outcome


def judge_chains(
    target: Target,
    scalars: Summary,
    spins: Summary,
    names: list[str],
    chains: int,
    draws: int,
    changes: float | None = None,
    earlier_tau: float = 0.5,
) -> Agreement:
    """Judge energy, magnetisation, further `names`, and the free spins (maybe twice, the second time anchored)."""
    variables, free = target.model.variables, target.free

    def name(k: int) -> str:
        k -= len(names)
        return names[k] if k < 0 else f"spin {variables[free[k % len(free)]]!r}"

    if changes is None:
        changes = excitations(spins[: len(free)], chains * draws)
    return Agreement.judge(
        Summary.joined([scalars, spins]), name, chains, draws, leading=2, changes=changes, earlier_tau=earlier_tau
    )


def excitations(spins: Summary, draws: int) -> float:
    """About how often, in all these draws, a spin was away from its usual value."""
    return draws * float((1 - spins.mean**2).sum()) / 4


def chain_claims(
    target: Target, beta: float, agreement: Agreement, scalars: Summary, spins: Summary, spin_scale: Scale
) -> Claims:
    """Estimates from chains that agree, whose first two scalars are energy and magnetisation."""
    frozen = agreement.renewals <= agreement.chains
    mean_spins = with_clamped(target, [agreement.estimate(spins, spin_scale)])
    energy = scales.energy(target, beta, agreement.renewals, scalars.mean[0] if frozen else -np.inf)
    magnetization = scales.magnetization(target, beta, mean_spins.value, agreement.renewals, frozen)
    estimates = agreement.estimate(scalars[:1], energy).at(0), agreement.estimate(scalars[1:2], magnetization).at(0)
    return Claims(mean_spins, *estimates, energy.reach, magnetization.reach)


def unordered_claims(
    target: Target, beta: float, averages: Averages, rows: NDArray[np.uint32], energies: Floats, worth: float
) -> Claims:
    """Estimates from flat rows that are worth about `worth` independent draws, which is 1 or more."""
    batches = bits.in_column_batches(rows, target.free)
    mean_spins = with_clamped(target, [averages.mean(batch, scales.signs(batch.mean(axis=1))) for batch in batches])
    energy, m = scales.energy(target, beta, worth), bits.mean_spins(rows, target.model.n)
    magnetization = scales.magnetization(target, beta, mean_spins.value, worth, False)
    estimates = averages.mean(energies[None], energy).at(0), averages.mean(m[None], magnetization).at(0)
    return Claims(mean_spins, *estimates, energy.reach, magnetization.reach)


def with_clamped(target: Target, free_spins: list[Estimate]) -> Estimate:
    """All mean spins by label, from those of the free ones in order. A clamped spin is exact."""
    exact = Estimate.exact(target.held)
    figures = {name: getattr(exact, name).copy() for name in ("value", "stderr", "ess", "tau_int", "dof")}
    for name, figure in figures.items():
        figure[target.free] = np.concatenate([np.empty(0), *(getattr(part, name) for part in free_spins)])
    return Estimate(**figures, lowest=-1.0, highest=1.0, labels=target.model.variables)
