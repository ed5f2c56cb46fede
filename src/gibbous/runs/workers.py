"""Threads that share out a range of work. The kernels release the GIL, so they run side by side."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from gibbous.runs.arguments import whole

MAX_THREADS = 1024


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(threads: int | None) -> int:
    """The number given, checked, or else one for each core."""
    return available_cores() if threads is None else whole("threads", threads, 1, MAX_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="gibbous")


def share_out(work: Callable[[int, int, int], None], items: int, workers: int) -> None:
    """Call work(worker, first, last) on even parts of range(items), one of them on this thread."""
    workers = max(1, min(workers, items))
    parts = [(k, k * items // workers, (k + 1) * items // workers) for k in range(workers)]
    others = [_pool(os.getpid()).submit(work, *part) for part in parts[1:]]
    work(*parts[0])
    for other in others:
        other.result()
