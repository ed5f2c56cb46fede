"""One suite for all five paths. Each is forced in turn, on models that would not choose it too."""

import hashlib
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import twin
from scipy.special import expit
from scipy.stats import binom, chisquare, norm
from truths import assert_near, boltzmann, energies_of, random_model

from gibbous import ising
from gibbous.ising import Model, Plan
from gibbous.ising.kernels import team
from gibbous.ising.kernels.paths.bits import Bits
from gibbous.ising.kernels.paths.choice import Paths
from gibbous.ising.kernels.paths.dense import Dense
from gibbous.ising.kernels.paths.lanes import Lanes
from gibbous.ising.kernels.paths.sites import Sites
from gibbous.ising.kernels.paths.thresholds import Thresholds
from gibbous.ising.kernels.sweep import prepare_rungs
from gibbous.ising.target import Target

NOISE = {
    Lanes: twin.in_lanes,
    Dense: twin.in_lanes,
    Sites: twin.across_sites,
    Bits: twin.by_bits,
    Thresholds: twin.by_thresholds,
}
every_path = pytest.mark.parametrize("path", NOISE)


@contextmanager
def forced(path):
    with patch.object(Paths, "choose", lambda self, *_: self._get(path.of)):
        yield


def whole_weights(shape, largest, unit=1.0, field=0.0, periodic=True):
    grid = ising.lattice(shape, weights="pm", periodic=periodic, seed=1)
    sizes = np.random.default_rng(1).integers(1, largest + 1, len(grid.J))
    return Model.from_edges(grid.n, grid.i, grid.j, grid.J * sizes * unit, field)


def twelve_decades():
    """Two huge weights cancel on spin 0 once its neighbours settle, and leave it to the small ones."""
    J = {(0, 1): 1e9, (0, 2): 1e9, (0, 3): 0.7, (3, 4): -0.4, (4, 5): 1e-3}
    return Model.from_ising({0: 0.2, 1: -3e9, 2: 3e9, 3: 0.1, 4: 0.0, 5: 0.5}, J)


TWIN_CASES = {
    "glass": (random_model(14, 1), 0.7, None),
    "clamped": (random_model(14, 2), 0.7, {3: 1, 9: -1}),
    "infinite temperature": (random_model(8, 3), 0.0, None),
    "frozen with ties": (ising.lattice((4, 4), weights="pm", seed=1), 1e300, None),
    "whole weights": (ising.lattice((3, 3, 3), weights="pm", field=1.0, seed=1), 0.3, None),
    "twelve decades": (twelve_decades(), 1.0, None),
    "dense": (ising.sk(90, seed=1), 3.0, None),
    "several runs": (ising.ring(600, weights="gaussian", seed=1), 1.0, None),
    "no couplings": (Model.from_edges(3, [], [], [], [0.0, 1.0, -2.0]), 1.0, None),
    "tangled": (random_model(150, 4, density=0.04), 0.8, {0: 1}),
    "rough sums": (ising.sk(160, seed=2), 1.0, None),
}
BIT_CASES = {
    "mirrored": (whole_weights((3, 4, 4), 1), 0.4, None),
    "mirrored, of degree 2, in several runs": (ising.ring(150, weights="pm", seed=1), 0.9, {7: 1}),
    "frozen with ties": (whole_weights((4, 4), 1), 1e300, None),
    "open edges in a field": (whole_weights((3, 3, 3), 1, 0.3, 0.17, periodic=False), 1.0, {13: -1}),
    "up to 3": (whole_weights((3, 3, 3), 3), 0.15, None),
    "up to 2": (whole_weights((3, 3, 3), 2, 0.25, -1.0), 0.6, None),
    "the top count": (Model.from_edges(7, [0] * 6, range(1, 7), [3, 3, 3, 3, 3, 2]), 0.07, None),
    "infinite temperature": (whole_weights((3, 3), 2), 0.0, None),
}


def cases_of(path):
    if path is Thresholds:
        cases = TWIN_CASES | {
            "degrees 3 to 6": (ising.lattice((4, 4, 4), weights="gaussian", periodic=False, seed=1), 1.0, None)
        }
        return {name: case for name, case in cases.items() if path.of(Target(case[0], case[2]).layout)}
    return BIT_CASES if path is Bits else TWIN_CASES


@pytest.mark.parametrize(("path", "case"), [(path, case) for path in NOISE for case in cases_of(path)])
def test_a_path_makes_the_same_draws_as_its_naive_twin(path, case):
    model, beta, clamp = cases_of(path)[case]
    chains, updates = (530, 60) if path is Bits else (37, 700)
    starts, sweeps = np.random.default_rng(0).choice([-1, 1], (chains, model.n)), max(2, updates // model.n)
    with forced(path):
        draws = ising.gibbs(model, beta, Plan(0, sweeps), initial_states=starts, clamp=clamp, seed=5)
        expected = twin.chains_of(NOISE[path], model, beta, starts, sweeps, 5, clamp)
    assert np.array_equal(draws.states, expected.reshape(-1, model.n))
    assert draws.energies == pytest.approx(energies_of(model, draws.states), rel=1e-14, abs=1e-12)


@pytest.mark.parametrize("beta", [0.0, 0.7, 30.0, 1e300])
def test_thresholds_are_the_rules_own(beta):
    layout = Target(ising.lattice((4, 4, 4), weights="gaussian", field=0.3, seed=2)).layout
    path = Thresholds.of(layout)
    constants = np.empty((1, path.constants_size), np.uint32)
    prepare_rungs(path, np.array([beta]), constants)
    high, low = np.moveaxis((constants.view(np.uint8) ^ 0x80).reshape(64, 4, 2, 16).astype(int), 2, 0)
    fields = layout.h[:, None] + layout.weight.reshape(64, 6) @ (2.0 * (np.arange(64) >> np.arange(6)[:, None] & 1) - 1)
    room = 65536 * expit(-2 * beta * fields) - (256 * high + low).reshape(64, 64)
    assert -1e-9 <= room.min() <= room.max() <= 1 + 1e-9


def small_models(path):
    if path is Bits:
        return [(ising.ring(8), 0.5), (whole_weights((3, 3), 1), 0.3), (whole_weights((3, 3), 3, field=0.4), 0.12)]
    return [(random_model(6, 4), 0.6), (random_model(6, 5), 0.0), (ising.ring(8), 0.5), (twelve_decades(), 1.0)]


@every_path
def test_states_follow_the_boltzmann_distribution(path):
    for model, beta in small_models(path):
        states, _, probabilities = boltzmann(model, beta)
        with forced(path):
            draws = ising.gibbs(model, beta, Plan(100, 50, thin=40), chains=1024 if path is Sites else 4096, seed=1)
        counts = np.bincount((draws.states > 0) @ (1 << np.arange(model.n))[::-1], minlength=len(states))
        possible = probabilities > 0
        assert not counts[~possible].any()
        assert chisquare(counts[possible], probabilities[possible] * len(draws)).pvalue > 1e-5


@every_path
@pytest.mark.parametrize("cost", [0.5, 3.5])
def test_chains_have_randomness_of_their_own(path, cost):
    # Each free spin has one clamped neighbour, so its draws are independent. The rare ones need the later tosses.
    n, chains = 100, 24 if path is Sites else 520
    star = Model.from_edges(n + 1, np.arange(n), np.full(n, n), 1.0)
    with forced(path):
        ups = ising.gibbs(star, cost, Plan(0, 1500), chains=chains, clamp={n: 1}, seed=2).states[:, :n] > 0
    ups, chance = ups.reshape(chains, -1).astype(np.float32), 1 / (1 + np.exp(2 * cost))
    assert abs(ups.mean(dtype=float) - chance) < norm.isf(1e-5) * np.sqrt(chance / ups.size)
    together, expected = (ups @ ups.T)[np.triu_indices(chains, 1)], chance**2 * ups.shape[1]
    least, most = binom.ppf([1e-4 / len(together), 1 - 1e-4 / len(together)], ups.shape[1], chance**2)
    assert least <= together.min() <= expected <= together.max() <= most


@every_path
@pytest.mark.parametrize("method", ["gibbs", "cluster", "tempering", "population"])
def test_every_method_runs_on_every_path(path, method):
    model, beta = whole_weights((3, 4), 2, field=0.3), 0.3 if method == "gibbs" else 0.7
    states, energies, p = boltzmann(model, beta)
    with forced(path):
        draws = ising.sample(model, beta, method=method, precision=0.02, seed=3)
    assert_near(draws.mean_spins(), p @ states)
    assert_near(draws.mean_energy(), p @ energies)


def fingerprint(**options):
    digest = hashlib.sha256()
    for path in NOISE:
        chains = {Bits: 1100, Sites: 3}.get(path, 70)
        for model, beta, clamp in cases_of(path).values():
            with forced(path):
                draws = ising.gibbs(model, beta, Plan(300, 20, 3), chains=chains, clamp=clamp, seed=6, **options)
            digest.update(draws.states.tobytes() + draws.energies.tobytes())
    draws = ising.gibbs(ising.lattice((16, 16), weights="gaussian", seed=1), 0.2, Plan(100, 100), seed=6, **options)
    digest.update(draws.marginals().value.tobytes())
    return digest.hexdigest()


def test_threads_change_nothing():
    assert fingerprint(threads=1) == fingerprint(threads=2) == fingerprint(threads=3)


def test_a_generic_cpu_with_bounds_checks_makes_the_same_draws():
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": os.environ["NUMBA_CACHE_DIR"] + "-generic",
    }
    command = [sys.executable, "-c", "import test_paths; print(test_paths.fingerprint())"]
    result = subprocess.run(command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == fingerprint(), result.stderr


@every_path
def test_threads_that_share_one_unit_change_nothing(path):
    model = ising.lattice((200, 201) if path is Sites else (90, 91), weights="pm", periodic=False, seed=1)
    if path is Dense:
        model = Model.from_edges(1300, *np.mgrid[:700, 700:1300].reshape(2, -1), np.sin(np.arange(420_000)) / 20)
    chains = 2 if path is Sites else 20
    with (
        forced(path),
        patch.object(team, "_PIECE_NS", 1e3),
        patch.object(team, "share_out", wraps=team.share_out) as used,
    ):
        alone, *others = (
            ising.gibbs(model, 0.6, Plan(60, 2, 40), chains=chains, seed=7, threads=threads) for threads in (1, 2, 5)
        )
    assert used.called
    assert all(np.array_equal(alone.states, other.states) for other in others)


@pytest.mark.parametrize(
    ("model", "chains", "path"),
    [
        (ising.lattice((40, 40), weights="gaussian", seed=1), 1024, Thresholds),
        (ising.lattice((40, 40), weights="pm", seed=1), 64, Thresholds),
        (ising.z1_grid(20, 20), 64, Lanes),
        (ising.lattice((40, 40), weights="pm", seed=1), 1024, Bits),
        (whole_weights((6, 6, 6), 2, 0.5, 0.1), 1024, Bits),
        (whole_weights((6, 6, 6), 8), 1024, Thresholds),
        (ising.lattice((40, 40), weights="gaussian", seed=1), 1, Sites),
        (ising.sk(200, seed=1), 1, Dense),
        (ising.sk(20, seed=1), 64, Lanes),
    ],
)
def test_the_model_and_the_chains_choose_the_path(model, chains, path):
    assert type(Target(model).paths.choose(chains, 1)) is path
