"""Where a run stops, and how it reports its progress. A clock only ever decides where to stop, never what to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gibbous.runs import clock


@dataclass(frozen=True)
class Progress:
    """How far a run has come: what it is doing, the sweeps done, and its guess at the share that is finished."""

    stage: str
    sweeps: int
    fraction: float


Listener = Callable[[Progress], None]


class Exhausted(Exception):
    """The budget allows no more work. Samplers catch it and answer from what they have."""


class Budget:
    """Hands out sweeps until a time or a count runs out."""

    def __init__(self, time_limit: float = math.inf, max_sweeps: float = math.inf, listener: Listener | None = None):
        self.time_limit, self.max_sweeps, self.listener = time_limit, max_sweeps, listener
        self.sweeps, self.ran_out_of_sweeps = 0, False
        self.stage, self.expected_sweeps = "sampling", math.inf
        self._started = clock.now()

    @property
    def seconds(self) -> float:
        """The time used, without that spent compiling."""
        return clock.now() - self._started

    def take(self, steps: int, sweeps_each: int) -> int:
        """Grant up to `steps` steps, and at least one, or raise `Exhausted`."""
        time_used = self.seconds / self.time_limit
        steps = int(min(steps, (self.max_sweeps - self.sweeps) / sweeps_each))
        if self.listener:
            done = max(time_used, self.sweeps / min(self.max_sweeps, self.expected_sweeps))
            self.listener(Progress(self.stage, self.sweeps, min(done, 1.0)))
        if steps < 1 or time_used >= 1:
            self.ran_out_of_sweeps = steps < 1
            raise Exhausted
        self.sweeps += steps * sweeps_each
        return steps
