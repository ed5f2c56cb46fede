"""A given number of draws that are as good as independent, or a refusal."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gibbous.errors import NotConverged, TooLarge
from gibbous.ising.elimination import exact, is_cheap
from gibbous.ising.model import Model
from gibbous.ising.samplers.sample import MAX_KEPT_BYTES, sample
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.rows import Rows, Spins
from gibbous.ising.samples.sample_set import SampleSet
from gibbous.runs import clock, seeds

_TAUS_APART = 5  # This leaves the slowest observable a correlation of under 1%.
_SPARE = 1.5


def independent_draws(
    model: Model, beta: float, count: int, seed: int, time_limit: float, threads: int | None
) -> tuple[Spins, str]:
    """States (count, spins) and the method that made them: elimination if it is cheap, else chains that converged."""
    room = bits.blank(1, count, model.n).nbytes
    if is_cheap(model):
        with suppress(TooLarge):  # Past some β, rounding would decide the draws.
            return exact(model, beta).draw_states(count, seed=seed), "exact elimination"
    run = partial(sample, model, beta, threads=threads, max_kept_bytes=max(MAX_KEPT_BYTES, 16 * room))
    deadline, kept, longer = clock.now() + time_limit, list[Rows](), dict[str, Any]()
    while True:
        draws = run(seed=seeds.key(seed, len(kept)), time_limit=max(deadline - clock.now(), 1e-3), **longer)
        spaced, missing = _spaced(draws), count - sum(map(len, kept))
        if len(spaced) >= missing:
            return bits.unpack(np.concatenate([*kept, spaced[:missing]]), model.n), draws.method
        if clock.now() >= deadline:
            worth = count - missing + len(spaced)
            message = f"{time_limit:g} s gave {worth:,} independent draws, and {count:,} are wanted"
            raise NotConverged(f"{message}; raise time_limit or ask for fewer", ess=worth)
        if draws.sweeps < longer.get("max_sweeps", 0) * 0.9:  # A run in which nothing moves ends by itself.
            kept, longer = [*kept, spaced], {}
        else:
            longer = {"max_sweeps": math.ceil(_SPARE * draws.sweeps * missing / len(spaced)), "precision": 1e-100}


def _spaced(draws: SampleSet) -> Rows:
    """The last draw of every chain, then the one some τ before it, and so on. It raises unless they converged."""
    draws.mean_energy()
    agreement = draws.agreement
    assert agreement is not None
    rows = draws._rows.reshape(agreement.chains, len(draws) // agreement.chains, -1)
    gap = math.ceil(_TAUS_APART * agreement.slowest_tau * rows.shape[1] / agreement.draws)
    return rows[:, ::-gap].swapaxes(0, 1).reshape(-1, rows.shape[2])
