"""Running sums of the free spins' conditional means, tanh(−β × local field), which scatter less than the spins."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.samples import scales
from gibbous.ising.target import Floats, Target
from gibbous.stats.batches import Batches
from gibbous.stats.chains import TRUSTED_CHAINS, Summary, summarise

NO_ANCHORS = np.empty(0, np.uint32)

_UP, _DOWN = 1, 2
_MOST_SUMS = 1 << 26  # in all batches together
_SITES_AT_ONCE = 1 << 17  # divided by pools × batches


def plan_sums(target: Target, chains: int) -> tuple[int, int]:
    """How many pools of chains and how many batches to keep. Few chains need many batches, to measure τ."""
    sites = max(len(target.free), 1)
    room = max(8, _MOST_SUMS // (16 * sites))
    pools = min(chains, 64 if room >= 64 else min(room, 32))  # Whole vectors of pools are added up fastest.
    wanted = 16 if chains >= TRUSTED_CHAINS else max(128, 512 // chains)
    return pools, 1 << (min(wanted, max(16, _MOST_SUMS // (pools * sites))).bit_length() - 1)


def pool_sizes(chains: int, pools: int) -> NDArray[np.int64]:
    """Chain c belongs to pool c mod `pools`."""
    return np.bincount(np.arange(chains) % pools)


@dataclass(frozen=True)
class SpinSums:
    """Sums over a batch that is being taken, by site of the layout.

    Attributes:
        sums: By site and pool. With anchors, a second set of rows holds each mean times its anchor's spin, which
            turning a whole cluster over leaves unchanged.
        extras: By site: the sum of squares, two counts that are above 0 if the spin was ever up and ever down, and
            the last digits of the sum of squares.
    """

    sums: Floats
    extras: Floats

    @classmethod
    def zeros(cls, sites: int, pools: int, anchored: bool) -> "SpinSums":
        return cls(np.zeros((sites * (1 + anchored), pools)), np.zeros((sites, 4)))

    def closed(self) -> "SpinBatch":
        """The finished batch, which leaves this one empty. Large sums become float32, which the terms were."""
        sums = self.sums.astype(np.float32 if self.sums.size > 1 << 16 else np.float64)
        seen = np.where(self.extras[:, 1] > 0, _UP, 0) | np.where(self.extras[:, 2] > 0, _DOWN, 0)
        squares = self.extras[:, 0] + self.extras[:, 3]
        batch = SpinBatch(sums, np.einsum("sp->s", self.sums), squares, seen.astype(np.uint8))
        self.sums[:] = self.extras[:] = 0
        return batch


@dataclass(frozen=True)
class SpinBatch:
    """Finished sums: by site and pool, over all pools, of squares, and whether each spin was ever up and ever down."""

    sums: NDArray[Any]
    totals: Floats
    squares: Floats
    seen: NDArray[np.uint8]

    def __add__(self, other: "SpinBatch") -> "SpinBatch":
        sums, totals = self.sums + other.sums, self.totals + other.totals
        return SpinBatch(sums, totals, self.squares + other.squares, self.seen | other.seen)


def summarise_spins(
    target: Target, beta: float, batches: list[SpinBatch], lengths: NDArray[np.int64], chains: int
) -> Summary:
    """The free spins in the model's order, followed by the anchored ones if there are any."""
    rows, pools = batches[0].sums.shape
    sites, sizes, draws = len(target.free), pool_sizes(chains, pools), chains * lengths.sum()
    copies, site_of = rows // max(sites, 1), target.site_of[target.free]
    squares, totals, seen = np.zeros(sites), np.zeros(rows), np.zeros(sites, np.uint8)
    for batch in batches:
        squares += batch.squares
        seen |= batch.seen
        totals += batch.totals
    variance = np.maximum(np.tile(squares, copies) / draws - (totals / draws) ** 2, 0.0)
    rounding = np.empty(sites)
    rounding[site_of] = scales.conditional_rounding(target, beta)
    rounding = np.tile(rounding, copies)

    parts, step = [], 1 + _SITES_AT_ONCE // (pools * len(batches))
    for start in range(0, max(rows, 1), step):
        part = slice(start, start + step)
        means = np.stack([batch.sums[part] for batch in batches]) / np.outer(lengths, sizes)[:, None]
        parts.append(summarise(Batches(means, lengths, sizes, variance[part], rounding[part]), tests=rows))
    summary = Summary.joined(parts)
    never_moved = np.tile(seen != _UP | _DOWN, copies)
    summary = replace(summary, tau=np.where(never_moved, np.inf, summary.tau))
    return summary[(site_of + sites * np.arange(copies)[:, None]).ravel()]
