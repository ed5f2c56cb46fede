"""Where a run stops, and how it reports its progress. A clock only ever decides where to stop, never what to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gibbous.errors import InputError
from gibbous.runs import clock


@dataclass(frozen=True)
class Progress:
    """How far a run has come: what it is doing, the sweeps done, and its guess at the share that is finished.

    `at_limit` says that a limit on time or sweeps now ends a sampler's run.
    """

    stage: str
    sweeps: int
    fraction: float
    at_limit: bool = False


Listener = Callable[[Progress], None]


class Exhausted(Exception):
    """The budget allows no more work. Samplers catch it and answer from what they have."""


class Budget:
    """Counts sweeps until a time or a count runs out."""

    def __init__(self, time_limit: float = math.inf, max_sweeps: float = math.inf, listener: Listener | None = None):
        self.time_limit, self.max_sweeps, self.listener = time_limit, max_sweeps, listener
        self.sweeps, self.ended, self.ran_out_of_sweeps = 0, False, False
        self.stage, self.expected_sweeps = "sampling", math.inf
        self._started = clock.now()

    @property
    def seconds(self) -> float:
        """The time used, without that spent compiling."""
        return clock.now() - self._started

    def go_on_from(self, sweeps: int, seconds: float) -> None:
        """Count what a resumed run has already used."""
        if sweeps > self.max_sweeps:
            raise InputError(f"max_sweeps is {self.max_sweeps:,}, but the checkpoint has made {sweeps:,} already")
        self.sweeps, self._started = sweeps, clock.now() - seconds

    def require(self, sweeps: int) -> None:
        """Report the progress, and raise `Exhausted` unless there is time left and room for so many more sweeps."""
        time_used = self.seconds / self.time_limit
        self.ran_out_of_sweeps = self.sweeps + sweeps > self.max_sweeps
        self.ended = self.ran_out_of_sweeps or time_used >= 1
        if self.listener:
            done = max(time_used, self.sweeps / max(min(self.max_sweeps, self.expected_sweeps), 1))
            self.listener(Progress(self.stage, self.sweeps, min(done, 1.0), self.ended))
        if self.ended:
            raise Exhausted

    def allows(self, steps: float, sweeps_each: int) -> int:
        """As many of these steps as the count of sweeps has room for, and at least one."""
        return max(1, int(min(steps, (self.max_sweeps - self.sweeps) / sweeps_each)))
