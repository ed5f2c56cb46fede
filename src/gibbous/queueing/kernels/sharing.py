"""A station under processor sharing, run forwards from its requests' demands."""

import heapq

import numpy as np

from gibbous.queueing.kernels.replay import Floats, Indices
from gibbous.runs.kernels.jit import kernel


@kernel
def serve(
    demands: Floats,
    choices: Indices,
    first_s: Floats,
    pause_s: Floats,
    closed: bool,
    cores: int,
    picks: Floats,
    pauses: Floats,
) -> tuple[Floats, Floats, Indices]:
    """The start, the end and the place in `demands` of one request for each of `picks`, which lie in [0, 1).

    A sender begins at its `first_s`, and picks between the two places in its row of `choices`. It then waits for its
    `pause_s` times one of `pauses`: from the request's end if the population is `closed`, and otherwise from its start.
    """
    size = len(picks)
    start, end, place, sender = np.zeros(size), np.zeros(size), np.zeros(size, np.intp), np.zeros(size, np.intp)
    coming = [(first_s[k], k) for k in range(len(first_s))]
    heapq.heapify(coming)
    inside = [(np.inf, 0)]
    now, served, count = 0.0, 0.0, 0
    while count < size or len(inside) > 1:
        speed = cores / max(len(inside) - 1, cores)
        leaves = now + (inside[0][0] - served) / speed
        comes = coming[0][0] if coming and count < size else np.inf
        now, served = min(leaves, comes), served + (min(leaves, comes) - now) * speed
        if leaves <= comes:
            i = heapq.heappop(inside)[1]
            end[i] = now
        else:
            i, count, k = count, count + 1, heapq.heappop(coming)[1]
            start[i], sender[i], place[i] = now, k, choices[k, 0] + int(picks[i] * (choices[k, 1] - choices[k, 0]))
            heapq.heappush(inside, (served + demands[place[i]], i))
        if closed == (leaves <= comes):
            heapq.heappush(coming, (now + pause_s[sender[i]] * pauses[i], sender[i]))
    return start, end, place
