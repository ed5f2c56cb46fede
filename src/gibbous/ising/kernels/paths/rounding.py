"""Weights in 16 bits, with a known bound on what rounding does to each field."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.layout import Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.runs.kernels.jit import inlined, lean_kernel


class Scales(NamedTuple):
    """A row's 16-bit fields count units of `units[kind[row]]`, and are within `errors[kind[row]]` of the true ones."""

    kind: NDArray[np.uint32]
    units: NDArray[np.float64]
    errors: NDArray[np.float64]

    @classmethod
    def of(cls, exponent: NDArray[np.int32], error: NDArray[np.float64]) -> "Scales":
        """Errors are rounded up to half octaves, so that few kinds of row need constants for each β."""
        grade = np.where(error > 0, np.ceil(2 * np.log2(np.maximum(error, 0.25))) + 5, 0).astype(np.int64)
        codes = exponent.astype(np.int64) * 64 + grade
        kinds = np.unique(codes)
        errors = np.where(kinds & 63, 2.0 ** (((kinds & 63) - 5) / 2), 0.0)
        return cls(kinds.searchsorted(codes).astype(np.uint32), np.ldexp(1.0, kinds >> 6), errors)


class Rounded(NamedTuple):
    """16-bit sums by site: `base`, plus the step of each neighbour that is up.

    Four numbers of `pairs` hold two neighbours, each times 32, and then their steps. A 16-bit value is stored twice
    in its uint32. A site's pairs start at `starts[site]`, and an odd one is filled up with a step of 0.
    """

    starts: NDArray[np.uint32]
    pairs: NDArray[np.uint32]
    base: NDArray[np.uint32]


def exponent_for(reach: NDArray[np.float64], terms: NDArray[Any]) -> NDArray[np.int32]:
    """The least power of two in whose units a rounded sum of at most `reach` fits. It keeps whole weights exact."""
    # Rounding adds a quarter of a unit a term at most, and never more than doubles the reach.
    exponent: NDArray[np.int32] = np.frexp(np.maximum(reach, 1e-290) / np.maximum(32700 - terms / 4, 16000))[1]
    return exponent


def field_exponents(layout: Layout) -> NDArray[np.int32]:
    """That for the field of each free site."""
    reach = np.empty(layout.colours[-1])
    _fill_reach(layout.starts, layout.weight, layout.h, reach)
    return exponent_for(reach, free_degrees(layout))


def free_degrees(layout: Layout) -> NDArray[np.uint32]:
    free = layout.colours[-1]
    return layout.starts[1 : free + 1] - layout.starts[:free]


class Rounding(NamedTuple):
    """A rounded sum, its errors by site, and the weights and fields that it leaves over. All are in its units."""

    sums: Rounded
    errors: NDArray[np.float64]
    weight: NDArray[np.float64]
    h: NDArray[np.float64]


def rounding(layout: Layout, weight: NDArray[np.float64], h: NDArray[np.float64], exponent: Any) -> Rounding:
    """Round the free sites' sums h + Σ ±weight to units of 2 ** `exponent`."""
    starts = np.zeros(len(exponent) + 1, np.uint32)
    np.cumsum((free_degrees(layout) + 1) >> 1 << 2, out=starts[1:])
    sums = Rounded(starts, np.zeros(starts[-1], np.uint32), np.empty(len(exponent), np.uint32))
    result = Rounding(sums, np.empty(len(exponent)), weight.copy(), h[: len(exponent)].copy())
    _round(layout.starts, layout.neighbour, np.ldexp(1.0, -exponent), result)
    return result


@lean_kernel
def _fill_reach(starts: Any, weight: Any, h: Any, reach: Any) -> None:
    for site in range(len(reach)):
        total = abs(h[site])
        for entry in entries_of(starts, site):
            total += abs(weight[entry])
        reach[site] = total


@inlined
def _twice(value: float) -> Any:
    return np.uint32((np.int64(value) & 0xFFFF) * 0x10001)


@lean_kernel
def _round(starts: Any, neighbour: Any, scales: Any, result: Rounding) -> None:
    sums, errors, weight, h = result
    for site in range(len(scales)):
        wanted, error, slot = h[site] * scales[site], 0.0, np.int64(sums.starts[site])
        for entry in entries_of(starts, site):
            step = np.rint(2 * scales[site] * weight[entry])
            weight[entry] = scales[site] * weight[entry] - step / 2
            sums.pairs[slot], sums.pairs[slot + 2] = neighbour[entry] * LANES, _twice(step)
            wanted, error, slot = wanted - step / 2, error + abs(weight[entry]), slot + 1 + 2 * (slot & 1)
        sums.base[site], h[site] = _twice(np.rint(wanted)), wanted - np.rint(wanted)
        errors[site] = error + abs(h[site])
