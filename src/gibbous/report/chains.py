"""How a sampler ran. These plots hold no estimate, so they also serve a run that was refused."""

from typing import TYPE_CHECKING

import numpy as np

from gibbous.errors import Empty, InputError
from gibbous.ising import SampleSet, Scan
from gibbous.ising.describing import TITLES, up
from gibbous.ising.samples import rows as bits
from gibbous.ising.target import Floats
from gibbous.report.axes import GUIDE, named_rows, spread, titled, whole_numbers
from gibbous.stats import Chains, Population
from gibbous.stats.autocorrelation import lagged_sums
from gibbous.stats.chains import FEWEST_DRAWS
from gibbous.text import label_texts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DISPUTED, _MOST_DOTS, _MOST_SPINS = 6, 64, 1 << 25
_QUANTITIES = {"energy": "energies", "magnetization": "magnetizations"}
_MOST_CHAINS, _MOST_POINTS, _MOST_CORRELATED, _FEWEST_CORRELATED, _FEWEST_LAGS = 5, 200, 1 << 21, 8, 10


def plot_traces(draws: SampleSet, ax: "Axes | None" = None, *, quantity: str = "energy") -> "Axes":
    """The "energy" or "magnetization" along a few chains, which are the most extreme if they have not converged."""
    chains, values = _by_chain(draws, quantity)
    shown = list(range(min(len(values), _MOST_CHAINS)))
    if draws.agreement and not draws.agreement.converged:
        means = [_by_chain(draws, name)[1].mean(axis=1) for name in _QUANTITIES]
        extremes = [int(pick(each)) for each in means for pick in (np.argmin, np.argmax)]
        shown = list(dict.fromkeys(extremes + shown))[:_MOST_CHAINS]
    places = spread(values.shape[1], _MOST_POINTS)
    which = f"{len(shown)} of {len(values):,} chains" if len(values) > 1 else "the chain"
    ax = titled(ax, f"{TITLES[quantity]} along {which}", "Sweeps since the first draw", TITLES[quantity])
    sweeps = places * float(chains.thin)
    ax.plot(sweeps, values[shown][:, places].T, linewidth=0.9, alpha=0.85, marker="." * (len(places) < 30))
    whole_numbers(ax.xaxis)
    return ax


def plot_autocorrelation(draws: SampleSet, ax: "Axes | None" = None) -> "Axes":
    """The autocorrelation of energy and magnetisation over all chains. Chains that lie apart keep it from falling."""
    chains, energies = _by_chain(draws, "energy")
    if energies.shape[1] < _FEWEST_CORRELATED:
        raise Empty(f"each chain kept {energies.shape[1]} draws, and an autocorrelation needs {_FEWEST_CORRELATED}")
    part = spread(len(energies), max(1, _MOST_CORRELATED // energies.shape[1])), slice(_MOST_CORRELATED)
    traces = np.stack([energies[part], _by_chain(draws, "magnetization")[1][part]])
    sums = lagged_sums(traces)
    sums /= traces.shape[2] - np.arange(sums.shape[1])
    curves = {TITLES[name]: each / each[0] for name, each in zip(_QUANTITIES, sums, strict=True) if each[0] > 0}
    if not curves:
        raise Empty("neither the energy nor the magnetisation ever changed, so they have no autocorrelation")
    faded = max(int(np.append(rho < 0.02, True).argmax()) for rho in curves.values())
    lags = spread(min(max(3 * faded, _FEWEST_LAGS) + 1, sums.shape[1]), _MOST_POINTS)
    ax = titled(ax, "Autocorrelation", "Lag (sweeps)", "Correlation")
    ax.axhline(0, color=GUIDE, linewidth=0.8)
    for name, rho in curves.items():
        ax.plot(lags * float(chains.thin), rho[lags], marker="." * (len(lags) < 40), label=name)
    ax.legend()
    whole_numbers(ax.xaxis)
    return ax


def plot_disputed(draws: SampleSet, ax: "Axes | None" = None) -> "Axes":
    """The variables on which the chains differ most, with a dot for how often each chain had each one up."""
    chains, model = draws.require_chains("this plot").chains, draws.model
    rows = draws._rows.reshape(chains, -1, bits.pieces(model.n))[spread(chains, _MOST_DOTS)]
    if chains < 2 or rows.shape[1] < FEWEST_DRAWS:
        raise Empty(f"comparing chains takes two of them, with {FEWEST_DRAWS} draws each")
    some = spread(rows.shape[1], max(FEWEST_DRAWS, _MOST_SPINS // (len(rows) * model.n)))
    shares = np.stack([(bits.unpack(chain[some], model.n) > 0).mean(axis=0, dtype=np.float32) for chain in rows])
    worst = np.argsort(-shares.var(axis=0), kind="stable")[:_MOST_DISPUTED]
    ax = titled(ax, "Where the chains differ most", f"Share of a chain's draws at {up(model)}", "Variable")
    places = named_rows(ax, label_texts([model.variables[k] for k in worst]))
    offsets = np.linspace(-0.2, 0.2, len(rows))[:, None]
    ax.plot(shares[:, worst].ravel(), (places + offsets).ravel(), ".", color="C0", markersize=3, alpha=0.7)
    ax.set_xlim(-0.04, 1.04)
    return ax


def plot_round_trips(result: SampleSet | Scan, ax: "Axes | None" = None) -> "Axes":
    """How many round trips between the hottest rung and the coldest each tempering ladder made."""
    trips = np.array(_ladders(result).ladder_trips)
    ax = titled(ax, f"{trips.sum():,} round trips between hot and cold", "Round trips of a ladder", "Ladders")
    width = 1 + int(trips.max()) // 40
    ax.hist(trips, (np.arange(0, trips.max() + width + 1, width) - 0.5).tolist(), color="C0", rwidth=0.85)
    ax.set_xlim(-0.5 - width / 2, max(1.05 * trips.max() + width, 5))
    whole_numbers(ax.xaxis)
    whole_numbers(ax.yaxis)
    return ax


def plot_swaps(result: SampleSet | Scan, ax: "Axes | None" = None) -> "Axes":
    """How often each two neighbouring rungs of the tempering ladders swapped, at the colder one's β."""
    ladders = _ladders(result)
    ax = titled(ax, f"Swaps between {len(ladders.betas):,} rungs", "β of the colder rung", "Share accepted")
    ax.plot(ladders.betas[1:], ladders.swap_rates, marker=".", color="C0")
    ax.set_ylim(0, 1.03)
    return ax


def plot_populations(draws: SampleSet, ax: "Axes | None" = None) -> "Axes":
    """The weight of each annealed population, which is its own estimate of Z over the sum of them all."""
    if not isinstance(draws.provenance, Population) or len(draws.provenance.weights) < 2:
        raise Empty(f"there are no populations to compare in {draws.provenance}")
    weights = np.array(draws.provenance.weights)
    ax = titled(ax, f"Weights of {len(weights):,} populations", "Population", "Weight over an equal share")
    ax.axhline(1, color=GUIDE, linestyle="--", linewidth=1)
    ax.plot(np.arange(len(weights)) + 1, weights * len(weights), "o", color="C0", markersize=4)
    ax.set_ylim(0, max(2, 1.05 * len(weights) * weights.max()))
    whole_numbers(ax.xaxis)
    return ax


def _by_chain(draws: SampleSet, quantity: str) -> tuple[Chains, Floats]:
    if quantity not in _QUANTITIES:
        raise InputError(f"quantity is {quantity!r}; it must be {' or '.join(map(repr, _QUANTITIES))}")
    chains = draws.require_chains("this plot")
    return chains, getattr(draws, _QUANTITIES[quantity]).reshape(chains.chains, -1)


def _ladders(result: SampleSet | Scan) -> Chains:
    if not isinstance(result.provenance, Chains) or not result.provenance.ladder_trips:
        raise Empty(f"there are no tempering ladders in {result.provenance}")
    return result.provenance
