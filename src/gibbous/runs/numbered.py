"""Numbered pieces of work, taken in order by some threads until a deadline."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from gibbous.runs import clock
from gibbous.runs.workers import share_out

Result = TypeVar("Result")
Stop = Callable[[], bool]

_STEPS = 1 << 16
_WORTH_A_THREAD_S = 0.002
"""A shorter piece spends its time in Python, where threads only get in each other's way."""


def in_steps(advance: Callable[[int], int], stop: Stop) -> bool:
    """Call `advance(steps)` until it does fewer than `steps`. Returns False if `stop` came first."""
    steps = _STEPS
    while not stop():
        began = clock.now()
        if advance(steps) < steps:
            return True
        steps *= 4 if clock.now() - began < 0.1 else 1
    return False


def run(
    work: Callable[[int, Stop], Result | None], numbers: Sequence[int], workers: int, deadline: float
) -> list[Result]:
    """The results of `work(number, stop)` up to the first that is None, which it should be once `stop()` is true.

    Later results are dropped even if they are there, since keeping whichever finished would favour quick pieces.
    """
    results: dict[int, Result | None] = {}
    failed: list[bool] = []
    waiting, quick = iter(numbers), threading.Event()

    def stop() -> bool:
        return bool(failed) or clock.now() > deadline

    def take(worker: int, *_: int) -> None:
        """The other threads join in once the first piece has proved long, without waiting for its end."""
        if worker and quick.wait(_WORTH_A_THREAD_S):
            return
        try:
            for number in waiting:
                began, results[number] = clock.now(), work(number, stop)
                if number == numbers[0] and clock.now() - began <= _WORTH_A_THREAD_S:
                    quick.set()
                if results[number] is None or (worker and quick.is_set()):
                    break
        except BaseException:
            failed.append(True)
            raise

    try:
        share_out(take, len(numbers), workers)
    finally:
        failed.append(True)
    finished = []
    for number in numbers:
        if (result := results.get(number)) is None:
            break
        finished.append(result)
    return finished
