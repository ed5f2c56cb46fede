"""Passes at a temperature. The first finds each spin's distribution given its scope, and the others read only that."""

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.conditioning import Floats, Integers
from gibbous.ising.elimination.kernels import rows, series
from gibbous.ising.elimination.kernels.rows import DOWN, SPAN, UP
from gibbous.ising.elimination.tree import BLOCK, Tree
from gibbous.runs.kernels.jit import kernel


@kernel
def sum_out(
    tree: Tree, blocks: Integers, pool: Floats, beta: float, coarse: Floats, fine: Floats, table: Floats
) -> None:
    """Sum out each spin, leaves first, and fill `table`. A message row (e, r) stands for exp(−βe − r).

    `fine` comes already multiplied by β.
    """
    sums, index, rest = np.empty((4, SPAN)), np.empty(BLOCK, np.uint64), np.empty((3, SPAN))
    for b in range(len(blocks)):
        t, base, size = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        rows.total_energies(tree, t, base, size, coarse, fine, pool, index, sums)
        message, entries = pool[tree.message_at[t] + base :], table[tree.table_at[t] + base :]
        log_odds, odds, gain = rest[0], rest[1], rest[2]
        for x in range(size):
            log_odds[x] = beta * (sums[DOWN, x] - sums[UP, x]) + (sums[DOWN + 1, x] - sums[UP + 1, x])
        for x in range(size):
            odds[x] = series.exp_minus(abs(log_odds[x]))
        for x in range(size):
            gain[x] = series.log1p(odds[x])
            entries[x] = math.copysign(odds[x] / (1.0 + odds[x]), log_odds[x])
        for x in range(size):
            likelier = np.uint64(UP * (log_odds[x] > 0))
            message[x, 0] = sums[likelier, x]
            message[x, 1] = sums[likelier + np.uint64(1), x] - gain[x]


@kernel
def spread(tree: Tree, blocks: Integers, pool: Floats, table: Floats, moments: Floats) -> None:
    """Hand each scope's distribution down from the roots, with the blocks in reverse order, and add up `moments`.

    A bucket's first slot gets P(spin = +1), and each other slot the correlation of its spin with the bucket's.
    """
    joint, index = np.empty((2, SPAN)), np.empty(BLOCK, np.uint64)
    down, up = joint[0], joint[1]
    for b in range(len(blocks) - 1, -1, -1):
        t, base, size = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        width = rows.width_of(tree, t)
        scope, entries = pool[tree.message_at[t] + base :], table[tree.table_at[t] + base :]
        for x in range(size):
            p_down, p_up = rows.chances(entries[x])
            down[x], up[x] = scope[x] * p_down, scope[x] * p_up

        child = t - 1
        while child >= tree.first[t]:
            if base + size == 1 << width:
                message = pool[tree.message_at[child] :]
                for x in range(1 << rows.width_of(tree, child)):
                    message[x] = 0.0
            step = rows.locate(tree, child, base, size, index)
            for x in range(size):
                pool[index[x]] += down[x]
                pool[index[x] + step] += up[x]
            child = tree.first[child] - 1

        # Fold the block in half once for each spin that varies in it; the other spins are constant.
        own = moments[tree.clique_at[t] :]
        for k in range(width - 1, -1, -1):
            if 1 << k < size:
                down_high, up_high, total = down[1 << k :], up[1 << k :], 0.0
                for x in range(1 << k):
                    total += (up_high[x] - down_high[x]) - (up[x] - down[x])
                    down[x] += down_high[x]
                    up[x] += up_high[x]
                own[1 + k] += total
        for k in range(width):
            if 1 << k >= size:
                own[1 + k] += up[0] - down[0] if base >> k & 1 else down[0] - up[0]
        own[0] += up[0]


@kernel
def mean_and_variance(
    tree: Tree, blocks: Integers, pool: Floats, table: Floats, shares: Floats, surprise: bool
) -> None:
    """Send up the mean and variance, given the scope, of Σ shares[t] × spin[t], plus −log P(state) if `surprise`."""
    sums, index = np.empty((4, SPAN)), np.empty(BLOCK, np.uint64)
    for b in range(len(blocks)):
        t, base, size = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        for x in range(size):
            sums[DOWN, x], sums[UP, x], sums[DOWN + 1, x], sums[UP + 1, x] = -shares[t], shares[t], 0.0, 0.0
        rows.add_messages(tree, t, base, size, pool, index, sums)
        message, entries = pool[tree.message_at[t] + base :], table[tree.table_at[t] + base :]
        for x in range(size):
            rare = abs(entries[x])
            usual, other = (UP, DOWN) if math.copysign(1.0, entries[x]) > 0 else (DOWN, UP)
            mean, mean_other = sums[usual, x], sums[other, x]
            if surprise and rare > 0:
                mean -= math.log1p(-rare)
                mean_other -= math.log(rare)
            gap = mean_other - mean
            message[x, 0] = mean + rare * gap
            message[x, 1] = (1.0 - rare) * (sums[usual + 1, x] + rare * gap * gap) + rare * sums[other + 1, x]


@kernel
def draw(tree: Tree, table: Floats, uniforms: Floats, states: NDArray[np.int8]) -> None:
    """Fill each row of `states`, in bucket order, by drawing every spin given the later ones."""
    for d in range(len(states)):
        state = states[d]
        for t in range(len(state) - 1, -1, -1):
            _, p_up = rows.chances(table[rows.row_of(tree, t, state)])
            state[t] = 1 if uniforms[d, t] < p_up else -1
