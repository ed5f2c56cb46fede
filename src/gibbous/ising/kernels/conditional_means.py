"""Sums of each spin's mean given its neighbours, over states that are stored as words.

A mean is a multiple of 2⁻²⁴ and the sums of them round nothing, so they do not depend on the order of their terms.
That holds for up to 2²⁹ terms in a pool, and 2³⁷ squares.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.exponential import narrow_exp
from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.signs import add_signed
from gibbous.ising.kernels.vectors import Vector, convert, from_word, halves, load, splat, store, sum_of_lanes, view
from gibbous.runs.kernels.jit import inlined, kernel, lean_kernel

_QUARTER = LANES // 4  # the pools of a very large model
_DRAWS_AT_ONCE, _SITES_AT_ONCE = 32, 64  # More squares would not add up exactly.
_COARSE = 1.5 * 2**36  # Adding this and taking it away rounds to a multiple of 2⁻¹⁶.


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
    chains: tuple[int, int],
    anchors: NDArray[np.uint32],
    first: int,
    last: int,
    sums: NDArray[np.float64],
    extras: NDArray[np.float64],
) -> None:
    """Add the conditional means of the sites `first` to `last` in states (draws, groups, sites) to a `SpinSums`."""
    scratch = np.empty(LANES)
    for start in range(0, len(states), _DRAWS_AT_ONCE):
        some = states[start : start + _DRAWS_AT_ONCE]
        for block in range(first, last, _SITES_AT_ONCE):
            for group in range(chains[0] // LANES, (chains[1] - 1) // LANES + 1):
                pool, active = group * LANES % sums.shape[1], min(LANES, chains[1] - group * LANES)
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
    total = squares = anchored = splat(0.0, LANES)
    ever_up, ever_down = np.uint32(0), np.uint32(0)
    for draw in range(len(states)):
        words = states[draw, group]
        mean = convert(_conditional_mean(layout, words, site, beta), np.float64)
        total += mean
        squares += mean * mean
        ever_up, ever_down = np.uint32(ever_up | words[site]), np.uint32(ever_down | ~words[site])
        if len(anchors) and anchors[site] != site:
            anchor_down = convert(from_word(np.uint32(~words[anchors[site]])), np.int64) << 63
            anchored += view(view(mean, np.int64) ^ anchor_down, np.float64)

    used = (1 << active) - 1
    _add_to_pools(sums, site, total, first_pool, active, scratch)
    if len(anchors):
        _add_to_pools(sums, site + np.uint64(len(extras)), anchored, first_pool, active, scratch)
    squares = view(view(squares, np.int64) & convert(from_word(np.uint32(used)), np.int64), np.float64)
    coarse = (squares + _COARSE) - _COARSE
    fine = extras[site, 3] + sum_of_lanes(squares - coarse)
    carry = (fine + _COARSE) - _COARSE
    extras[site, 0] += sum_of_lanes(coarse) + carry
    extras[site, 1] += (ever_up & used) != 0
    extras[site, 2] += (ever_down & used) != 0
    extras[site, 3] = fine - carry


@lean_kernel
def add_in_order(
    values: NDArray[np.float64], pivots: NDArray[np.float64], sums: NDArray[np.float64], squares: NDArray[np.float64]
) -> None:
    """Add values (observables, draws, chains) less their pivots, and the squares of that, one draw after another."""
    for row in range(len(values)):
        for draw in range(values.shape[1]):
            for chain in range(values.shape[2]):
                excess = values[row, draw, chain] - pivots[row, chain]
                sums[row, chain] += excess
                squares[row, chain] += excess * excess
