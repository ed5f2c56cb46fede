"""A progress bar on a terminal, and a word on what is happening when the first run has to compile."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gibbous.runs import clock
from gibbous.runs.budget import Listener, Progress


def _announce_compiling() -> None:
    clock.on_compile.remove(_announce_compiling)
    print("Compiling the kernels for this machine, which takes some seconds and is done once.", file=sys.stderr)


@contextmanager
def shown(unit: str = "sweeps") -> Iterator[Listener]:
    """A listener for a run that counts in `unit`. It repeats a Ctrl-C, which Python drops in a compiler's callback."""
    clock.on_compile[:] = [_announce_compiling]
    pressed, before = [], signal.getsignal(signal.SIGINT)

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    def listen(now: Progress) -> None:
        if pressed:
            raise KeyboardInterrupt
        if draw:
            draw(now)

    if before is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        with _bar(unit) as draw:
            yield listen
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def _bar(unit: str) -> Iterator[Listener | None]:
    """Where stderr is not a terminal there is no bar."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    columns = (
        "{task.description}",
        progress.BarColumn(),
        "{task.fields[sweeps]:,} " + unit,
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=1.0, sweeps=0)

        def listen(now: Progress) -> None:
            bar.update(task, description=now.stage, completed=min(now.fraction, 0.99), sweeps=now.sweeps)

        yield listen
