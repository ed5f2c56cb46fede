"""Arithmetic on a block of a bucket's rows, shared by the passes.

A block starts at row `base`, and its size is a power of two that divides `base`. So whatever is linear in a row's bits
is filled in by doubling. Two sums are kept for each value of the bucket's own spin, in the rows of a `sums` array.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.conditioning import Floats
from gibbous.ising.elimination.tree import BLOCK, Tree
from gibbous.runs.kernels.jit import inlined

Index = NDArray[np.uint64]

DOWN, UP = 0, 2
# Scratch rows are a little longer than a block, since rows exactly 4 KiB apart compete for the same cache sets.
SPAN = BLOCK + 40


@inlined
def width_of(tree: Tree, t: int) -> int:
    """The size of a bucket's scope."""
    return int(tree.clique_at[t + 1] - tree.clique_at[t] - 1)


@inlined
def row_of(tree: Tree, t: int, state: NDArray[np.int8]) -> int:
    """Where a state, in bucket order, falls in a bucket's table."""
    row = 0
    for k in range(width_of(tree, t)):
        row |= (state[tree.clique[tree.clique_at[t] + 1 + k]] > 0) << k
    return int(tree.table_at[t] + row)


@inlined
def chances(entry: float) -> tuple[float, float]:
    """P(−1) and P(+1) from a table entry. Its sign is the likelier spin and its size the chance of the other."""
    rare = abs(entry)
    return (rare, 1.0 - rare) if math.copysign(1.0, entry) > 0 else (1.0 - rare, rare)


@inlined
def locate(tree: Tree, child: int, base: int, size: int, index: Index) -> np.uint64:
    """Fill `index` with the pool row of a child's message for each row, at spin −1. Returns the step to spin +1."""
    mask = tree.mask[child]
    step = mask & 1
    start, stride, bit = tree.message_at[child], 1 + step, 1
    index[0] = 0
    while bit < size or 2 * bit <= mask:
        jump = stride if mask & (2 * bit) else 0
        stride += jump
        if bit < size:
            upper = index[bit:]
            for x in range(bit):
                upper[x] = index[x] + np.uint64(jump)
        elif base & bit:
            start += jump
        bit *= 2
    for x in range(size):
        index[x] += np.uint64(start)
    return np.uint64(step)


@inlined
def local_energies(tree: Tree, t: int, base: int, size: int, weights: Floats, down: Floats, up: Floats) -> None:
    """The energy of a bucket's own field and couplings in each row, with its spin down and up."""
    own = weights[tree.clique_at[t] :]
    field = own[0]
    for k in range(width_of(tree, t)):
        field += own[1 + k] if base >> k & 1 else -own[1 + k]
    up[0] = field
    k = 0
    while 1 << k < size:
        upper, jump = up[1 << k :], 2 * own[1 + k]
        for x in range(1 << k):
            upper[x] = up[x] + jump
        k += 1
    for x in range(size):
        down[x] = -up[x]


@inlined
def add_messages(tree: Tree, t: int, base: int, size: int, pool: Floats, index: Index, sums: Floats) -> None:
    """Add both columns of every child's message to `sums`."""
    child = t - 1
    while child >= tree.first[t]:
        step = locate(tree, child, base, size, index)
        for x in range(size):
            down, up = index[x], index[x] + step
            sums[DOWN, x] += pool[down, 0]
            sums[DOWN + 1, x] += pool[down, 1]
            sums[UP, x] += pool[up, 0]
            sums[UP + 1, x] += pool[up, 1]
        child = tree.first[child] - 1


@inlined
def total_energies(
    tree: Tree, t: int, base: int, size: int, coarse: Floats, fine: Floats, pool: Floats, index: Index, sums: Floats
) -> None:
    """Set `sums` to the coarse and fine parts of all that a bucket holds: its own terms and its children's messages."""
    local_energies(tree, t, base, size, coarse, sums[DOWN], sums[UP])
    local_energies(tree, t, base, size, fine, sums[DOWN + 1], sums[UP + 1])
    add_messages(tree, t, base, size, pool, index, sums)
