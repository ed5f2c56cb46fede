"""The clockless chip against enumeration. Statistical tests fail by chance about once in 1,000 runs."""

import math

import numpy as np
import pytest

from gibbous import InputError, ising

GLASS = ising.Model.from_edges(6, [0, 1, 2, 3, 4, 5, 0], [1, 2, 3, 4, 5, 0, 3], [-1, 1, -0.5, 0.8, -1, -1, 0.6], h=0.2)


@pytest.mark.parametrize("clamp", [None, {2: -1}])
def test_with_no_delay_it_follows_the_model(clamp):
    draws, exact = ising.clockless(GLASS, 0.6, clamp=clamp, seed=1), ising.enumerate_states(GLASS, 0.6, clamp=clamp)
    assert abs(draws.mean_energy().value - exact.mean_energy().value) < 4.5 * draws.mean_energy().stderr
    assert (abs(draws.marginals().value - exact.marginals().value) <= 4.5 * draws.marginals().stderr).all()
    assert draws.certificate().passed


def test_with_a_long_delay_the_certificate_fails():
    assert not ising.clockless(GLASS, 0.6, delay=5, seed=1).certificate().passed


def test_the_ledger_counts_a_poisson_number_of_updates_and_threads_change_nothing():
    one, two = (ising.clockless(GLASS, 0.6, delay=0.5, draws=4000, thin=2, chains=4, seed=1, threads=n) for n in (1, 2))
    due = 4 * 6 * 8200
    assert 0 < abs(one.ledger.updates - due) < 4.5 * math.sqrt(due)
    assert (one.ledger.reads, one.ledger.writes, one.states.shape) == (4 * 4000 * 6, 4 * 6, (16_000, 6))
    assert (np.array_equal(one.states, two.states), one.ledger) == (True, two.ledger)


@pytest.mark.parametrize("options", [{"delay": -1}, {"delay": math.nan}, {"draws": 0}, {"thin": 0.5}, {"threads": 0}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ising.clockless(GLASS, 1.0, **options)
