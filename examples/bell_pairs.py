"""Heralded distribution of one Bell pair between two nodes, with loss, bounded retries and delayed feed-forward.

    gibbous run examples/bell_pairs.py:link --shots 2000 --versus max_attempts=8

Each node entangles its memory with a photon and sends that to a station halfway. If both photons arrive, the station's
Bell measurement succeeds half of the time and leaves the memories in Ψ+ or Ψ-. Its herald tells the nodes to retry, or
which correction turns the pair into Φ+. Until that is applied, the memories dephase. A tick is a nanosecond.

A pair is delivered with probability 1 - (1 - p)^max_attempts, where p = transmission² / 2. Its mean fidelity is
(1 + exp(-2 held / coherence)) / 2, where held = 2 flight + feed_forward.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from gibbous import events

X, Z, IDENTITY = np.array([[0, 1], [1, 0]]), np.array([[1, 0], [0, -1]]), np.eye(2)
PHI_PLUS = np.array([1, 0, 0, 1], complex) / math.sqrt(2)


@dataclass
class Link:
    qubits: np.ndarray = field(default_factory=lambda: np.array([1, 0, 0, 0], complex))
    attempts: int = 0
    sent_at: int = 0
    delivered: bool = False


def handle(link, event, ctx):
    params, now = ctx.params, event.tick
    match event.operation:
        case "send":
            link.attempts, link.sent_at = link.attempts + 1, now
            ctx.emit(now + params["flight"], "measure")
        case "measure":
            # Keyed by the attempt, so that two scenarios lose the same photons wherever they can.
            luck = ctx.stream("photons", link.attempts)
            arrived = [luck.bernoulli(params["transmission"]) for _ in range(2)]
            sign = luck.choice((1, -1, 0, 0)) * all(arrived)
            if sign:
                link.qubits = np.array([0, 1, sign, 0], complex) / math.sqrt(2)
            ctx.emit(now + params["flight"], ("herald", sign))
        case ("herald", 0):
            if link.attempts < params["max_attempts"]:
                ctx.emit(now, "send")
        case ("herald", sign):
            ctx.emit(now + params["feed_forward"], ("correct", sign))
        case ("correct", sign):
            # Each memory's phase diffuses, so that its coherence falls as exp(-held / coherence).
            spread = math.sqrt(2 * (now - link.sent_at) / params["coherence"])
            drifts = [np.diag([1, np.exp(1j * ctx.normal(0, spread))]) for _ in range(2)]
            correction = np.kron(IDENTITY, X if sign > 0 else Z @ X)
            link.qubits, link.delivered = correction @ np.kron(*drifts) @ link.qubits, True


def measure(link, tick):
    fidelity = abs(np.vdot(PHI_PLUS, link.qubits)) ** 2
    return {
        "delivered": link.delivered,
        "attempts": link.attempts,
        "fidelity": events.Tally(fidelity * link.delivered, link.delivered),
    }


link = events.Program(
    handle,
    lambda params: (Link(), [(0, "send")]),
    measure,
    params={"transmission": 0.6, "max_attempts": 5, "flight": 50_000, "feed_forward": 20_000, "coherence": 1_000_000},
    name="bell_pairs",
)
