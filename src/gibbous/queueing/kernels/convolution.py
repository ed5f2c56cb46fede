"""Convolution for a population per class, on ratios of neighbouring terms, which can neither overflow nor cancel.

With x = demand / think time for each user, e(m) is the coefficient of t^m in Π (1 + x t), and `ratios[m]` is
e(m + 1) / e(m). Then G = Σ e(m) f(m), where f(m + 1) / f(m) is the slowdown max(1, (m + 1) / cores).
"""

import numpy as np
from numpy.typing import NDArray

from gibbous.runs.kernels.jit import kernel

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

_NEGLIGIBLE = 1e-40


@kernel
def join(ratios: Floats, present: int, x: float, users: int) -> None:
    """Convolve `users` more into the ratios of `present` users."""
    if present == 0:
        for m in range(min(users, len(ratios))):
            ratios[m] = x * (users - m) / (m + 1)
        return
    old = np.empty(len(ratios))
    for user in range(users):
        size = min(present + user + 1, len(ratios))
        for m in range(size):
            old[m] = ratios[m]
        ratios[0] += x
        for m in range(size - 1):
            ratios[m + 1] = old[m] * (old[m + 1] + x) / (old[m] + x)


@kernel
def all_ratios(x: Floats, users: Counts, size: int) -> Floats:
    """The first `size` ratios of the whole population."""
    ratios, present = np.zeros(size), 0
    for k in range(len(x)):
        join(ratios, present, x[k], users[k])
        present += users[k]
    return ratios


@kernel
def inclusion(ratios: Floats, x: Floats) -> Floats:
    """The chance that one user of each class is at the station when m are, of shape (m, classes).

    It obeys q(m + 1) = (1 − q(m)) x / ratios[m], which is run from each end for as long as it damps errors.
    """
    size = len(ratios)
    chance = np.zeros((size + 1, len(x)))
    chance[size] = 1.0
    for m in range(size - 1, 0, -1):
        for k in range(len(x)):
            chance[m, k] = 1 - chance[m + 1, k] * min(ratios[m] / x[k], 1.0)
    for m in range(size):
        for k in range(len(x)):
            if x[k] <= ratios[m]:
                chance[m + 1, k] = (1 - chance[m, k]) * x[k] / ratios[m]
    return chance


@kernel
def messages(slowdown: Floats, x: Floats, users: Counts) -> Floats:
    """Row k holds the ratios of f with the classes after k summed out."""
    rows = np.zeros((len(x), len(slowdown)))
    row, old, earlier = np.append(slowdown, 0.0), np.empty(len(slowdown) + 1), users.sum()
    for k in range(len(x) - 1, 0, -1):
        rows[k] = row[:-1]
        for _ in range(users[k]):
            earlier -= 1
            size = min(earlier, len(slowdown))
            for m in range(size + 1):
                old[m] = row[m]
            for m in range(size):
                row[m] = old[m] * (1 + x[k] * old[m + 1]) / (1 + x[k] * old[m])
    rows[0] = row[:-1]
    return rows


@kernel
def _chances(steps: Floats) -> Floats:
    """Terms in proportion to the running product of `steps`, where the largest is 1."""
    logs = np.zeros(len(steps) + 1)
    logs[1:] = np.cumsum(np.log(steps))
    terms: Floats = np.exp(np.maximum(logs - logs.max(), -700.0))
    return terms


@kernel
def class_counts(ratios: Floats, present: int, message: Floats, x: float, users: int, usual: int) -> Floats:
    """The chances, up to a factor, of each count of one class, between the earlier classes' ratios and its message.

    The sums over the earlier classes' count start at the class's `usual` count and move outwards.
    """
    most = min(users, len(message))
    size = min(present, len(message) - usual)
    terms = _chances(ratios[:size] * message[usual : usual + size])
    kept = np.flatnonzero(terms > _NEGLIGIBLE)
    low, high = kept[0], kept[-1] + 1
    chances, padded = np.zeros(most + 1), np.append(message, np.zeros(most + 1))
    up, down = terms[low:high].copy(), terms[low:high].copy()
    chances[usual] = up.sum()
    for n in range(usual, most):
        chances[n + 1] = _moved(up, padded[low + n : high + n], x * (users - n) / (n + 1), True)
        if chances[n + 1] < _NEGLIGIBLE:
            break
    for n in range(usual - 1, -1, -1):
        chances[n] = _moved(down, padded[low + n : high + n], x * (users - n) / (n + 1), False)
        if chances[n] < _NEGLIGIBLE:
            break
    return chances


@kernel
def _moved(terms: Floats, steps: Floats, factor: float, up: bool) -> float:
    total = 0.0
    for m in range(len(terms)):
        terms[m] = terms[m] * (factor * steps[m]) if up else terms[m] / (factor * steps[m])
        total += terms[m]
    return total


@kernel
def log_series(logs: Floats, ratios: Floats, x: Floats) -> Floats:
    """log Σ exp(logs[m]) x^m, summed outwards from the largest term. `ratios` are those of the terms at x = 1."""
    sums, inverse = np.empty(len(x)), 1 / ratios
    for i in range(len(x)):
        top = np.searchsorted(inverse, x[i])
        total, term = 1.0, 1.0
        for m in range(top, len(ratios)):
            term *= ratios[m] * x[i]
            total += term
            if term < 1e-20:
                break
        term = 1.0
        for m in range(top - 1, -1, -1):
            term *= inverse[m] / x[i]
            total += term
            if term < 1e-20:
                break
        sums[i] = logs[top] + top * np.log(x[i]) + np.log(total)
    return sums
