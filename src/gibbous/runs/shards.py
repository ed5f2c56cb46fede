"""A job as numbered shards, each of which depends on the seed and its number alone."""

import copy
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from gibbous.errors import InputError
from gibbous.runs import clock, numbered, records
from gibbous.runs.checkpoints import Keeper
from gibbous.runs.cluster import Cluster, is_abandoned
from gibbous.runs.numbered import Stop

Shard = Callable[..., Any]
"""Runs one shard, given what all share, its number, a `Stop` and any input of its own. It returns None if stopped."""

_Order = tuple[Any, ...]
_TASK_S = 0.5
PATIENCE_S = 60.0
"""How long after a time limit the workers' results are still awaited."""


class Finished:
    """The results of those of a job's `count` shards that are done, by number.

    Attributes:
        longest_s: The most time that a finished shard took.
        stopped_s: The time that has gone into each shard that was stopped, or was under way at a checkpoint.

    >>> record = Finished("job", 3)
    >>> record.merge("job", [(2, "c"), (0, "a"), (2, "c")])
    >>> record.missing(), record.leading()
    ([1], ['a'])
    """

    def __init__(self, job: str, count: int) -> None:
        self.job, self.count = job, count
        self.results: dict[int, Any] = {}
        self.longest_s, self.stopped_s = 0.0, dict[int, float]()
        self._merging, self._began = threading.Lock(), dict[int, float]()

    def begin(self, numbers: Iterable[int]) -> None:
        """Count these shards' time until they are merged, so that one that runs away is known after a kill too."""
        with self._merging:
            self._began.update(dict.fromkeys(numbers, clock.now()))

    def _with_running(self) -> dict[int, float]:
        now = clock.now()
        return self.stopped_s | {k: self.stopped_s.get(k, 0.0) + now - began for k, began in self._began.items()}

    def give_up(self) -> None:
        """Take the shards that are under way for stopped."""
        with self._merging:
            self.stopped_s, self._began = self._with_running(), {}

    def merge(self, job: str, batch: Iterable[tuple[int, Any]], seconds: Mapping[int, float] | None = None) -> None:
        """Take a whole batch of (number, result) or, if any of it is wrong, none. A repeat must be identical."""
        if job != self.job:
            raise InputError("these shards are of another job")
        with self._merging:
            new: dict[int, Any] = {}
            for number, result in batch:
                if type(number) is not int or not 0 <= number < self.count:
                    raise InputError(f"there is no shard {number!r}; the job has {self.count:,}, numbered from 0")
                earlier = new.setdefault(number, self.results.get(number, result))
                if earlier is not result and records.digest(earlier) != records.digest(result):
                    raise InputError(f"shard {number} came back with two different results")
            self.results.update(new)
            for number, took in (seconds or {}).items():
                self._began.pop(number, None)
                before = self.stopped_s.pop(number, 0.0)
                if number in self.results:
                    self.longest_s = max(self.longest_s, took)
                else:
                    self.stopped_s[number] = before + took

    def missing(self, below: int | None = None) -> list[int]:
        return [number for number in range(self.count if below is None else below) if number not in self.results]

    def leading(self, below: int | None = None) -> list[Any]:
        """The results before the first that is missing. Keeping whichever finished would favour quick shards."""
        found: list[Any] = []
        while len(found) != below and len(found) in self.results:
            found.append(self.results[len(found)])
        return found

    def __getstate__(self) -> dict[str, Any]:
        with self._merging:
            public = {name: copy.copy(value) for name, value in vars(self).items() if not name.startswith("_")}
            return public | {"stopped_s": self._with_running()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Finished.__init__(self, state["job"], state["count"])
        self.merge(self.job, state["results"].items(), state["stopped_s"])
        self.longest_s = state["longest_s"]


records.allow(Finished)


class Crew(NamedTuple):
    """Who runs shards, and who is told. With a cluster, the threads are not used."""

    threads: int
    cluster: Cluster | None
    keeper: Keeper
    report: Callable[[int], None]  # called with the number of finished shards


class _Batch(NamedTuple):
    job: str
    results: list[tuple[int, Any]]
    seconds: dict[int, float]


def complete(
    shard: Shard,
    shared: Any,
    finished: Finished,
    below: int,
    crew: Crew,
    deadline: float,
    inputs: Sequence[Any] | None = None,
) -> None:
    """Run the missing shards under the number `below`, lowest first, until the deadline."""

    def order(number: int) -> _Order:
        return (number,) if inputs is None else (number, inputs[number])

    def here(number: int, stop: Stop) -> bool | None:
        def stop_or_save() -> bool:
            if crew.keeper.signalled is not None:
                return True
            crew.keeper.offer()
            return stop()

        crew.report(len(finished.results))
        finished.begin([number])
        batch = _run_until(shared, shard, finished.job, [order(number)], stop_or_save)
        finished.merge(*batch)
        return True if batch.results else None

    while (missing := finished.missing(below)) and clock.now() <= deadline:
        try:
            if crew.cluster is None:
                numbered.run(here, missing, crew.threads, deadline)
            else:
                _send_out(shard, finished, deque(map(order, missing)), crew.cluster, crew, deadline)
        except BaseException:
            crew.keeper.save()
            raise
        crew.keeper.offer()


def _run_until(shared: Any, shard: Shard, job: str, orders: list[_Order], stop: Stop) -> _Batch:
    batch = _Batch(job, [], {order[0]: 0.0 for order in orders})
    for number, *own in orders:
        began = clock.now()
        result = shard(shared, number, stop, *own)
        batch.seconds[number] = clock.now() - began
        if result is None:
            break
        batch.results.append((number, result))
    return batch


def _run_for(shared: Any, shard: Shard, job: str, orders: list[_Order], seconds: float) -> _Batch:
    deadline = clock.now() + seconds
    return _run_until(shared, shard, job, orders, lambda: clock.now() > deadline or is_abandoned())


def _send_out(
    shard: Shard, finished: Finished, waiting: deque[_Order], cluster: Cluster, crew: Crew, deadline: float
) -> None:
    """Keep each worker a task ahead. Quick shards go several to a task."""
    each_s = math.inf
    try:
        while (waiting and clock.now() <= deadline) or (cluster.busy and clock.now() <= deadline + PATIENCE_S):
            # Workers cannot tell how long a task has queued, so none is sent ahead when time is short.
            left_s = deadline - clock.now()
            ahead = 2 if left_s > 4 * max(each_s, _TASK_S) and len(waiting) > cluster.slots else 1
            while waiting and left_s >= 0 and cluster.busy < ahead * cluster.slots:
                size = max(1, min(int(_TASK_S / each_s), len(waiting) // (2 * cluster.slots)))
                orders = [waiting.popleft() for _ in range(size)]
                cluster.submit(_run_for, shard, finished.job, orders, left_s)
                finished.begin(order[0] for order in orders)
            for batch in cluster.results():
                finished.merge(*batch)
                each_s = max(sum(batch.seconds.values()) / len(batch.seconds), 1e-5)
            crew.report(len(finished.results))
            crew.keeper.offer()
    finally:
        unanswered = cluster.busy
        cluster.abandon()
        finished.give_up()
    if unanswered:
        cluster.require_an_answer()
