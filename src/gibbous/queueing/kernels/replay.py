"""One pass over arrivals and departures. `start` is sorted, and `order` is the stable sort of `end`."""

import numpy as np
from numpy.typing import NDArray

from gibbous.runs.kernels.jit import kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Counts = NDArray[np.int32]
Mask = NDArray[np.bool_]


@kernel
def crowds(start: Floats, end: Floats, order: Indices) -> tuple[Counts, Counts]:
    """How many others each request met on arrival, and how many were present as it left, itself included.

    Departures come first on a tie, though never before the request's own arrival.
    """
    met, left = np.empty(len(start), np.int32), np.empty(len(start), np.int32)
    arrived = 0
    for gone, leaver in enumerate(order):
        while arrived <= leaver or (arrived < len(start) and start[arrived] < end[leaver]):
            met[arrived] = arrived - gone
            arrived += 1
        left[leaver] = arrived - gone
    return met, left


@kernel
def present(start: Floats, sorted_end: Floats, times: Floats) -> Counts:
    """How many were present just before each of some rising times."""
    counts, arrived, gone = np.empty(len(times), np.int32), 0, 0
    for k, time in enumerate(times):
        while arrived < len(start) and start[arrived] < time:
            arrived += 1
        while gone < len(start) and sorted_end[gone] < time:
            gone += 1
        counts[k] = arrived - gone
    return counts


@kernel
def shared_service(start: Floats, end: Floats, order: Indices, left: Counts, cores: int) -> Floats:
    """The integral of min(cores, n) / n over each stay."""
    demand = np.empty(len(start))
    arrived, now, served = 0, 0.0, 0.0
    for gone, leaver in enumerate(order):
        while arrived - gone < left[leaver]:
            served += (start[arrived] - now) * cores / max(arrived - gone, cores)
            now, demand[arrived] = start[arrived], -served
            arrived += 1
        served += (end[leaver] - now) * cores / max(arrived - gone, cores)
        now = end[leaver]
        demand[leaver] += served
    return demand


@kernel
def stays(start: Floats, end: Floats, group: Counts, groups: int, edges: Floats) -> tuple[Floats, Floats]:
    """The arrivals and the time spent between each two edges, both of shape (stretches, groups). In any order."""
    arrivals, time = np.zeros((len(edges) - 1, groups)), np.zeros((len(edges) - 1, groups))
    first = 0
    for i in range(len(start)):
        if not edges[first] <= start[i] < edges[first + 1]:
            first = min(max(int(np.searchsorted(edges, start[i], side="right")) - 1, 0), len(edges) - 2)
        arrivals[first, group[i]] += edges[first] <= start[i] < edges[first + 1]
        for block in range(first, len(edges) - 1):
            if edges[block] >= end[i]:
                break
            time[block, group[i]] += max(min(end[i], edges[block + 1]) - max(start[i], edges[block]), 0.0)
    return arrivals, time


@kernel
def entropy(values: Floats, group: Counts, histogram: Indices, width: float) -> float:
    """−Σ log p(value), where p is the histogram of the value's group, in bins of `width` standard deviations.

    Groups may share a histogram. A value is split between its two nearest bins, so the result moves smoothly.
    """
    count, total, squares = np.zeros((3, histogram.max() + 1))
    for i in range(len(values)):
        row = histogram[group[i]]
        count[row], total[row], squares[row] = count[row] + 1, total[row] + values[i], squares[row] + values[i] ** 2
    mean = total / np.maximum(count, 1)
    density = 1 / (width * np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 1e-6)))
    reach = int(8 / width)
    bins = np.zeros((len(count), 2 * reach + 2))
    for i in range(len(values)):
        row = histogram[group[i]]
        place = min(max((values[i] - mean[row]) * density[row], -reach), reach) + reach
        bins[row, int(place)] += 1 - (place - int(place))
        bins[row, int(place) + 1] += place - int(place)
    return float((count * np.log(np.maximum(count, 1) / density)).sum() - (bins * np.log(bins + 1e-300)).sum())


@kernel
def peaks(start: Floats, end: Floats, by_start: Indices, by_end: Indices, group: Counts, groups: int) -> Indices:
    """The most intervals of each group that overlap, where each has some length."""
    present, most = np.zeros(groups, np.intp), np.zeros(groups, np.intp)
    gone = 0
    for comer in by_start:
        while end[by_end[gone]] <= start[comer]:
            present[group[by_end[gone]]] -= 1
            gone += 1
        present[group[comer]] += 1
        most[group[comer]] = max(most[group[comer]], present[group[comer]])
    return most


@kernel
def totals(values: Floats, group: Counts, kept: Mask, groups: int) -> Floats:
    """The count, the sum and the sum of squares of each group's values that are kept."""
    sums = np.zeros((3, groups))
    for i in range(len(values)):
        if kept[i]:
            sums[0, group[i]] += 1
            sums[1, group[i]] += values[i]
            sums[2, group[i]] += values[i] ** 2
    return sums


@kernel
def ranked_sums(values: Floats, group: Counts, kept: Mask, counts: Floats, blocks: int) -> Floats:
    """Counts and sums of shape (blocks, 2, groups), where each group is cut into blocks of equally many."""
    sums, seen = np.zeros((blocks, 2, len(counts))), np.zeros(len(counts))
    for i in range(len(values)):
        if kept[i]:
            block = int(seen[group[i]] * blocks / counts[group[i]])
            seen[group[i]] += 1
            sums[block, 0, group[i]] += 1
            sums[block, 1, group[i]] += values[i]
    return sums
