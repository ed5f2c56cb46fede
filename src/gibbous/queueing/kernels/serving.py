"""One station as a handler, whose only events are arrivals. Each works out the departures before the next.

Under sharing, all requests are served at one speed. `served` is its integral, and a request leaves when that has grown
by its demand, so the order of departures is a heap that arrivals never disturb. In a queue the heap holds when each
core is next free, which fixes a request's departure as it arrives. Random numbers wait in a ring, so that the n-th
request has the same luck in any system.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gibbous import events
from gibbous.runs.kernels.jit import inlined

RING = 1 << 14
EXPONENTIAL, LOGNORMAL, TABLE = range(3)
BITS = 20
"""An operation is a sender's number, and above it the first row of its group in `classes`. A request's `who` has its
class above those two."""
FIELD = (1 << BITS) - 1

RUN = np.dtype(
    [(name, "i8") for name in ("cores", "closed", "sharing", "shape", "present", "started", "written", "overflow")]
    + [("served", "f8")]
    + [(name, "f8", RING) for name in ("picks", "sizes", "pauses")]
)
ROW = np.dtype([(name, "i8") for name in ("start", "stay", "who")])
CLASS = np.dtype(
    [(name, "f8") for name in ("below", "scale", "sigma", "pause")]
    + [(name, "i8") for name in ("kind", "others", "offset", "size")]
)
"""`below` is the share of a group's requests in its earlier classes, and `others` counts its later ones."""
ENTRY = np.dtype([("key", "f8"), ("start", "i8"), ("pause", "i8"), ("who", "i8")])


class Station(NamedTuple):
    """Times are in ticks. `rows` takes the requests whose ends are known."""

    run: Any
    classes: Any
    table: Any
    heap: Any
    rows: Any


@inlined
def _sink(heap: Any, size: int, key: float) -> int:
    """Drop the first entry, and give the place that is left for a key."""
    place, child = 0, 1
    while child < size:
        child += (child + 1 < size) & (heap[child + 1].key < heap[child].key)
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
    return row.kind, row.scale * size, int(row.pause * run.pauses[slot] + 0.5)


@inlined
def _write(run: Any, rows: Any, start: int, end: int, who: int) -> None:
    row = rows[run.written]
    row.start, row.stay, row.who = start, end - start, who
    run.written += 1


@inlined
def _share(station: Station, now: int, ctx: Any) -> None:
    """Serve those present until the next arrival, which one of their own users may bring forward."""
    run, heap, until = station.run, station.heap, ctx.next_tick()
    present, served, each = run.present, run.served, 1 / run.cores
    while present:
        slowdown = max(present * each, 1.0)
        end = now + int(max((heap[0].key - served) * slowdown + 0.5, 0.0))
        if end > until:
            served += (until - now) / slowdown
            break
        _write(run, station.rows, heap[0].start, end, heap[0].who)
        if run.closed:
            ctx.emit(end + heap[0].pause, heap[0].who & (1 << 2 * BITS) - 1)
            until = min(until, end + heap[0].pause)
        now, served, present = end, heap[0].key, present - 1
        heap[_sink(heap, present, heap[present].key)] = heap[present]
    run.present, run.served = present, served


@events.compiled(boundscheck=False, cache=True, allocates=False)  # type: ignore[untyped-decorator]
def handle(station: Station, event: Any, ctx: Any) -> None:
    run, heap, now, sender = station.run, station.heap, event.tick, event.operation
    kind, demand, pause = _draw(run, station.classes, station.table, sender >> BITS)
    who = kind << 2 * BITS | sender
    if not run.sharing:
        end = max(now, heap[0].start) + int(demand + 0.5)
        core = heap[_sink(heap, run.cores, end)]
        core.key, core.start = end, end
        _write(run, station.rows, now, end, who)
        ctx.emit((end if run.closed else now) + pause, sender)
    elif run.present + 1 == len(heap):
        run.overflow = 1
    else:
        entry = heap[_rise(heap, run.present, run.served + demand)]
        entry.key, entry.start, entry.pause, entry.who = run.served + demand, now, pause, who
        run.present += 1
        if not run.closed:
            ctx.emit(now + pause, sender)
        _share(station, now, ctx)
