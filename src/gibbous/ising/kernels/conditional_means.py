"""Sums of each spin's mean given its neighbours, over states that are stored as words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.exponential import narrow_exp
from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.vectors import Vector, convert, from_word, halves, load, splat, store, sum_of_lanes, view
from gibbous.runs.kernels.jit import inlined, kernel

_QUARTER = LANES // 4  # the pools of a very large model
_DRAWS_IN_FLOAT32, _SITES_AT_ONCE = 32, 64


@inlined
def _conditional_mean(layout: Layout, words: NDArray[np.uint32], site: Any, beta: float) -> Vector:
    """tanh(−β × local field) in float32, from a float64 field and right to 3 × 10⁻⁷."""
    field = splat(layout.h[site], LANES)
    for entry in entries_of(layout.starts, site):
        field = add_signed(field, words[layout.neighbour[entry]], layout.weight[entry])
    return 2.0 / (1.0 + narrow_exp(field * min(2.0 * beta, 1e308))) - 1.0


@inlined
def _add_to_pools(sums: NDArray[np.float64], row: Any, lanes: Vector, first: int, active: int, scratch: Any) -> None:
    """Add the first `active` lanes to a row of sums, from the column `first` on and round again."""
    pools = sums.shape[1]
    if active == LANES and first + LANES <= pools:
        start = np.int64(row) * pools + first
        store(sums, start, load(sums, start, LANES) + lanes)
        return
    if active == LANES and pools == _QUARTER:
        low, high = halves(lanes)
        low, high = halves(low + high)
        store(sums, row * np.uint64(_QUARTER), load(sums, row * np.uint64(_QUARTER), _QUARTER) + (low + high))
        return
    store(scratch, 0, lanes)
    pool = np.uint64(first)
    for lane in range(active):
        sums[row, pool] += scratch[lane]
        pool = pool + ONE if pool + ONE < pools else np.uint64(0)


@kernel
def add_spin_sums(
    layout: Layout,
    states: NDArray[np.uint32],
    beta: float,
    chains: int,
    anchors: NDArray[np.uint32],
    first: int,
    last: int,
    sums: NDArray[np.float64],
    extras: NDArray[np.float64],
) -> None:
    """Add the conditional means of the sites `first` to `last` in states (draws, groups, sites) to a `SpinSums`."""
    scratch = np.empty(LANES)
    for start in range(0, len(states), _DRAWS_IN_FLOAT32):
        some = states[start : start + _DRAWS_IN_FLOAT32]
        for block in range(first, last, _SITES_AT_ONCE):
            for group in range(states.shape[1]):
                pool, active = group * LANES % sums.shape[1], min(LANES, chains - group * LANES)
                for site in range(np.uint64(block), np.uint64(min(block + _SITES_AT_ONCE, last))):
                    _add_site(layout, some, beta, pool, active, anchors, site, group, sums, extras, scratch)


@inlined
def _add_site(
    layout: Layout,
    states: Any,
    beta: float,
    first_pool: int,
    active: int,
    anchors: Any,
    site: Any,
    group: int,
    sums: Any,
    extras: Any,
    scratch: Any,
) -> None:
    # Counted from the first draw, float32 sums keep their digits even where the mean hardly varies.
    origin = total = squares = anchored = splat(np.float32(0), LANES)
    ever_up, ever_down = np.uint32(0), np.uint32(0)
    for draw in range(len(states)):
        words = states[draw, group]
        mean = _conditional_mean(layout, words, site, beta)
        origin = origin if draw else mean
        total += mean - origin
        squares += (mean - origin) * (mean - origin)
        ever_up, ever_down = np.uint32(ever_up | words[site]), np.uint32(ever_down | ~words[site])
        if len(anchors) and anchors[site] != site:
            anchor_down = convert(from_word(np.uint32(~words[anchors[site]])), np.int32) << 31
            anchored += view(view(mean, np.int32) ^ anchor_down, np.float32)

    used, wide_origin, wide_total = (1 << active) - 1, convert(origin, np.float64), convert(total, np.float64)
    whole = wide_total + len(states) * wide_origin
    _add_to_pools(sums, site, whole, first_pool, active, scratch)
    if len(anchors):
        _add_to_pools(sums, site + np.uint64(len(extras)), convert(anchored, np.float64), first_pool, active, scratch)
    whole_squares = view(convert(squares, np.float64) + wide_origin * (whole + wide_total), np.int64)
    extras[site, 0] += sum_of_lanes(view(whole_squares & convert(from_word(np.uint32(used)), np.int64), np.float64))
    extras[site, 1] += (ever_up & used) != 0
    extras[site, 2] += (ever_down & used) != 0
