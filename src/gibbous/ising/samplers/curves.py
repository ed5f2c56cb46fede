"""log Z and thermodynamic curves, from every rung of a ladder that starts at β = 0.

Neighbouring rungs are joined by Bennett's bridge. With x = Δβ (E − E₀) for any E₀ and the logistic function σ,
Z(colder) / Z(hotter) = exp(−Δβ E₀) ⟨σ(−x)⟩(hotter) / ⟨σ(x)⟩(colder). Both means are of bounded terms.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from gibbous.ising.samples import scales, thermodynamics
from gibbous.ising.target import Floats, Target
from gibbous.stats import Agreement, Estimate
from gibbous.stats.averages import chain_jackknife
from gibbous.stats.batches import Batches
from gibbous.stats.unseen import unseen_share

_BASIC = ("the bridge up", "the bridge down", "the energy")
_THERMAL = ("the energy's square", "the magnetisation", "the magnetisation's size", "its square", "its fourth power")
_WEAKEST_BRIDGE = 1e-3


@dataclass(frozen=True)
class Gauge:
    """Measures the curves' observables. Energies are counted from the `usual` one of their rung."""

    gaps: Floats
    centres: Floats
    usual: Floats
    thermal: bool

    @property
    def count(self) -> int:
        return len(_BASIC + _THERMAL * self.thermal) * len(self.usual)

    def __call__(self, energies: Floats, m: Floats) -> Floats:
        """Rows kind by kind, from energies and magnetisations (rungs, draws, chains)."""
        gaps, centres, edge = self.gaps[:, None, None], self.centres[:, None, None], np.ones_like(energies[:1])
        excess = energies - self.usual[:, None, None]
        with np.errstate(over="ignore"):
            rows = [expit(gaps * (centres - energies[:-1])), edge, edge, expit(gaps * (energies[1:] - centres)), excess]
        if self.thermal:
            rows += [excess**2, m, np.abs(m), m**2, (m**2) ** 2]
        return np.concatenate(rows)


class Curves:
    """Observables on every rung: those for log Z and, if `thermal`, those for the other curves.

    `energies` (rungs, draws) is a pilot sample of the kernels' energies, which centres the bridges.
    """

    def __init__(self, target: Target, betas: Floats, energies: Floats, thermal: bool) -> None:
        gaps, centres = np.diff(betas), np.median(np.concatenate((energies[:-1], energies[1:]), axis=1), axis=1)
        self.target, self.betas, self.gauge = target, betas, Gauge(gaps, centres, np.median(energies, axis=1), thermal)
        kinds = _BASIC + _THERMAL * thermal
        self.names = [f"{kind} at β = {beta:.4g}" for kind in kinds for beta in betas]
        blur, widest = target.energy_rounding, np.maximum(np.append(gaps, 0), np.append(0, gaps))
        bridge_blur = np.minimum(widest, 1 / blur) * blur
        self.rounding = np.zeros(len(self.names))
        self.rounding[: 3 * len(betas)] = np.concatenate((bridge_blur, bridge_blur, np.full(len(betas), blur)))
        self.rounding[3 * len(betas) : 4 * len(betas)] = blur**2

    def _by_kind(self, means: Floats) -> Floats:
        """This object's observables, which come last, as (kinds, rungs)."""
        return means[-len(self.names) :].reshape(-1, len(self.betas))

    def problem(self, scalars: Batches) -> str | None:
        if self._by_kind(scalars.mean)[:2].min() < _WEAKEST_BRIDGE:
            return "two rungs of the ladder hardly overlap, so log Z cannot be carried across"
        return None

    def _log_z(self, kinds: Floats) -> Floats:
        steps = np.log(kinds[0, :-1] / kinds[1, 1:]) - self.gauge.gaps * (self.gauge.centres + self.target.offset)
        return len(self.target.free) * math.log(2) + np.concatenate(([0.0], np.cumsum(steps)))

    def _energy(self, kinds: Floats) -> Floats:
        energy: Floats = kinds[2] + self.gauge.usual + self.target.offset
        return energy

    def _estimate(
        self, function: Callable[[Floats], Floats], scalars: Batches, agreement: Agreement, rare: Floats, blur: Floats
    ) -> Estimate:
        def of_means(means: Floats) -> Floats:
            return function(self._by_kind(means))

        rows = np.tile(scalars.mean, (len(rare), 1))
        rows[:, -len(self.names) :] = rare.reshape(len(rare), -1)
        return chain_jackknife(of_means, scalars, agreement.renewals, rows, blur)

    def _missed(self, scalars: Batches, agreement: Agreement) -> Floats:
        """The observables (cases, kinds, rungs) in states that may have gone unseen: one flip away, or mirrored."""
        usual = self._by_kind(scalars.mean)
        reach = np.array([scales.energy(self.target, beta, agreement.renewals).reach for beta in self.betas])
        cases = np.stack([usual, usual, usual])
        cases[:2, 2] += reach
        if self.gauge.thermal:
            step = np.array([[-2.0], [2.0]]) / self.target.model.n
            size, field_energy = usual[5] + step, -np.abs(usual[4] * self.target.pull.sum())
            cases[:2, 3:] = np.stack(
                [cases[:2, 2] ** 2, usual[4] + np.sign(usual[4]) * step, size, size**2, size**4], axis=1
            )
            cases[2, 4] -= np.sign(usual[4]) * scales.mirror_reach(
                usual[4], field_energy, self.betas, agreement.renewals
            )
        return cases

    def normalisation(self, scalars: Batches, agreement: Agreement) -> tuple[Estimate, Estimate]:
        """log Z and the entropy on every rung. An unseen state would add its own probability to log Z."""
        rare = self._missed(scalars, agreement)
        blur = (self.betas > 0) * unseen_share(agreement.renewals) + self.betas * self.target.energy_rounding
        log_z = self._estimate(self._log_z, scalars, agreement, rare, blur)
        entropy = self._estimate(
            lambda k: self._log_z(k) + self.betas * self._energy(k), scalars, agreement, rare, blur
        )
        return log_z, replace(entropy, lowest=np.minimum(entropy.value, 0.0))

    def thermal(self, scalars: Batches, agreement: Agreement) -> dict[str, Estimate]:
        """The curves on every rung, by their names in a `Scan`."""
        n, betas, blur = self.target.model.n, self.betas, np.zeros(len(self.betas))
        functions: dict[str, Callable[[Floats], Floats]] = {
            "energy": self._energy,
            "magnetization": lambda k: k[4],
            "abs_magnetization": lambda k: k[5],
            "specific_heat": lambda k: thermodynamics.variance_of(k[2], k[3]),
            "susceptibility": lambda k: thermodynamics.variance_of(k[4], k[6]),
            "abs_susceptibility": lambda k: thermodynamics.variance_of(k[5], k[6]),
            "binder_cumulant": lambda k: thermodynamics.binder_of(k[6], k[7]),
        }
        rare = self._missed(scalars, agreement)
        curves = {name: self._estimate(f, scalars, agreement, rare, blur) for name, f in functions.items()}
        curves["specific_heat"] = thermodynamics.scaled_variance(curves["specific_heat"], betas, betas / n)
        for name in ("susceptibility", "abs_susceptibility"):
            curves[name] = thermodynamics.scaled_variance(curves[name], betas, n)
        curves["log_z"], curves["entropy"] = self.normalisation(scalars, agreement)
        return curves
