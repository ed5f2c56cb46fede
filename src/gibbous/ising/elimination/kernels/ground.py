"""Passes at zero temperature. A choice is the better spin given the scope, ±1, doubled where the other ties with it."""

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.conditioning import Floats, Integers
from gibbous.ising.elimination.kernels import rows
from gibbous.ising.elimination.kernels.rows import DOWN, SPAN, UP
from gibbous.ising.elimination.tree import BLOCK, Tree
from gibbous.runs.kernels.jit import kernel

Choices = NDArray[np.int8]


@kernel
def minimize_out(
    tree: Tree, blocks: Integers, pool: Floats, coarse: Floats, fine: Floats, tolerances: Floats, choices: Choices
) -> None:
    """Minimise over each spin, leaves first, and fill `choices`. A message row is an energy, coarse and fine."""
    sums, index = np.empty((4, SPAN)), np.empty(BLOCK, np.uint64)
    for b in range(len(blocks)):
        t, base, size = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        rows.total_energies(tree, t, base, size, coarse, fine, pool, index, sums)
        message, entries = pool[tree.message_at[t] + base :], choices[tree.table_at[t] + base :]
        tolerance = tolerances[t]
        for x in range(size):
            gain = (sums[DOWN, x] - sums[UP, x]) + (sums[DOWN + 1, x] - sums[UP + 1, x])
            better = np.uint64(UP * (gain > 0))
            message[x, 0], message[x, 1] = sums[better, x], sums[better + np.uint64(1), x]
            entries[x] = (2 * (gain > 0) - 1) * (1 + (abs(gain) <= tolerance))


@kernel
def follow(tree: Tree, choices: Choices, state: NDArray[np.int8]) -> None:
    """Fill `state`, in bucket order, with the best choices from the roots down."""
    for t in range(len(state) - 1, -1, -1):
        state[t] = 1 if choices[rows.row_of(tree, t, state)] > 0 else -1


@kernel
def count(tree: Tree, blocks: Integers, pool: Floats, choices: Choices, modulus: float) -> None:
    """Send up the number of best states of each subtree, given its scope. A `modulus` below 2^26 keeps it exact."""
    ways, index = np.empty((2, SPAN)), np.empty(BLOCK, np.uint64)
    down, up = ways[0], ways[1]
    for b in range(len(blocks)):
        t, base, size = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        for x in range(size):
            down[x] = up[x] = 1.0
        child = t - 1
        while child >= tree.first[t]:
            step = rows.locate(tree, child, base, size, index)
            for x in range(size):
                down[x] *= pool[index[x]]
                up[x] *= pool[index[x] + step]
            if modulus:
                for x in range(size):
                    down[x] -= modulus * np.floor(down[x] / modulus)
                    up[x] -= modulus * np.floor(up[x] / modulus)
            child = tree.first[child] - 1
        message, entries = pool[tree.message_at[t] + base :], choices[tree.table_at[t] + base :]
        for x in range(size):
            message[x] = (down[x] if entries[x] != 1 else 0.0) + (up[x] if entries[x] != -1 else 0.0)
