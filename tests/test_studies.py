import enum
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import gibbous
from gibbous import InputError, NotConverged, TooLarge, ising
from gibbous.stats import shots


def chain(seed):
    return ising.lattice((7,), weights="gaussian", periodic=False, seed=seed)


def test_disorder_averages_match_the_integrals_over_an_open_chains_bonds():
    def over_a_bond(f):
        return integrate.quad(lambda J: f(J) * stats.norm.pdf(J), -9, 9)[0]

    found = ising.study(map(chain, range(60)), 0.7, seed=1, observables={"one": lambda s: (s[:, 0] * s[:, 1]) ** 2})
    energy, heat = found.average("energy"), found.average("specific_heat")
    limit = stats.t.isf(1e-4 / 2, 59)  # a false-alarm rate of 10⁻⁴ each
    assert abs(energy.value + 6 * over_a_bond(lambda J: J * np.tanh(0.7 * J))) < limit * energy.stderr
    assert abs(heat.value - 6 / 7 * over_a_bond(lambda J: (0.7 * J / np.cosh(0.7 * J)) ** 2)) < limit * heat.stderr
    assert energy.stderr > 5 * max(row.estimates["energy"].stderr for row in found.rows)
    assert found.average("one").value == pytest.approx(1)

    row = found.rows[17]
    again = ising.sample(chain(17), 0.7, seed=row.seed, max_sweeps=row.sweeps)
    assert (again.mean_energy().value, again.model.fingerprint) == (row.estimates["energy"].value, row.fingerprint)


def test_the_interval_of_an_average_holds_for_skewed_disorder():
    rng, hits = np.random.default_rng(1), 0
    for _ in range(1000):
        values = rng.exponential(size=40) + rng.normal(0, 0.3, 40)
        hits += shots.mean_of_estimates("x", values, np.full(40, 0.3), "models").covers(1.0)
    assert stats.binomtest(hits, 1000, 0.95, alternative="less").pvalue > 1e-4


def test_a_few_models_give_a_table_and_no_average():
    found = ising.study({"a": chain(1), "b": chain(2)}, 0.5, log_z=True, seed=1)
    assert abs(found.rows[1].estimates["log_z"].value - ising.exact(chain(2), 0.5).log_z().value) < 0.25
    with pytest.raises(NotConverged, match="needs 30; take more models"):
        found.average("energy")


def test_any_labels_and_names_will_do(tmp_path):
    up, down = enum.Enum("Site", "up down")
    assert not ising.study([ising.Model.from_ising({up: 0.3}, {(up, down): 1.0})], 0.5, seed=1).refused
    found = ising.study({Path("a.csv"): chain(1)}, 0.5, seed=1, chains=np.int64(32), checkpoint=tmp_path / "run")
    assert found.rows[0].name == Path("a.csv")
    found.save(tmp_path / "result")
    assert gibbous.load(tmp_path / "result").rows[0].name == gibbous.resume(tmp_path / "run").rows[0].name == "a.csv"


def test_a_model_that_is_too_large_is_listed_as_refused():
    found = ising.study([chain(1)], 0.5, chains=1 << 25)
    assert len(found.refused) == 1
    with pytest.raises(TooLarge, match="1 of 1 models were refused"):
        found.average("energy")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "is empty"),
        (chain(1), {}, "must be a sequence"),
        ([chain(1), "file.csv"], {}, "model 1 is 'file.csv'"),
        ([chain(1)], {"observables": {"energy": len}}, "a name of its own"),
        ({"odd": chain(1)}, {"observables": {"all": lambda s: s}}, "model 'odd': the observable gave"),
        ([chain(1)], {"chains": 0}, "chains is 0"),
    ],
)
def test_bad_studies_are_named(models, options, message):
    with pytest.raises(InputError, match=message):
        ising.study(models, 1.0, **options)
