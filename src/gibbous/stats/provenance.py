"""Where a set of draws came from, which decides what it can claim."""

from dataclasses import dataclass, field
from typing import ClassVar

_FEW_CHAINS = 16


@dataclass(frozen=True)
class Chains:
    """Independent Markov chains, in order. `burn_in` and `thin` count sweeps.

    `starts` says how the chains began: "random", "dispersed" over the modes that a search found, "given" by the user
    or "unknown". Tempering also records the ladder's `betas` and the `round_trips` that all ladders made together,
    the `ladder_trips` of each one, and the `swap_rates` at which each two neighbouring rungs took an offer to swap.
    """

    kind: ClassVar[str] = "chain"
    beta: float
    burn_in: int
    thin: int
    chains: int
    starts: str = "unknown"
    betas: tuple[float, ...] = ()
    round_trips: int | None = None
    ladder_trips: tuple[int, ...] = field(default=(), repr=False)
    swap_rates: tuple[float, ...] = field(default=(), repr=False)

    @property
    def caveat(self) -> str | None:
        """What these chains cannot show, if they are more than usually blind."""
        if self.chains == 1:
            return "a single chain cannot show modes that it never visited"
        if self.chains < _FEW_CHAINS:
            return "so few chains may all be in one mode, and cannot show the others"
        if self.starts == "given":
            return "chains from given starting states cannot show modes that none of them visited"
        return None

    def __str__(self) -> str:
        unit = "ladder" if self.betas else "chain"
        text = f"{self.chains:,} {unit}{'s' * (self.chains != 1)} at β = {self.beta:g}"
        text += f", {self.burn_in:,} sweeps of burn-in, thinned by {self.thin:,}"
        if self.betas:
            text += f", {len(self.betas)} rungs, {self.round_trips:,} round trips"
        return f"{text}; {self.caveat}" if self.caveat else text


@dataclass(frozen=True)
class Population:
    """Annealed populations with no order. `rho` is Σ (family size)² / R, and N draws are worth N / ρ.

    The draws are population after population, and `weights` gives each population's share in an estimate.
    """

    kind: ClassVar[str] = "population"
    beta: float
    rho: float
    weights: tuple[float, ...] = (1.0,)

    def __str__(self) -> str:
        return (
            f"{len(self.weights)} population{'s' * (len(self.weights) != 1)} at β = {self.beta:g}, ρ = {self.rho:.3g}"
        )


@dataclass(frozen=True)
class Enumerated:
    """Every state once, with its exact weight."""

    kind: ClassVar[str] = "enumerated"
    beta: float

    def __str__(self) -> str:
        return f"every state, weighted exactly at β = {self.beta:g}"


@dataclass(frozen=True)
class Search:
    """States that an optimiser found. They follow no distribution.

    Attributes:
        proved: Whether the best state is known to be optimal.
        found_after_s, found_after_sweeps: When the best energy was first reached.
        times_found: How many chains with no ancestor in common reached it.
        improvements: The seconds, the sweeps and the energy at each time that the best got better.
        ran_for_s: When the search ended.
    """

    kind: ClassVar[str] = "search"
    method: str
    proved: bool = False
    found_after_s: float | None = None
    found_after_sweeps: int | None = None
    times_found: int | None = None
    improvements: tuple[tuple[float, int, float], ...] = field(default=(), repr=False)
    ran_for_s: float | None = None

    def __str__(self) -> str:
        text = f"a search by {self.method}"
        if self.times_found:
            text += f", whose best was found after {self.found_after_s:.3g} s and {self.times_found:,} time"
            text += "s independently" if self.times_found > 1 else ""
        return f"{text}; {'proved' if self.proved else 'not proved'} optimal"


Provenance = Chains | Population | Enumerated | Search
