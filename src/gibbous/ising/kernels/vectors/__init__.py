"""A Numba type over LLVM's portable vectors, so that a kernel for 32 chains reads like the formula for one.

Operators work lane by lane, and a scalar operand is cast to the vector's own type. Integers wrap round. Comparisons
give a vector of booleans. LLVM splits a vector into whatever registers the CPU has, with the same result on each.
"""

from gibbous.ising.kernels.vectors.arithmetic import exact_multiply_add, high_product, maximum, minimum, sub_saturated
from gibbous.ising.kernels.vectors.base import Vector, keep_loops_rolled
from gibbous.ising.kernels.vectors.memory import gather, load, lookup_table, prefetch, store
from gibbous.ising.kernels.vectors.shapes import (
    any_bit,
    convert,
    count_bits,
    from_word,
    halves,
    join,
    lane_of,
    largest_lane,
    lowest_bit,
    pick_bytes,
    splat,
    sum_of_lanes,
    to_word,
    view,
    where,
)

__all__ = [
    "Vector",
    "any_bit",
    "convert",
    "count_bits",
    "exact_multiply_add",
    "from_word",
    "gather",
    "halves",
    "high_product",
    "join",
    "keep_loops_rolled",
    "lane_of",
    "largest_lane",
    "load",
    "lookup_table",
    "lowest_bit",
    "maximum",
    "minimum",
    "pick_bytes",
    "prefetch",
    "splat",
    "store",
    "sub_saturated",
    "sum_of_lanes",
    "to_word",
    "view",
    "where",
]
