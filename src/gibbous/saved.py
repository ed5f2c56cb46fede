"""Open what was saved: a result, or the checkpoint of a run."""

import inspect
import math
from dataclasses import replace
from importlib import import_module
from typing import Any

from gibbous.errors import InputError
from gibbous.runs import archive, checkpoints
from gibbous.runs.archive import File
from gibbous.runs.arguments import instance, positive
from gibbous.runs.budget import Listener
from gibbous.runs.checkpoints import Call

_PARTS = ("ising", "queueing", "events")
_CALLS = (
    "ising.sample",
    "ising.log_z",
    "ising.gibbs",
    "ising.scan",
    "ising.solve",
    "ising.study",
    "events.replicate",
    "events.long_run",
)


def load(path: File, *, max_bytes: int = archive.MAX_BYTES) -> Any:
    """The result that `save` or `--out` wrote. A file that is damaged, foreign or past `max_bytes` raises `InputError`.

    It answers and refuses as it did before it was saved.
    """
    stored = archive.read(path, max_bytes)
    if stored.kind == "checkpoint":
        raise InputError(f"{path} is a checkpoint; `gibbous resume` or gibbous.resume gives its result")
    _part(stored.kind, path)
    return stored.value("result")


def _part(name: str, path: File) -> Any:
    """Importing a part allows its classes to be read."""
    if (part := name.partition(".")[0]) not in _PARTS:
        raise InputError(f"{path} holds a {name!r:.60}, which this release does not know")
    return import_module(f"gibbous.{part}")


def resume(
    path: File,
    program: Any = None,
    *,
    precision: Any = None,
    time_limit: float | None = None,
    max_sweeps: int | None = None,
    shots: int | None = None,
    observables: Any = None,
    threads: int | None = None,
    executor: Any = None,
    checkpoint_every: float | None = None,
    progress: Listener | None = None,
    max_bytes: int = archive.MAX_BYTES,
) -> Any:
    """Go on with the job in a checkpoint, and return what the call that began it would have.

    With a new limit, a finished job is extended. `max_sweeps` and `shots` count from the job's start, and `time_limit`
    from now. A checkpoint holds no code, so an event run needs its `program` again, and a study its `observables`.
    """
    (name, options, limits), spent_s = _header(path, max_bytes)
    function, options = getattr(_part(name, path), name.partition(".")[2]), dict(options)
    changes = _given(precision=precision, time_limit=time_limit, max_sweeps=max_sweeps, shots=shots)
    if changes and name != "ising.study":  # A study's limits are for each model.
        length = "max_sweeps" in changes or "shots" in changes
        seconds = positive("time_limit", changes.get("time_limit", math.inf if length else limits.get("time_limit", 1)))
        changes |= {"time_limit": spent_s + seconds} if "time_limit" in limits else {}
    if precision is not None and shots is None and limits.get("shots") and limits["precision"] is None:
        changes["shots"] = None  # It was the run's length, and would now be a cap that the run has reached.
    if options.get("own_params"):
        raise InputError(
            f"the run in {path} has parameters of your own classes, which a checkpoint cannot hold; to go on, repeat "
            f"its call with seed={options['seed']} and this checkpoint"
        )
    code = _given(program=program, observables=observables)
    for needed in ("program", "observables"):
        if options.get(needed) and needed not in code:
            raise InputError(f"a checkpoint holds no code, so {path} needs the {needed} of its run to be given again")
    if "last_tick" in options:
        code["program"] = replace(
            instance("program", program, _part(name, path).Program), through=options.pop("last_tick")
        )
    arguments = changes | code | _given(threads=threads, executor=executor)
    for option in arguments.keys() - inspect.signature(function).parameters.keys():
        raise InputError(f"{path} holds a run of {name}, which takes no {option}")
    return function(
        **{**options, **limits, **arguments}, progress=progress, checkpoint=path, checkpoint_every=checkpoint_every
    )


def call_in(path: File) -> Call:
    """The job that a checkpoint is of."""
    return _header(path, archive.MAX_BYTES)[0]


def _header(path: File, max_bytes: int) -> tuple[Call, float]:
    stored = checkpoints.read(path, max_bytes)
    name, spent_s = map(stored.value("run").get, ("call", "spent_s"))
    if name not in _CALLS:
        raise InputError(f"{path} holds a run of {name!r:.60}, which this release does not know")
    _part(name, path)
    return Call(name, stored.value("options"), stored.value("limits")), spent_s


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
