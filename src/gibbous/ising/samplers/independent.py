"""A given number of draws that are as good as independent, or a refusal."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from gibbous.errors import NotConverged, TooLarge
from gibbous.ising.elimination import exact, is_cheap
from gibbous.ising.model import Model
from gibbous.ising.samplers.sample import MAX_KEPT_BYTES, sample
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.rows import Spins
from gibbous.runs import clock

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
    run = partial(sample, model, beta, seed=seed, threads=threads, max_kept_bytes=max(MAX_KEPT_BYTES, 16 * room))
    deadline = clock.now() + time_limit
    draws = run(time_limit=time_limit, precision=0.05)
    while True:
        draws.mean_energy()  # It raises if the chains did not converge.
        agreement = draws.agreement
        assert agreement is not None
        rows = draws._rows.reshape(agreement.chains, len(draws) // agreement.chains, -1)
        gap = math.ceil(_TAUS_APART * agreement.slowest_tau * rows.shape[1] / agreement.draws)
        spaced = rows[:, ::-gap].swapaxes(0, 1).reshape(-1, rows.shape[2])
        if len(spaced) >= count:
            return bits.unpack(spaced[:count], model.n), draws.method
        if (left_s := deadline - clock.now()) <= 0:
            raise NotConverged(
                f"{time_limit:g} s gave {len(spaced):,} independent draws, and {count:,} are wanted; "
                "raise time_limit or ask for fewer",
                ess=len(spaced),
            )
        sweeps = math.ceil(_SPARE * draws.sweeps * count / len(spaced))
        draws = run(time_limit=left_s, max_sweeps=sweeps, precision=np.finfo(float).tiny)
