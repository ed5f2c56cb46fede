"""The events of the chip. An operation is four times a spin's column, plus its kind."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous import events
from gibbous.ising.kernels.heat_bath import heat_bath

PERIOD = 1 << 24
"""The mean number of ticks between two updates of a spin."""

POWER_ON, UPDATE, ARRIVES_DOWN, ARRIVES_UP = range(4)
READ = -1

SETTINGS = np.dtype([("beta", "f8"), ("delay", "i8"), ("thin", "i8"), ("reads", "i8"), ("updates", "i8")])


class Chip(NamedTuple):
    """`seen` is each spin as its neighbours last heard of it. The couplings are a sparse matrix by rows."""

    run: Any
    spins: NDArray[np.int8]
    seen: NDArray[np.int8]
    draws: NDArray[np.int8]
    h: NDArray[np.float64]
    starts: NDArray[Any]
    neighbours: NDArray[Any]
    weights: NDArray[np.float64]


@events.compiled(boundscheck=False, cache=True)  # type: ignore[untyped-decorator]
def handle(chip: Chip, event: Any, ctx: Any) -> None:
    run, spin, kind = chip.run, event.operation >> 2, event.operation & 3
    if event.operation == READ:
        for k in range(len(chip.spins)):
            chip.draws[run.reads, k] = chip.spins[k]
        run.reads += 1
        ctx.emit(event.tick + run.thin, READ)
    elif kind >= ARRIVES_DOWN:
        chip.seen[spin] = 1 if kind == ARRIVES_UP else -1
    else:
        if kind == POWER_ON:
            chip.spins[spin] = chip.seen[spin] = 1 if ctx.random() < 0.5 else -1
        else:
            field = chip.h[spin]
            for k in range(chip.starts[spin], chip.starts[spin + 1]):
                field += chip.weights[k] * chip.seen[chip.neighbours[k]]
            value = 1 if ctx.random() < heat_bath(2.0 * run.beta * field) else -1
            if run.delay == 0:
                chip.seen[spin] = value
            elif value != chip.spins[spin]:
                ctx.emit(event.tick + run.delay, 4 * spin + (ARRIVES_UP if value > 0 else ARRIVES_DOWN))
            chip.spins[spin] = value
            run.updates += 1
        ctx.emit(event.tick + round(ctx.exponential(PERIOD)), 4 * spin + UPDATE)
