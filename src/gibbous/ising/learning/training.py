"""Maximum likelihood by persistent chains (Younes; Tieleman), in rounds that each end with a check by fresh ones."""

import math

import numpy as np

from gibbous.ising.learning.checking import Check, check
from gibbous.ising.learning.graph import Graph
from gibbous.ising.learning.phases import CHAINS, Chains, data_phase
from gibbous.ising.samplers.ensemble import Run
from gibbous.ising.samples.rows import Spins
from gibbous.ising.target import Floats
from gibbous.runs import seeds
from gibbous.runs.budget import Exhausted

_RATE, _RATE_WITH_HIDDEN, _FIRST_SPREAD = 0.03, 0.2, 0.3  # each over the root of a unit's degree
_SWEEPS, _DRAWS_FOR_A_ROW = 4, 40
_WARM_UP_STEPS, _FALLING, _AVERAGED, _AVERAGED_WITH_HIDDEN = 10, 0.7, 0.6, 0.2  # The shares are of a round's end.
_CENTRING = 0.1


class Training:
    """The state of one fit. `weights` is the mean of the last steps, which is quieter than any one of them."""

    def __init__(self, graph: Graph, spins: Spins, start: Floats | None, penalty: float, run: Run) -> None:
        self.graph, self.rows, self.penalty, self.run, self.steps = graph, len(spins), penalty, run, 0
        self._hidden, (i, j) = graph.n - graph.visible, graph.ends
        rng, degrees = seeds.generator(run.seed, "first weights"), np.bincount(np.append(i, j), minlength=graph.n)
        self._scale = 1 / math.sqrt(max(1.0, degrees.mean()))
        self._centre = np.pad(spins.mean(axis=0), (0, self._hidden))
        if start is None:
            fields = -np.arctanh(self._centre * self.rows / (self.rows + 1))
            start = graph.uncentred(np.append(fields, rng.normal(0, _FIRST_SPREAD * self._scale, len(i))), self._centre)
        self.weights = start.copy()
        self._data, self._free = data_phase(graph, spins, run), Chains(graph, run)
        starts = np.pad(spins[rng.integers(len(spins), size=CHAINS)], ((0, 0), (0, self._hidden)))
        self._free.ensemble.write(self._free.words_of(starts)[0])

    def until_sound(self, steps: int) -> Check:
        """Train until a check passes or the time is up. After a failure the chains are tempered, and then run longer."""
        rate, attempt = self._scale * (_RATE_WITH_HIDDEN if self._hidden else _RATE), 0
        draws = 2 if self._hidden else int(np.clip(_DRAWS_FOR_A_ROW * self.rows / (steps * CHAINS), 4, 256))
        while True:
            self.run.budget.stage = f"training round {attempt + 1}"
            try:
                self._round(steps, rate, draws)
            except Exhausted:
                return self._check(attempt)
            verdict = self._check(attempt)
            import os
            if os.environ.get("V"): print("  round", attempt, steps, round(self.run.budget.seconds,2), verdict)
            if verdict.problem is None or self.run.budget.seconds >= self.run.budget.time_limit:
                return verdict
            if attempt:
                steps, draws = (2 * steps, draws) if attempt % 2 else (steps, 2 * draws)
            else:
                self._free.temper(int(np.clip(1.5 * math.sqrt(self.graph.n), 6, 32)))
            rate, attempt = rate * 0.7, attempt + 1

    def _round(self, steps: int, rate: float, draws: int) -> None:
        from gibbous.ising.kernels.training import climb

        weights, centre, hidden = self.weights.copy(), self._centre, slice(self.graph.visible, self.graph.n)
        past, averaged = np.zeros((2, len(weights))), 0
        for step in range(1, steps + 1):
            data, left = self._data.batch(weights), 1.02 - step / steps
            self._free.program(weights)
            slope = self._free.moments(draws, _SWEEPS) - self._wanted(data, weights)
            centre[hidden] += _CENTRING * (data[hidden] - centre[hidden])
            pace = rate * min(step / _WARM_UP_STEPS, 1.0, left / _FALLING)
            climb(weights, slope, centre, *self.graph.ends, pace, step, past)
            averaged += left < (_AVERAGED_WITH_HIDDEN if self._hidden else _AVERAGED)
            self.weights += (weights - self.weights) / max(averaged, 1)
            self.steps += 1

    def _wanted(self, data: Floats, weights: Floats) -> Floats:
        """The moments that the model has at the maximum: the data's, less what the penalty takes."""
        from gibbous.ising.kernels.training import pull_of_penalty

        return data + self.penalty * pull_of_penalty(weights, self._centre, *self.graph.ends)

    def _check(self, attempt: int) -> Check:
        run, budget = self.run, self.run.budget
        billed, limit, budget.time_limit = run.ledger, budget.time_limit, math.inf
        wanted = self._wanted(self._data.whole(self.weights), self.weights)
        run.ledger, budget.time_limit = billed, limit
        return check(self.graph, self.weights, wanted, self.rows, run, attempt)
