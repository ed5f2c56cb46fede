"""The events of one station. Random numbers wait in a ring, so that the n-th request has the same luck in any system.

Under sharing, all requests are served at one speed. `served` is its integral, and a request leaves when that has grown
by its demand, so the order of departures is a heap that arrivals never disturb. In a queue the heap holds when each
core is next free, which fixes a request's departure as it arrives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gibbous import events
from gibbous.runs.kernels.jit import inlined

RING = 1 << 15
LEAVE = -1
"""Every other operation is a sender: its group's first row in `classes`, times 2³², plus its number."""
EXPONENTIAL, LOGNORMAL, TABLE = range(3)

RUN = np.dtype(
    [
        (name, "i8")
        for name in ["cores", "closed", "sharing", "shape", "tick", "present", "due", "started", "written", "overflow"]
    ]
    + [(name, "f8") for name in ("served", "speed")]
    + [(name, "f8", RING) for name in ("picks", "sizes", "pauses")]
    + [(name, "i8", RING) for name in ("start", "stay", "who")]
)
CLASS = np.dtype(
    [(name, "f8") for name in ("below", "scale", "sigma", "pause")]
    + [(name, "i8") for name in ("kind", "others", "offset", "size")]
)
"""`below` is the share of a group's requests in its earlier classes, and `others` counts its later ones."""
ENTRY = np.dtype([("key", "f8"), ("start", "i8"), ("pause", "i8"), ("sender", "i8"), ("who", "i8")])


class Station(NamedTuple):
    """Times are in ticks. A finished request's `who` is its class times 2³², plus its sender's number."""

    run: Any
    classes: Any
    table: Any
    heap: Any


@inlined
def _sink(heap: Any, size: int, key: float) -> int:
    """Drop the first entry, and give the place that is left for a key."""
    place, child = 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1].key < heap[child].key
        if key <= heap[child].key:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    return place


@inlined
def _rise(heap: Any, place: int, key: float) -> int:
    """Make room for a key, from the free place at the end."""
    while place and key < heap[place - 1 >> 1].key:
        heap[place] = heap[place - 1 >> 1]
        place = place - 1 >> 1
    return place


@inlined
def _draw(run: Any, classes: Any, table: Any, first: int) -> tuple[int, float, int]:
    """The next request's class, its demand, and the pause that follows it."""
    slot, place, span = run.started & RING - 1, first, classes[first].others + 1
    run.started += 1
    while span > 1:
        place += (classes[place + (span >> 1)].below <= run.picks[slot]) * (span >> 1)
        span -= span >> 1
    row, size = classes[place], run.sizes[slot]
    if run.shape == LOGNORMAL:
        size = math.exp(row.sigma * (size - row.sigma / 2))
    elif run.shape == TABLE:
        size = table[row.offset + int(size * row.size)]
    return row.kind, row.scale * size + 1e-9, int(row.pause * run.pauses[slot] + 0.5)


@inlined
def _write(run: Any, start: int, end: int, who: int) -> None:
    row = run.written & RING - 1
    run.start[row], run.stay[row], run.who[row] = start, end - start, who
    run.written += 1


@events.compiled(boundscheck=False, cache=True)  # type: ignore[untyped-decorator]
def handle(station: Station, event: Any, ctx: Any) -> None:
    run, heap, now, sender = station.run, station.heap, event.tick, event.operation
    run.served += (now - run.tick) * run.speed
    run.tick = now
    if sender == LEAVE:
        _write(run, heap[0].start, now, heap[0].who)
        wakes, sender = now + heap[0].pause, heap[0].sender
        run.present -= 1
        heap[_sink(heap, run.present, heap[run.present].key)] = heap[run.present]
        sends = run.closed
    else:
        kind, demand, pause = _draw(run, station.classes, station.table, sender >> 32)
        who, wakes, sends = kind << 32 | sender & 0xFFFFFFFF, now + pause, 1 - run.closed
        if not run.sharing:
            end = max(now, heap[0].start) + int(demand) + 1
            core = heap[_sink(heap, run.cores, end)]
            core.key, core.start = end, end
            _write(run, now, end, who)
            wakes, sends = wakes + (end - now) * run.closed, 1
        elif run.present == len(heap):
            run.overflow = 1
            return
        else:
            if run.present:
                ctx.cancel(run.due)
            entry = heap[_rise(heap, run.present, run.served + demand)]
            entry.key, entry.start, entry.pause, entry.sender, entry.who = run.served + demand, now, pause, sender, who
            run.present += 1
    if run.present:
        crowd = max(run.present, run.cores)
        run.speed = run.cores / crowd
        run.due = ctx.emit(now + max(int((heap[0].key - run.served) * (crowd / run.cores) + 0.5), 0), LEAVE)
    if sends:
        ctx.emit(wakes, sender)
