"""One server with Poisson arrivals and exponential service, as a plain handler and as a compiled one.

    gibbous run examples/mm1.py:plain --shots 200
    gibbous run examples/mm1.py:compiled --long --precision 0.01 --param load=0.9

Times are in mean services. In the steady state a customer stays for 1 / (1 - load), and load / (1 - load) are present.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from gibbous import events

SERVICE = 1_000_000  # Ticks.
ARRIVE, DEPART = 0, 1


@dataclass(slots=True)
class Station:
    gap: float
    arrivals: deque = field(default_factory=deque)
    served: int = 0
    stays: int = 0


def handle(station, event, ctx):
    now, arrivals = event.tick, station.arrivals
    if event.operation == ARRIVE:
        ctx.emit(now + round(ctx.exponential(station.gap)), ARRIVE)
        arrivals.append(now)
        serve = len(arrivals) == 1
    else:
        station.stays += now - arrivals.popleft()
        station.served += 1
        serve = len(arrivals) > 0
    if serve:
        ctx.emit(now + round(ctx.exponential(SERVICE)), DEPART)


def start(params):
    return Station(SERVICE / params["load"]), [(0, ARRIVE)]


def measures(stays, served, arrivals, tick):
    # The area under the number present is the sum of all stays, finished or not.
    area = stays + sum(tick - arrival for arrival in arrivals)
    return {"stay": events.Tally(stays / SERVICE, served), "present": events.Tally(area, tick)}


def measure(station, tick):
    return measures(station.stays, station.served, station.arrivals, tick)


plain = events.Program(handle, start, measure, through=2000 * SERVICE, params={"load": 0.8}, name="mm1")

ROOM = 4096
STATION = np.dtype([("gap", "f8"), ("arrivals", "i8", ROOM), ("arrived", "i8"), ("served", "i8"), ("stays", "i8")])


@events.compiled
def handle_compiled(station, event, ctx):
    now = event.tick
    if event.operation == ARRIVE:
        if station.arrived - station.served == ROOM:
            raise OverflowError("the waiting room is full")
        ctx.emit(now + round(ctx.exponential(station.gap)), ARRIVE)
        station.arrivals[station.arrived % ROOM] = now
        station.arrived += 1
        serve = station.arrived - station.served == 1
    else:
        station.stays += now - station.arrivals[station.served % ROOM]
        station.served += 1
        serve = station.arrived > station.served
    if serve:
        ctx.emit(now + round(ctx.exponential(SERVICE)), DEPART)


def start_compiled(params):
    station = np.zeros((), STATION)
    station["gap"] = SERVICE / params["load"]
    return station, [(0, ARRIVE)]


def measure_compiled(station, tick):
    waiting = station["arrivals"][np.arange(station["served"], station["arrived"]) % ROOM]
    return measures(int(station["stays"]), int(station["served"]), waiting.tolist(), tick)


compiled = events.Program(
    handle_compiled, start_compiled, measure_compiled, through=plain.through, params=plain.params, name="mm1"
)
