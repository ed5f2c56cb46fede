"""Many models at one β, such as the realisations of a disorder, and averages over them."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gibbous.errors import InputError, Refusal, Refused
from gibbous.ising import checks
from gibbous.ising.describing import describe_study
from gibbous.ising.ledger import Ledger
from gibbous.ising.model import Model
from gibbous.ising.samplers.sample import check_method, sample
from gibbous.ising.samples.sample_set import Observable, SampleSet
from gibbous.runs import checkpoints, clock, seeds, shards
from gibbous.runs.archive import File, Saveable
from gibbous.runs.arguments import instance
from gibbous.runs.budget import Listener, Progress
from gibbous.runs.cluster import Cluster
from gibbous.runs.numbered import Stop
from gibbous.runs.workers import MAX_THREADS, available_cores
from gibbous.stats import Estimate
from gibbous.stats import shots as stats
from gibbous.stats.frames import Columns, Framed, figure_columns, label_column
from gibbous.text import NOTEBOOK_ROWS, Described, Description

MAX_MODELS = 1_000_000
_QUESTIONS: dict[str, Callable[[SampleSet], Estimate]] = {
    "energy": SampleSet.mean_energy,
    "magnetization": SampleSet.magnetization,
    "specific_heat": SampleSet.specific_heat,
    "susceptibility": SampleSet.susceptibility,
    "binder_cumulant": SampleSet.binder_cumulant,
}
_WITH_LOG_Z = {"log_z": SampleSet.log_z, "entropy": SampleSet.entropy}


class Row(NamedTuple):
    """One model's run. `sample` with its `seed` and `sweeps` repeats it. Each quantity is estimated or refused."""

    name: Hashable
    fingerprint: str
    spins: int
    method: str
    seed: int
    sweeps: int
    ledger: Ledger
    estimates: dict[str, Estimate]
    refusals: dict[str, Refusal]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Saveable, Described, Framed):
    """A row for each model, in the order given. The `quantities` mean what the methods of `SampleSet` do."""

    beta: float
    seed: int
    quantities: tuple[str, ...]
    rows: tuple[Row, ...]

    @property
    def refused(self) -> tuple[Row, ...]:
        """The models for which some quantity was refused."""
        return tuple(row for row in self.rows if row.refusals)

    @property
    def ledger(self) -> Ledger:
        return sum((row.ledger for row in self.rows), Ledger())

    def average(self, quantity: str) -> Estimate:
        """The mean over the distribution that the models were drawn from, independently. It takes 30 models.

        Raises:
            Refused: A model was refused. Those are the hard ones, so a mean of the others would be biased.
        """
        if quantity not in self.quantities:
            raise InputError(f"there is no quantity {quantity!r}; there are {', '.join(self.quantities)}")
        if missing := [row for row in self.rows if quantity in row.refusals]:
            kind, message, _ = missing[0].refusals[quantity]
            message = (
                f"{len(missing):,} of {len(self.rows):,} models were refused, and an average of the others would be "
                f"biased. The first was {missing[0].name!r}: {message}"
            )
            raise Refusal(kind, message, {"refused_models": [row.name for row in missing]}).error()
        pairs = np.array([(row.estimates[quantity].value, row.estimates[quantity].stderr) for row in self.rows])
        return stats.mean_of_estimates(quantity, pairs[:, 0], pairs[:, 1], "models")

    def averages(self) -> dict[str, Estimate]:
        """Every average, or the refusal of one."""
        return {quantity: self.average(quantity) for quantity in self.quantities}

    def describe(self, most: int = NOTEBOOK_ROWS) -> Description:
        return describe_study(self, most)

    def _frame(self) -> Columns:
        """A refused estimate keeps its row, as NaN."""
        names, refused = label_column([row.name for row in self.rows]), Estimate(math.nan, math.nan, math.nan)
        columns = {"quantity": [q for q in self.quantities for _ in names], "model": names * len(self.quantities)}
        return columns | figure_columns([row.estimates.get(q, refused) for q in self.quantities for row in self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Study({len(self):,} models at β = {self.beta:g}, {len(self.refused):,} refused)"


class _Shared(NamedTuple):
    seed: int
    options: dict[str, Any]
    questions: dict[str, Callable[[SampleSet], Estimate]]


class _Stopped(Exception):
    pass


def study(
    models: Mapping[Any, Model] | Iterable[Model],
    beta: float,
    *,
    observables: Mapping[str, Observable] | None = None,
    method: str = "auto",
    precision: float = 0.01,
    time_limit: float | None = None,
    max_sweeps: int | None = None,
    log_z: bool = False,
    chains: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Listener | None = None,
    checkpoint: File | None = None,
    checkpoint_every: float | None = None,
    executor: Any = None,
) -> Study:
    """Run `sample` on each model. The options are its own, and the limits hold for each model by itself.

    A resumed study runs the models that are missing. With new limits it also runs again those that were refused, and
    with a new precision all of them.

    Args:
        models: By name, or a sequence, which is numbered from 0.
        observables: More quantities by name, each a function as `SampleSet.expectation` takes.

    >>> from gibbous.ising import ring
    >>> study([ring(8, weights="gaussian", seed=k) for k in range(3)], 0.5, seed=1)
    Study(3 models at β = 0.5, 0 refused)
    """
    named, beta, seed = _named(models), checks.inverse_temperature(beta), seeds.resolve(seed)
    check_method(method, log_z, "cpu", False)
    questions, own = _QUESTIONS | (_WITH_LOG_Z if log_z else {}), _observables(observables)
    questions |= {name: partial(SampleSet.expectation, f=f) for name, f in own.items()}
    options = {"beta": beta, "method": method, "log_z": bool(log_z), "chains": chains}
    limits = {"precision": checks.positive("precision", precision), "time_limit": time_limit, "max_sweeps": max_sweeps}
    workers = available_cores() if threads is None else checks.whole("threads", threads, 1, MAX_THREADS)
    shared = _Shared(seed, options | limits | {"threads": 1 if executor else max(1, workers // len(named))}, questions)
    cluster = None if executor is None else Cluster(executor, shared)

    def call() -> checkpoints.Call:
        from gibbous.events.identity import Identity  # This loads Numba.

        code = {name: Identity(f, at_rest=True).digest(()) for name, f in own.items()} or None
        job = options | {"seed": seed, "models": named, "observables": code}
        return checkpoints.Call("ising.study", job, limits)

    def report(done: int) -> None:
        if progress:
            progress(Progress("sampling models", done, done / len(named)))

    with checkpoints.keeping(checkpoint, checkpoint_every, call) as keeper:
        finished, began = _still_good(keeper.restored({}), limits, len(named)), clock.now() - keeper.spent_s
        keeper.watch(lambda: {"finished": finished, "limits": limits}, lambda: clock.now() - began)
        crew = shards.Crew(workers, cluster, keeper, report)
        shards.complete(_row, shared, finished, len(named), crew, math.inf, inputs=list(named.items()))
        keeper.save()
    return Study(beta, seed, tuple(questions), tuple(finished.leading()))


def _named(models: Any) -> dict[Hashable, Model]:
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise InputError(f"models is {models!r:.80}; it must be a sequence of models, or a dict of them by name")
    named = {}
    for name, model in models.items() if isinstance(models, Mapping) else enumerate(models):
        named[name] = instance(f"model {name!r}", model, Model)
        if len(named) > MAX_MODELS:
            raise InputError(f"a study takes at most {MAX_MODELS:,} models")
    if not named:
        raise InputError("models is empty; give at least one")
    return named


def _observables(observables: Any) -> dict[str, Observable]:
    given = dict(instance("observables", {} if observables is None else observables, Mapping))  # type: ignore[type-abstract]
    for name, f in given.items():
        if not isinstance(name, str) or name in _QUESTIONS | _WITH_LOG_Z or not callable(f):
            raise InputError(f"observables[{name!r}] is {f!r:.60}; give a function, under a name of its own")
    return given


def _still_good(progress: Any, limits: dict[str, Any], count: int) -> shards.Finished:
    """The rows of a checkpoint that stand under the present limits."""
    finished = shards.Finished("study", count)
    if progress and progress["limits"]["precision"] == limits["precision"]:
        same, rows = progress["limits"] == limits, progress["finished"].results.items()
        finished.merge(progress["finished"].job, [(k, row) for k, row in rows if same or not row.refusals])
    return finished


def _row(shared: _Shared, number: int, stop: Stop, named: tuple[Hashable, Model]) -> Row | None:
    def listen(_: Progress) -> None:
        if stop():
            raise _Stopped

    (name, model), estimates, refusals = named, {}, {}
    try:
        draws = sample(model, **shared.options, seed=seeds.key(shared.seed, "model", number) >> 16, progress=listen)
    except _Stopped:
        return None
    for quantity, question in shared.questions.items():
        try:
            estimates[quantity] = question(draws)
        except Refused as refusal:
            refusals[quantity] = Refusal.of(refusal)
    assert draws.seed is not None
    return Row(
        name, model.fingerprint, model.n, draws.method, draws.seed, draws.sweeps, draws.ledger, estimates, refusals
    )
