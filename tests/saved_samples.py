"""Small jobs of every kind that can be saved."""

import numpy as np

from gibbous import events, queueing


def serve(state, event, ctx):
    state["free"] = max(state["free"], event.tick) + 1 + int(12 * ctx.random())
    state["waits"].add(state["free"] - event.tick)
    ctx.emit(event.tick + 1 + int(2 * ctx.params["gap"] * ctx.random()), None)


queue = events.Program(
    serve,
    lambda params: ({"free": 0, "waits": events.Tally()}, [(0, None)]),
    lambda state, tick: {"wait": state["waits"]},
    through=2000,
    params={"gap": 10, "note": None},
)


def fit(method, requests=3000):
    """From one first-come-first-served core at a load of a half."""
    rng = np.random.default_rng(1)
    arrivals, demands = np.cumsum(rng.exponential(0.02, requests)), rng.exponential(0.01, requests)
    work = np.cumsum(demands)
    ends = np.maximum.accumulate(arrivals - work + demands) + work
    log = queueing.Log.from_arrays(rng.choice(["a", "b"], requests), arrivals, ends - arrivals)
    return queueing.estimate(log, 1, method, seed=1)
