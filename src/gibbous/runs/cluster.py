"""Tasks on any `concurrent.futures.Executor`, with one large value that each worker is sent once and then keeps."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from functools import cached_property
from typing import Any, NamedTuple

from gibbous.errors import InputError
from gibbous.runs import clock, sources
from gibbous.runs.workers import available_cores

Task = Callable[..., Any]
"""A function of a module that workers can import. Its first argument is the shared value."""

_MOST_HELD, _LOOK_EVERY_S = 4, 0.1
_held: dict[str, Any] = {}
_task = threading.local()


class _Done(NamedTuple):
    result: Any
    compiling_s: float


class Cluster:
    """An executor, or a Dask client, with the value that its tasks share.

    Attributes:
        used: Whether a task has come back.
    """

    def __init__(self, executor: Any, shared: Any) -> None:
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if not isinstance(executor, futures.Executor):
            raise InputError(f"executor is {executor!r:.80}; it must be a concurrent.futures.Executor or a Dask Client")
        self._executor, self._dask, self.shared = executor, getattr(executor, "_client", None), shared
        self._running: dict[futures.Future[Any], tuple[Task, tuple[Any, ...]]] = {}
        self._slots, self._counted_at, self.used = 0, -float("inf"), False
        self._to_carry, self._abandoned, self._opened_at = 0, threading.Event(), clock.now()

    @cached_property
    def _parcel(self) -> tuple[str, bytes]:
        """The shared value's key and bytes. Dask can hand them to all its workers ahead of the tasks."""
        import cloudpickle

        try:
            data = cloudpickle.dumps(self.shared)
        except Exception as error:
            raise InputError(f"the job cannot be sent to other processes: {error}") from error
        key = hashlib.sha256(data).hexdigest()
        if self._dask is not None:
            self._dask.run(_hold, key, data, sources.digest(), on_error="ignore")
        return key, data

    @property
    def slots(self) -> int:
        """How many tasks can run at once, as far as the executor shows."""
        if self._dask is None:
            return getattr(self._executor, "_max_workers", None) or available_cores()
        if time.monotonic() > self._counted_at + 1:
            self._slots, self._counted_at = sum(self._dask.nthreads().values()), time.monotonic()
        return max(self._slots, 1)

    @property
    def busy(self) -> int:
        """How many tasks are out."""
        return len(self._running)

    def submit(self, task: Task, *arguments: Any) -> None:
        """Start `task(shared, *arguments)`."""
        future: futures.Future[_Done | None]
        if isinstance(self._executor, futures.ThreadPoolExecutor):
            future = self._executor.submit(_run_here, self.shared, task, arguments, self._abandoned.is_set)
        else:
            key, data = self._parcel
            carried, self._to_carry = data if self._to_carry else None, max(self._to_carry - 1, 0)
            future = self._executor.submit(
                _run, key, carried, sources.digest(), task, arguments, self._dask is not None
            )
        self._running[future] = task, arguments

    def results(self) -> Iterator[Any]:
        """Those that are there within a moment. A task whose worker lacked the shared value is sent again with it."""
        for future in futures.wait(self._running, _LOOK_EVERY_S, futures.FIRST_COMPLETED).done:
            task, arguments = self._running.pop(future)
            if (done := future.result()) is None:
                # There is no telling which worker takes a task, so enough carry the value to reach them all.
                self._to_carry = self._to_carry or (self.slots if self._dask is None else 1)
                self.submit(task, *arguments)
                continue
            clock.excuse(done.compiling_s)
            self.used = True
            yield done.result

    def require_an_answer(self) -> None:
        """Raise if no task has ever come back. The wait is then not the job's time, so that it can be resumed."""
        if not self.used:
            clock.excuse(waited_s := clock.now() - self._opened_at)
            raise TimeoutError(
                f"no worker answered in {waited_s:.0f} s; check that the cluster has free workers, and try again"
            )

    def abandon(self) -> None:
        """Cancel the tasks that have not begun, and forget the others. Those on threads or Dask can tell."""
        self._abandoned.set()
        self._abandoned = threading.Event()
        while self._running:
            self._running.popitem()[0].cancel()


def is_abandoned() -> bool:
    """Whether the caller of the task that this thread runs is known to have stopped waiting for it."""
    return bool(_task.is_abandoned())


def _run_here(shared: Any, task: Task, arguments: tuple[Any, ...], abandoned: Callable[[], bool]) -> _Done:
    _task.is_abandoned = abandoned
    return _Done(task(shared, *arguments), 0.0)


def _cancelled_on_dask() -> Callable[[], bool]:
    """Dask cannot stop a running task, but marks one whose client has cancelled it or died."""
    from distributed import get_worker

    worker = get_worker()
    running = worker.state.tasks[worker.get_current_task()]
    return lambda: running.state == "cancelled"


def _hold(key: str, data: bytes, source: str) -> None:
    import cloudpickle

    if source != sources.digest():
        raise InputError("a worker has another version of gibbous, which could give other draws; install the same one")
    if key not in _held:
        _held[key] = cloudpickle.loads(data)
    for old in list(_held)[:-_MOST_HELD]:
        _held.pop(old, None)


def _run(
    key: str, data: bytes | None, source: str, task: Task, arguments: tuple[Any, ...], on_dask: bool = False
) -> _Done | None:
    if data is not None:
        _hold(key, data, source)
    if (shared := _held.get(key)) is None:
        return None
    paused_s = clock.paused_s()
    done = _run_here(shared, task, arguments, _cancelled_on_dask() if on_dask else bool)
    return done._replace(compiling_s=clock.paused_s() - paused_s)
