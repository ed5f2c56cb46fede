"""The clock of time limits. It stops while a kernel is compiled or loaded, so a first run gets as far as later ones."""

import time
from collections.abc import Callable
from threading import Lock

on_compile: list[Callable[[], None]] = []
"""Called whenever compiling begins."""

_began: list[float] = []  # Pauses nest, and those of several threads overlap.
_paused_s, _excused_until, _lock = 0.0, -float("inf"), Lock()


def now() -> float:
    """Seconds from an arbitrary origin."""
    return min([time.monotonic(), *_began[:1]]) - _paused_s


def paused_s() -> float:
    """How long the clock has stood still."""
    return _paused_s


def excuse(seconds: float) -> None:
    """Take off the last `seconds`, which a worker spent compiling, but none of them twice."""
    global _paused_s, _excused_until
    with _lock:
        if seconds > 0:
            until = time.monotonic()
            _paused_s, _excused_until = _paused_s + min(seconds, until - _excused_until), until


def announce_compiling() -> None:
    for notify in tuple(on_compile):
        notify()


def pause() -> None:
    _began.append(time.monotonic())


def resume() -> None:
    global _paused_s
    with _lock:
        began = _began.pop()
        if not _began:
            _paused_s += time.monotonic() - began
