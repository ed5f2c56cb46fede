"""The events of one station. Random numbers wait in a ring, so that the n-th request has the same luck in any system.

Under sharing, all requests are served at one speed. `served` is its integral, and a request leaves when that has grown
by its demand, so the order of departures is a heap that arrivals never disturb. Departures are no events: each event
first works out those since the last, and an alarm rings before any user who is present could be due to send again.
In a queue the heap holds when each core is next free, which fixes a request's departure as it arrives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gibbous import events
from gibbous.runs.kernels.jit import inlined

RING = 1 << 15
NEVER, _FEW = 1 << 62, 32
ALARM = -1
"""Every other operation is a sender: its group's first row in `classes`, times 2³², plus its number."""
EXPONENTIAL, LOGNORMAL, TABLE = range(3)

RUN = np.dtype(
    [(name, "i8") for name in ("cores", "closed", "sharing", "shape")]
    + [(name, "i8") for name in ("tick", "present", "alarm", "alarm_id", "started", "written", "overflow")]
    + [(name, "f8") for name in ("served", "slowdown")]
    + [(name, "f8", RING) for name in ("picks", "sizes", "pauses")]
)
ROW = np.dtype([(name, "i8") for name in ("start", "stay", "who")])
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
    rows: Any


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
def _write(run: Any, rows: Any, start: int, end: int, who: int) -> None:
    row = rows[run.written]
    row.start, row.stay, row.who = start, end - start, who
    run.written += 1


@inlined
def _next_end(run: Any, heap: Any) -> int:
    """When the first of those present leaves, if nobody else comes."""
    return run.tick + int(max((heap[0].key - run.served) * run.slowdown + 0.5, 0.0))  # type: ignore[no-any-return]


@inlined
def _count(run: Any, change: int) -> None:
    run.present += change
    run.slowdown = max(run.present / run.cores, 1.0)


@events.compiled(boundscheck=False, cache=True, allocates=False)  # type: ignore[untyped-decorator]
def handle(station: Station, event: Any, ctx: Any) -> None:
    run, heap, now, sender = station.run, station.heap, event.tick, event.operation
    while run.present:
        end = _next_end(run, heap)
        if end > now:
            break
        _write(run, station.rows, heap[0].start, end, heap[0].who)
        if run.closed:
            ctx.emit(max(end + heap[0].pause, now), heap[0].sender)
        run.tick, run.served = end, heap[0].key
        _count(run, -1)
        heap[_sink(heap, run.present, heap[run.present].key)] = heap[run.present]
    if sender == ALARM:
        run.alarm, pause = NEVER, NEVER if run.present <= _FEW else 0
        for place in range(min(run.present, _FEW)):
            pause = min(pause, heap[place].pause)
    else:
        kind, demand, pause = _draw(run, station.classes, station.table, sender >> 32)
        who = kind << 32 | sender & 0xFFFFFFFF
        if not run.sharing:
            end = max(now, heap[0].start) + int(demand) + 1
            core = heap[_sink(heap, run.cores, end)]
            core.key, core.start = end, end
            _write(run, station.rows, now, end, who)
            ctx.emit((end if run.closed else now) + pause, sender)
            return
        if run.present == len(heap):
            run.overflow = 1
            return
        run.tick, run.served = now, run.served + (now - run.tick) / run.slowdown
        entry = heap[_rise(heap, run.present, run.served + demand)]
        entry.key, entry.start, entry.pause, entry.sender, entry.who = run.served + demand, now, pause, sender, who
        _count(run, 1)
        if not run.closed:
            ctx.emit(now + pause, sender)
            return
    alarm = _next_end(run, heap) + pause if run.present else NEVER
    if alarm < run.alarm:
        if run.alarm != NEVER:
            ctx.cancel(run.alarm_id)
        run.alarm, run.alarm_id = alarm, ctx.emit(alarm, ALARM)
