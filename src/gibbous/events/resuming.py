"""What the checkpoint of an event run holds besides its results: which program it is, and the shots under way."""

import hashlib
import time
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from gibbous.errors import InputError
from gibbous.events import values
from gibbous.events.identity import Identity
from gibbous.events.job import Job, portable
from gibbous.events.machine import Machine
from gibbous.events.program import Params, Program
from gibbous.runs.checkpoints import Keeper


def options_of(program: Program, job: Job, **settings: Params | None) -> dict[str, Any]:
    """What tells one run of a program from another. `settings` are the parameters that the call replaced."""
    digest = hashlib.sha256(values.canonical([dict(job.params), settings, vars(program.limits)], "params"))
    for part in (program.handler, program.start, program.measure):
        digest.update(Identity(part, at_rest=True).digest(()))
    given = {name: None if each is None else portable(each) for name, each in settings.items()}
    return {"seed": job.seed, **given, "last_tick": program.through, "program": f"{job.name} {digest.hexdigest()[:32]}"}


class Underway:
    """The machines of long shots as they last were, each in `saved` under a name."""

    def __init__(self, keeper: Keeper, saved: dict[Hashable, bytes]) -> None:
        self.keeper, self.saved = keeper, saved
        self._since: dict[Hashable, float] = {}

    def machine(self, name: Hashable, program: Program, job: Job, shot: int) -> Machine:
        """The shot from where it was saved, or else from its start."""
        self._since[name] = time.monotonic()
        if name not in self.saved:
            return program.machine(job, shot)
        return Machine.restore(self.saved[name], program.handler, job=job, max_bytes=len(self.saved[name]))

    def offer(self, machines: Mapping[Any, Machine], *, stopping: bool = False) -> None:
        """Save a shot's machines if it is time to. One whose state cannot be saved will start again instead."""
        first = next(iter(machines))
        if self.keeper.has_file and (stopping or time.monotonic() > self._since[first] + self.keeper.every_s):
            for name, machine in machines.items():
                with suppress(InputError):
                    self.saved[name] = machine.checkpoint()
            self._since[first] = time.monotonic()
            self.keeper.hasten()

    def drop(self, names: Iterable[Hashable]) -> None:
        for name in names:
            self.saved.pop(name, None)
            del self._since[name]
