"""A model as the kernels want it: sites in the order of a sweep, with their weights in float64 and in 16 bits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.runs.kernels.jit import kernel

RUN = 256
"""The most sites in a run."""

_ROUGH = 8.0  # From this error on, close calls cost more than a second sum does.


class Layout(NamedTuple):
    """Arrays by site. Free sites come first, colour by colour, and clamped ones last.

    The 16-bit field of a site is `base` plus the `step` of each neighbour that is up, in units of `units[kind]`, and
    it is within `errors[kind]` units of the true one. Where a site has many neighbours, their rounding is
    summed too, from `fine_base` and `fine_step`, and added after a right shift by `fine_shift`, which is otherwise 0.
    Each 16-bit value is stored twice in a uint32.

    An energy is summed part by part from `energy_origin`, `energy_h` and `energy_weight`. There are two parts where
    rounding would matter: coarse weights whose sums are exact, and what those leave over.
    """

    order: NDArray[np.int32]  # the model's column for each site
    colours: NDArray[np.uint32]  # where each colour starts; the last entry is the number of free sites
    runs: NDArray[np.uint32]  # the same, with long colours cut into runs
    starts: NDArray[np.uint32]  # where each site's entries start in the next three arrays
    neighbour: NDArray[np.uint32]
    weight: NDArray[np.float64]
    step: NDArray[np.uint32]
    h: NDArray[np.float64]
    base: NDArray[np.uint32]
    fine_step: NDArray[np.uint32]
    fine_base: NDArray[np.uint32]
    fine_shift: NDArray[np.uint8]
    kind: NDArray[np.uint32]
    units: NDArray[np.float64]
    errors: NDArray[np.float64]
    energy_origin: NDArray[np.float64]
    energy_h: NDArray[np.float64]
    energy_weight: NDArray[np.float64]


def lay_out(couplings: Any, h: NDArray[np.float64], clamped: NDArray[np.bool_], origin: float, grid: float) -> Layout:
    """Colour the graph of a symmetric CSR matrix, and order and round its weights.

    Energies will include `origin`. A `grid` above 0 is a power of two whose multiples add up exactly.
    """
    indptr, indices = couplings.indptr.astype(np.int64), couplings.indices.astype(np.int32)
    degree = np.diff(indptr)
    colour = _colour(indptr, indices, np.argsort(-degree, kind="stable"), clamped)
    count = colour.max() + 1
    colour[clamped] = count
    # Sites of one degree follow each other so that the CPU can predict the loop over neighbours.
    order = np.argsort(colour.astype(np.int64) << 32 | degree, kind="stable").astype(np.int32)
    colours = np.searchsorted(colour[order], np.arange(count + 1)).astype(np.uint32)
    runs = np.union1d(colours, np.arange(0, colours[-1], RUN, dtype=np.uint32))

    starts = np.concatenate(([0], np.cumsum(degree[order]))).astype(np.uint32)
    site_of = np.empty(len(h), np.uint32)
    site_of[order] = np.arange(len(h))
    entries = np.repeat(indptr[order] - starts[:-1], degree[order]) + np.arange(len(indices))
    weight, h = couplings.data[entries], h[order]
    parts = (_split(values, grid) for values in (np.array(origin), h, weight))
    return Layout(order, colours, runs, starts, site_of[indices[entries]], weight, *_rounded(starts, weight, h), *parts)


def _split(values: NDArray[np.float64], grid: float) -> NDArray[np.float64]:
    if not grid:
        return values[None]
    coarse = np.rint(values / grid) * grid
    return np.stack([coarse, values - coarse])


def _rounded(starts: NDArray[np.uint32], weight: NDArray[np.float64], h: NDArray[np.float64]) -> tuple[Any, ...]:
    degree = np.diff(starts)
    site = np.repeat(np.arange(len(h), dtype=np.int32), degree)
    # A unit that is a power of two keeps whole-number weights exact.
    exponent = _exponent(np.abs(h) + np.bincount(site, np.abs(weight), len(h)), degree)
    step, base, left, left_h, error = _round(np.ldexp(weight, -exponent[site]), np.ldexp(h, -exponent), site)
    fine = np.empty(0, np.uint32), np.empty(0, np.uint32), np.zeros(len(h), np.uint8)
    if (error >= _ROUGH).any():
        shift = np.where(error >= _ROUGH, np.clip(-_exponent(error, degree), 0, 15), 0)
        # Half a unit more makes the right shift round to the nearest.
        fine_step, fine_base, *_, fine_error = _round(np.ldexp(left, shift[site]), np.ldexp(left_h + 0.5, shift), site)
        fine, error = (
            (fine_step, fine_base, shift.astype(np.uint8)),
            np.where(shift, fine_error / 2**shift + 0.5, error),
        )
    # Errors are rounded up to half octaves, so that few kinds of site need constants for each β.
    grade = np.where(error > 0, np.ceil(2 * np.log2(np.maximum(error, 0.25))) + 5, 0).astype(np.int64)
    kinds, kind = np.unique(exponent.astype(np.int64) * 64 + grade, return_inverse=True)
    errors = np.where(kinds & 63, 2.0 ** (((kinds & 63) - 5) / 2), 0.0)
    return step, h, base, *fine, kind.astype(np.uint32), np.ldexp(1.0, kinds >> 6), errors


def _exponent(reach: NDArray[np.float64], degree: NDArray[np.uint32]) -> NDArray[np.int32]:
    """The least power of two in whose units a rounded sum of at most `reach` fits into 16 bits."""
    # Rounding adds a quarter of a unit a neighbour at most, and never more than doubles the reach.
    exponent: NDArray[np.int32] = np.frexp(np.maximum(reach, 1e-290) / np.maximum(30000 - degree / 4, 14000))[1]
    return exponent


def _round(weight: NDArray[np.float64], h: NDArray[np.float64], site: NDArray[np.int32]) -> tuple[Any, ...]:
    """Whole steps and bases for fields h + Σ ±weight, the weights and fields that they leave over, and the error."""
    step = np.rint(2 * weight)
    wanted_base = h - np.bincount(site, step, len(h)) / 2
    base, left = np.rint(wanted_base), weight - step / 2
    error = np.bincount(site, np.abs(left), len(h)) + np.abs(wanted_base - base)
    return _twice(step), _twice(base), left, wanted_base - base, error


def _twice(values: NDArray[np.float64]) -> NDArray[np.uint32]:
    return (values.astype(np.int32) & 0xFFFF).astype(np.uint32) * np.uint32(0x10001)


@kernel
def _colour(
    indptr: NDArray[np.int64], indices: NDArray[np.int32], roots: NDArray[np.int64], clamped: NDArray[np.bool_]
) -> NDArray[np.int32]:
    """Greedy colours in breadth-first order, which gives a bipartite graph two. Clamped spins get −1."""
    n = len(roots)
    colour = np.empty(n, np.int32)
    queue, taken_by = np.empty(n, np.int32), np.empty(n + 1, np.int32)
    queued = np.empty(n, np.bool_)
    for k in range(n):
        colour[k], taken_by[k + 1], queued[k] = -1, -1, clamped[k]
    head = tail = 0
    for root in roots:
        if not queued[root]:
            queued[root], queue[tail] = True, root
            tail += 1
        while head < tail:
            spin = queue[head]
            head += 1
            for entry in range(indptr[spin], indptr[spin + 1]):
                other = indices[entry]
                taken_by[colour[other] + 1] = spin
                if not queued[other]:
                    queued[other], queue[tail] = True, other
                    tail += 1
            colour[spin] = 0
            while taken_by[colour[spin] + 1] == spin:
                colour[spin] += 1
    return colour
