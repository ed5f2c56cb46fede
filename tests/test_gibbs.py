import numpy as np
import pytest
from truths import assert_near, boltzmann, one_hot, onsager_energy, random_model

from gibbous import InputError, NotConverged, TooLarge, ising
from gibbous.ising import Ledger, Model, Plan


@pytest.mark.parametrize("chains", [1, 5, 64, 100])
def test_estimates_match_enumeration(chains):
    model = random_model(9, 6)
    states, energies, p = boltzmann(model, 0.4)
    draws = ising.gibbs(model, 0.4, Plan(100, 200_000 // chains), chains=chains, seed=2)
    m = states.mean(axis=1)
    assert_near(draws.mean_spins(), p @ states)
    assert_near(draws.marginals(), p @ (states > 0))
    assert_near(draws.mean_energy(), p @ energies)
    assert_near(draws.magnetization(), p @ m)
    assert_near(draws.correlation(2, 7), p @ (states[:, 2] * states[:, 7]))
    assert_near(draws.expectation(lambda s: s[:, :3].prod(axis=1)), p @ states[:, :3].prod(axis=1))
    assert_near(draws.specific_heat(), 0.4**2 * (p @ energies**2 - (p @ energies) ** 2) / 9)
    assert_near(draws.susceptibility(), 0.4 * 9 * (p @ m**2 - (p @ m) ** 2))
    assert_near(draws.binder_cumulant(), 1 - p @ m**4 / (3 * (p @ m**2) ** 2))


@pytest.mark.parametrize("beta", [0.3, 0.6])
def test_the_square_ferromagnet_follows_onsager(beta):
    draws = ising.gibbs(ising.lattice((48, 48)), beta, Plan(300, 600), initial_states=np.ones(48 * 48), seed=3)
    assert_near(draws.mean_energy(), 48 * 48 * onsager_energy(beta))
    assert_near(draws.magnetization(), max(0.0, 1 - np.sinh(2 * beta) ** -4) ** 0.125)


def test_clamped_spins_are_exact_and_condition_the_others():
    model = random_model(8, 7)
    states, _, p = boltzmann(model, 0.5)
    p = p * (states[:, 1] == 1) * (states[:, 6] == -1)
    draws = ising.gibbs(model, 0.5, Plan(50, 1000), clamp={1: 1, 6: 0}, seed=4)
    assert_near(draws.mean_spins(), p @ states / p.sum())
    assert (draws.mean_spin(6).value, draws.mean_spin(6).stderr) == (-1, 0)
    assert draws.correlation(6, 0).value == -draws.mean_spin(0).value


def test_every_spin_may_be_clamped():
    draws = ising.gibbs(ising.ring(3), 1.0, Plan(5, 10), clamp={0: 1, 1: 1, 2: -1}, seed=1)
    assert draws.marginals().value.tolist() == [1, 1, 0]
    assert draws.mean_energy().covers(1.0)
    assert draws.ledger.updates == 0


def test_a_chain_does_not_depend_on_the_other_chains_or_on_the_plan():
    model = random_model(10, 8)
    few = ising.gibbs(model, 0.5, Plan(4, 5, thin=2), chains=3, seed=7).states.reshape(3, 5, 10)
    many = ising.gibbs(model, 0.5, Plan(0, 14), chains=90, seed=7).states.reshape(90, 14, 10)
    assert np.array_equal(few, many[:3, 5::2])


def test_a_fresh_seed_is_recorded_and_repeats_the_run():
    first, second = (ising.gibbs(ising.ring(20), 0.5, Plan(1, 5)) for _ in range(2))
    assert not np.array_equal(first.states, second.states)
    assert np.array_equal(first.states, ising.gibbs(ising.ring(20), 0.5, Plan(1, 5), seed=first.seed).states)


def test_the_ledger_counts_exactly():
    model, plan = ising.ring(10), Plan(7, 5, thin=3)
    assert plan.sweeps == 22
    assert ising.gibbs(model, 1.0, plan, chains=3).ledger == Ledger(10 * 22 * 3, 10 * 5 * 3, 10)
    held = ising.gibbs(model, 1.0, plan, chains=70, clamp={0: 1, 1: 1}, initial_states=np.ones(10), threads=2)
    assert held.ledger == Ledger(8 * 22 * 70, 10 * 5 * 70, 10 + 2 + 8 * 70)


def test_two_modes_are_refused_but_the_facts_remain():
    draws = ising.gibbs(ising.lattice((10, 10), field=0.006), 0.9, Plan(500, 500), seed=8)
    for claim in (draws.marginals, draws.mean_energy, draws.magnetization, draws.specific_heat):
        with pytest.raises(NotConverged, match=r"disagree.*ising\.sample"):
            claim()
    assert draws.best()[1] == pytest.approx(-200.6)


def test_stuck_one_hot_groups_are_refused():
    with pytest.raises(NotConverged):
        ising.gibbs(one_hot(3, 4, 1e12, 1), 1.0, Plan(100, 100), seed=9).marginals()


def test_a_missing_burn_in_is_refused():
    with pytest.raises(NotConverged, match="drifts"):
        ising.gibbs(ising.lattice((32, 32)), 0.3, Plan(0, 300), initial_states=np.ones(1024), seed=10).mean_energy()


def test_a_spin_that_never_moved_keeps_room_for_an_unseen_state():
    frozen = ising.gibbs(ising.lattice((4, 4)), 50.0, Plan(10, 500), initial_states=np.ones(16), seed=11)
    spin = frozen.marginals()[0]
    assert (spin.value, spin.tau_int, spin.ess) == (1.0, np.inf, 64)
    assert spin.covers(1 - 3 / 64)
    assert frozen.mean_energy().stderr > 0
    striped = ising.gibbs(ising.lattice((4, 4)), 50.0, Plan(10, 500), initial_states=np.repeat([1, -1], 8), chains=1)
    assert striped.mean_energy().covers(-32)

    beside_a_free_spin = Model.from_ising({0: -20.0, 2: 0.3}, {(0, 1): -30.0})
    spin = ising.gibbs(beside_a_free_spin, 1.0, Plan(10, 500), initial_states=[1, 1, 1], seed=11).marginals()[1]
    assert spin.tau_int == np.inf
    assert spin.ess > 1000
    assert spin.ci95[0] < 1 - 3 / (64 * 500)


def test_a_single_chain_says_what_it_cannot_show():
    draws = ising.gibbs(ising.ring(8), 0.5, Plan(10, 3000), chains=1, seed=12)
    assert "cannot show modes" in repr(draws)
    assert (draws.mean_spins().tau_int >= draws.agreement.chain_tau).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": -1.0}, "beta is -1.0"),
        ({"beta": float("nan")}, "beta is nan"),
        ({"plan": (1, 2)}, "plan is"),
        ({"chains": 0}, "chains is 0"),
        ({"threads": 0}, "threads is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"device": "tpu"}, "device is 'tpu'"),
        ({"clamp": {"x": 1}}, "no variable 'x'"),
        ({"clamp": {0: 2}}, "is 2"),
        ({"initial_states": [1, 1]}, "4 spins"),
        ({"initial_states": np.ones((3, 4)), "chains": 5}, "each of 5"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ising.gibbs(**{"model": ising.ring(4), "beta": 1.0, "plan": Plan(1, 1)} | options)


def test_a_plan_too_large_to_keep_is_refused_at_once():
    with pytest.raises(TooLarge, match="GiB"):
        ising.gibbs(ising.ring(1000), 1.0, Plan(0, 10**9))
