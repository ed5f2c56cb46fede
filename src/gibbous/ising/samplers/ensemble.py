"""Chains on a device: the one place where sweeps are run, counted and billed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.errors import InputError, TooLarge
from gibbous.ising import checks
from gibbous.ising.kernels.moves import LANES, Block, Moves
from gibbous.ising.ledger import Ledger
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.rows import Rows, Spins
from gibbous.ising.target import Floats, Target, Words
from gibbous.runs import seeds
from gibbous.runs.budget import Budget, Listener
from gibbous.runs.workers import MAX_THREADS, available_cores

TIME_LIMIT = 60.0
MAX_CHAINS = 1 << 24
_MOST_ENERGIES = 1 << 20  # in one block


class Device(Protocol):
    """Holds ladders as words (groups, rungs, sites) and moves them on. `Cpu` documents the methods."""

    words_in_a_block: int

    @property
    def sweeps_for_a_draw(self) -> int: ...
    def load(self, words: Words) -> None: ...
    def words(self) -> Words: ...
    def write_rows(self, states: Any, draws: range, site_of: NDArray[np.int32], rows: Rows, first: int) -> None: ...
    def sweeps_in_a_piece(self, moves: Moves) -> float: ...
    def draw(self, betas: Floats, moves: Moves, clock: int, draws: int, keep: bool, measure: bool) -> Block: ...
    def cool(self, betas: Floats, clock: int) -> Floats: ...
    def add_spin_sums(self, states: Any, beta: float, anchors: Words, sums: Floats, extras: Floats) -> None: ...


@dataclass
class Run:
    """What the ensembles of one run share. The budget's count of sweeps is also the random generator's clock."""

    seed: int
    threads: int
    device: str
    budget: Budget
    ledger: Ledger

    @classmethod
    def begin(cls, target: Target, seed: int | None, threads: int | None, device: str, budget: Budget) -> "Run":
        """Check the options that all samplers take, and bill programming the model and its clamps."""
        if device not in ("cpu", "cuda"):
            raise InputError(f"device is {device!r}; it must be 'cpu' or 'cuda'")
        threads = min(available_cores() if threads is None else checks.whole("threads", threads, 1), MAX_THREADS)
        writes = 2 * target.model.n - len(target.free)
        return cls(seeds.resolve(seed), threads, device, budget, Ledger(writes=writes))


class Ensemble:
    """Independent chains, or ladders of them, from random states. Only those that are `searching` can `cool`."""

    def __init__(self, target: Target, chains: int, run: Run, *, searching: bool = False) -> None:
        self.target, self.chains, self.run = target, checks.whole("chains", chains, 1), run
        self.groups = -(-self.chains // LANES)
        if self.chains > MAX_CHAINS or 4 * self.groups * target.model.n > bits.MAX_BYTES:
            raise TooLarge(
                f"{self.chains:,} chains of {target.model.n:,} spins pass the limit of {MAX_CHAINS:,} chains or "
                f"{bits.MAX_BYTES >> 30} GiB; use fewer chains",
                chains=self.chains,
            )
        self.device = self._open_device(searching)
        self.load(self.random_words("start")[:, None])

    def _open_device(self, searching: bool) -> Device:
        key = seeds.key(self.run.seed, "kernels")
        if self.run.device == "cuda":
            from gibbous.ising.kernels.cuda import open_gpu

            return open_gpu(self.target.layout, self.chains, key)
        from gibbous.ising.kernels.cpu import Cpu

        return Cpu(self.target.paths, self.chains, key, self.run.threads, searching)

    def random_words(self, *purpose: str | int) -> Words:
        """Random states (groups, sites). More chains leave those of the first ones as they were."""
        size = self.groups * self.target.model.n
        raw = seeds.generator(self.run.seed, *purpose).bit_generator.random_raw(-(-size // 2))
        return np.asarray(raw).view(np.uint32)[:size].reshape(self.groups, -1)

    def load(self, words: Words) -> None:
        """Continue from words (groups, rungs, sites), with the clamped spins set to their values."""
        free = len(self.target.free)
        words = words.copy()
        words[:, :, free:] = np.where(self.target.held[self.target.layout.order[free:]] > 0, 0xFFFFFFFF, 0)
        self.device.load(words)

    def write(self, words: Words) -> None:
        """The same, billed as a write for each free spin of each chain."""
        self.load(words)
        self.run.ledger += Ledger(writes=self.chains * len(self.target.free))

    def start_from(self, states: ArrayLike) -> None:
        """Set one state for all chains, or one for each."""
        n = self.target.model.n
        spins = checks.spins("initial_states", states, n)
        if spins.shape[:-1] not in ((), (1,), (self.chains,)):
            raise InputError(
                f"initial_states has shape {spins.shape}; give one state, or one for each of {self.chains}"
            )
        rows = np.broadcast_to(bits.pack(spins), (self.chains, bits.pieces(n)))[:, None].copy()
        self.write(self.target.to_words(rows, 0, 1)[0][:, None])

    def coldest(self) -> Words:
        """The states (groups, sites) on the last rung. Looking is not billed."""
        return np.ascontiguousarray(self.device.words()[:, -1])

    def words_for(self, other: Target) -> Words:
        """The same in the site order of another target of this model."""
        return self.coldest()[:, self.target.site_of[other.layout.order]]

    def rows(self) -> Rows:
        """The same as rows (chains, 1, pieces)."""
        rows = bits.blank(self.chains, 1, self.target.model.n)
        self.target.write_rows(self.coldest()[None], rows)
        return rows

    def states(self) -> Spins:
        return bits.unpack(self.rows()[:, 0], self.target.model.n)

    def sweep(self, beta: float, sweeps: int) -> None:
        """Sweep plain chains, and look at nothing."""
        for _ in self.draws(np.array([beta]), Moves(1), sweeps, keep=False, measure=False):
            pass

    def cool(self, betas: Floats) -> Floats:
        """Give plain chains a sweep of the search at each β, and return their energies. Raises `Exhausted`."""
        budget, done = self.run.budget, 0
        while done < len(betas):
            clock = budget.sweeps
            sweeps = budget.take(min(len(betas) - done, max(1, int(self.device.sweeps_in_a_piece(Moves(1))))), 1)
            self.run.ledger += self._bill(1, Moves(sweeps), 1, read=done + sweeps == len(betas))
            energies, done = self.device.cool(betas[done : done + sweeps], clock), done + sweeps
        return energies.ravel()[: self.chains] + self.target.offset

    def draws(self, betas: Floats, moves: Moves, count: int, *, keep: bool, measure: bool) -> Iterator[Block]:
        """Take `count` draws in pieces short enough for Ctrl-C. Raises `Exhausted` when the budget ends."""
        budget, each = self.run.budget, moves.sweeps * moves.rounds
        piece = self.device.sweeps_in_a_piece(moves) / each
        if piece < 1 < moves.sweeps and len(betas) == 1 and not (moves.clusters or len(moves.flips.sites)):
            for _ in range(count):
                self.sweep(betas[0], each - 1)
                yield from self.draws(betas, Moves(1), 1, keep=keep, measure=measure)
            return
        if keep:
            piece = min(piece, self.device.words_in_a_block / (self.groups * self.target.model.n))
        if measure:
            piece = min(piece, _MOST_ENERGIES / (self.groups * len(betas) * LANES))
        while count:
            clock = budget.sweeps
            draws = budget.take(min(count, max(1, int(piece))), each)
            self.run.ledger += self._bill(len(betas), moves, draws, keep or measure)
            count -= draws
            if keep or measure:
                yield self.device.draw(betas, moves, clock, draws, keep, measure)
            else:
                self.device.draw(betas, moves._replace(sweeps=moves.sweeps * draws), clock, 1, keep, measure)

    def _bill(self, rungs: int, moves: Moves, draws: int, read: bool) -> Ledger:
        """Swaps need every rung's energy. A chip cannot make a flip or cluster move, so each is a read and a write."""
        states, n, free = draws * self.chains * rungs, self.target.model.n, len(self.target.free)
        moved = len(moves.flips.sites) + moves.clusters * free
        reads = n * (moves.rounds if rungs > 1 else read) + moved
        return Ledger(states * free * moves.sweeps * moves.rounds, states * reads, states * moved)

    def by_chain(self, lanes: NDArray[Any]) -> NDArray[Any]:
        """A block's measurements (draws, groups, rungs, lanes) as (rungs, draws, chains)."""
        draws, _, rungs, _ = lanes.shape
        return lanes.transpose(2, 0, 1, 3).reshape(rungs, draws, -1)[:, :, : self.chains]


def limited_budget(
    time_limit: float | None, max_sweeps: int | None, listener: Listener | None, usual_s: float = TIME_LIMIT
) -> Budget:
    """A count of sweeps alone has no time limit, so that it repeats a run on a slower machine too."""
    import_module("gibbous.ising.kernels.cpu")  # Like compiling, loading Numba is not the run's time.
    if time_limit is None:
        time_limit = usual_s if max_sweeps is None else math.inf
    most = math.inf if max_sweeps is None else checks.whole("max_sweeps", max_sweeps, 0)
    return Budget(checks.positive("time_limit", time_limit), most, listener)


def chain_count(chains: int | None, initial_states: ArrayLike | None, n: int) -> int:
    """The number given, else one for each of several starting states, else 64."""
    if chains is not None:
        return chains
    spins = None if initial_states is None else checks.spins("initial_states", initial_states, n)
    return len(spins) if spins is not None and spins.ndim == 2 else 64
