"""What a run of any length keeps, in bounded memory: sums over batches, and every so-manyth state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.moves import Block, Moves
from gibbous.ising.samplers.ensemble import Ensemble
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.rows import Rows
from gibbous.ising.samples.spin_sums import SpinBatch, SpinSums, plan_sums, pool_sizes
from gibbous.ising.target import Floats, Words
from gibbous.stats.batches import Batches, DoublingBatches
from gibbous.stats.chains import TRUSTED_CHAINS

Observe = Callable[[Floats, Floats], Floats]
"""From energies and magnetisations (rungs, draws, chains) to scalar observables (observables, draws, chains)."""


@dataclass(frozen=True)
class BatchSums:
    """Sums over one batch. The scalars are counted from a pivot, so that their squares keep their digits."""

    spins: SpinBatch
    scalars: Floats  # (observables, pools)
    squares: Floats
    swaps: NDArray[np.int64]  # by pair of rungs
    trips: NDArray[np.int64]  # by ladder

    def __add__(self, other: "BatchSums") -> "BatchSums":
        return BatchSums(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class KeptStates:
    """Every `stride`-th draw. When they fill their room, every other one goes and the stride doubles."""

    def __init__(self, ensemble: Ensemble, max_bytes: int) -> None:
        self.ensemble, self.stride, self.seen = ensemble, 1, 0
        n, chains = ensemble.target.model.n, ensemble.chains
        self._room = max(2, max_bytes // (chains * (4 * bits.pieces(n) + 8)))
        self._parts = [bits.blank(chains, 0, n)]

    def add(self, block: Block) -> None:
        draws = len(block.energies)
        while (self.seen + draws) // self.stride > self._room:
            self._parts, self.stride = self._every_other(), 2 * self.stride
        if wanted := range((-1 - self.seen) % self.stride, draws, self.stride):
            target = self.ensemble.target
            self._parts.append(bits.blank(self.ensemble.chains, len(wanted), target.model.n))
            self.ensemble.device.write_rows(block.states, wanted, target.site_of, self._parts[-1], 0)
        self.seen += draws

    def _every_other(self) -> list[Rows]:
        starts = np.cumsum([0] + [part.shape[1] for part in self._parts[:-1]])
        halves = [part[:, 1 - start % 2 :: 2] for part, start in zip(self._parts, starts, strict=True)]
        return [np.concatenate(halves, axis=1)]

    def between(self, first: int, last: int) -> Rows:
        """The kept states (chains, draws, pieces) among the draws `first` to `last`."""
        starts = np.cumsum([0] + [part.shape[1] for part in self._parts[:-1]])
        ends = np.maximum(np.array([first, last]) // self.stride - starts[:, None], 0)
        return np.concatenate([part[:, a:b] for part, (a, b) in zip(self._parts, ends, strict=True)], axis=1)


class Record:
    """Takes draws from an ensemble, a batch at a time."""

    def __init__(
        self, ensemble: Ensemble, betas: Floats, moves: Moves, anchors: Words, observe: Observe, max_kept_bytes: int
    ) -> None:
        self.ensemble, self.betas, self.moves, self._anchors, self._observe = ensemble, betas, moves, anchors, observe
        self.pools, most = plan_sums(ensemble.target, ensemble.chains)
        self.batches = DoublingBatches[BatchSums](most, 1 if ensemble.chains >= TRUSTED_CHAINS else 4)
        self.kept = KeptStates(ensemble, max_kept_bytes)
        self.first_sweep = ensemble.run.budget.sweeps
        self._pivot = np.empty(0)
        self._spins = SpinSums.zeros(len(ensemble.target.free), self.pools, anchored=len(anchors) > 0)

    @property
    def draws(self) -> int:
        """The draws of each chain in finished batches."""
        return len(self.batches.sums) * self.batches.length

    def take_batch(self) -> None:
        """A batch that the budget cuts short is left out, so the result depends only on the sweeps done."""
        ensemble, chains, spins = self.ensemble, self.ensemble.chains, self._spins
        sums: list[Any] = []
        for block in ensemble.draws(self.betas, self.moves, self.batches.length, keep=True, measure=True):
            ensemble.device.add_spin_sums(block.states, self.betas[-1], self._anchors, spins.sums, spins.extras)
            self.kept.add(block)
            values = self._observe(ensemble.by_chain(block.energies), ensemble.by_chain(block.magnetizations))
            if not len(self._pivot):
                self._pivot = values[:, 0, 0].copy()
            values -= self._pivot[:, None, None]
            by_chain = np.zeros((len(values), -(-chains // self.pools) * self.pools))
            by_chain[:, :chains] = values.sum(axis=1)
            by_pool = by_chain.reshape(len(values), -1, self.pools).sum(axis=1)
            swaps = ensemble.by_chain(block.swaps[None]).sum(axis=(1, 2))[:-1]
            piece = [by_pool, np.einsum("odc,odc->o", values, values), swaps, block.trips.ravel()[:chains]]
            sums = [total + part for total, part in zip(sums, piece, strict=True)] if sums else piece
        self.batches.append(BatchSums(spins.closed(), *sums))

    def scalars(self, first: int, rounding: Floats) -> Batches:
        """The scalar observables in the batches from `first` on."""
        window, length = self.batches.sums[first:], self.batches.length
        sizes, draws = pool_sizes(self.ensemble.chains, self.pools), len(window) * length * self.ensemble.chains
        sums = np.stack([batch.scalars for batch in window])
        square, mean = sum(batch.squares for batch in window) / draws, sums.sum(axis=(0, 2)) / draws
        # A pivot far from the mean leaves rounding in the variance, which must not pass for movement.
        variance = np.where(square - mean**2 > 1e-13 * square, square - mean**2, 0.0)
        means = self._pivot[:, None] + sums / (length * sizes)
        rounding = rounding + 16 * np.spacing(np.abs(self._pivot) + np.abs(mean)) + (variance == 0) * 1e-6 * abs(mean)
        return Batches(means, np.full(len(window), length), sizes, variance, rounding)
