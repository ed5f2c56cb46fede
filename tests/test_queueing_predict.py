"""`predict` and `simulate`, against Markov chains solved by brute force, closed forms and another simulator."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import queue_truth
from scipy import optimize, special, stats

from gibbous import InputError, NotConverged, TooLarge, queueing
from gibbous.stats import lopsided

DEMANDS = {"a": 0.3, "b": 0.05, "c": 0.8}
MIX = {"a": 3, "b": 6, "c": 1}
SURE = 4.5
"""Standard errors. Chance passes this once in 150,000 comparisons."""


def chain(demands, arrivals, states, cores):
    """The mean queues and throughputs of a sharing station, from its balance equations."""
    places, size = {state: k for k, state in enumerate(states)}, len(demands)
    moves, served = np.zeros((len(states), len(states))), np.zeros((len(states), size))
    for (state, row), k in itertools.product(places.items(), range(size)):
        served[row, k] = state[k] * min(1, cores / max(sum(state), 1)) / demands[k]
        for step, rate in ((1, arrivals(state, k)), (-1, served[row, k])):
            if (other := (*state[:k], state[k] + step, *state[k + 1 :])) in places:
                moves[row, places[other]] += rate
                moves[row, row] -= rate
    moves[:, 0] = 1
    chances = np.linalg.solve(moves.T, np.eye(len(states))[0])
    return chances @ np.array(states), chances @ served


def assert_matches(found, queues, throughput, demands, cores):
    assert [*found.throughput.values()] == pytest.approx(throughput, rel=1e-9)
    assert [*found.response_s.values()] == pytest.approx(queues / throughput, rel=1e-9)
    assert [*found.class_utilization.values()] == pytest.approx(throughput * demands / cores, rel=1e-9)
    assert found.utilization == pytest.approx(throughput @ demands / cores, rel=1e-9)
    assert found.mean_response_s == pytest.approx(queues.sum() / throughput.sum(), rel=1e-9)


@pytest.mark.parametrize("cores", [1, 2, 5])
@pytest.mark.parametrize("scale", [1e-5, 0.1, 1.0, 100.0])
def test_closed_populations_match_their_chains(cores, scale):
    demands, users, think = np.array([*DEMANDS.values()]), (3, 5, 2), scale * np.array([1.5, 0.4, 3.0])
    states = list(itertools.product(*(range(n + 1) for n in users)))
    found = queueing.predict(DEMANDS, dict(zip("abc", users, strict=True)), dict(zip("abc", think, strict=True)), cores)
    assert_matches(found, *chain(demands, lambda n, k: (users[k] - n[k]) / think[k], states, cores), demands, cores)
    states, mix = [n for n in itertools.product(range(8), repeat=3) if sum(n) <= 7], (0.3, 0.6, 0.1)
    found = queueing.predict(DEMANDS, 7, scale, cores, mix=MIX)
    assert_matches(found, *chain(demands, lambda n, k: (7 - sum(n)) * mix[k] / scale, states, cores), demands, cores)


@pytest.mark.parametrize("cores", [1, 3])
def test_open_arrivals_match_their_chain(cores):
    demands, rates = np.array([0.3, 0.05]), np.array([0.7, 2.0]) * cores
    states = [n for n in itertools.product(range(32), repeat=2) if sum(n) < 32]
    found = queueing.predict({"a": 0.3, "b": 0.05}, rates={"a": rates[0], "b": rates[1]}, cores=cores)
    assert_matches(found, *chain(demands, lambda _, k: rates[k], states, cores), demands, cores)


@pytest.mark.parametrize("load", [0.001, 0.9, 1.0, 1.1, 500.0])
def test_5000_users_on_64_cores_match_the_birth_death_solution(load):
    think, m = 5000 * 0.02 / (64 * load), np.arange(5001)
    chances = special.softmax(np.append(0, np.cumsum(np.log((5000 - m[:-1]) * 0.02 / think / np.minimum(m[1:], 64)))))
    throughput = chances @ np.minimum(m, 64) / 0.02
    for users in ({"a": 5000, "b": 0, "c": 0}, {"a": 3000, "b": 1999, "c": 1}):
        found = queueing.predict(dict.fromkeys("abc", 0.02), users, think, 64)
        assert found.total_throughput == pytest.approx(throughput, rel=1e-9)
        assert found.response_s["a"] == pytest.approx(chances @ m / throughput, rel=1e-9)


@pytest.mark.parametrize("think", [(0, 0), (0, 2), (Fraction(1, 10**9), 50)])
@pytest.mark.parametrize(("users", "cores"), [((3, 4), 2), ((2, 30), 8), ((2, 520), 1)])
def test_users_who_never_pause_match_exact_fractions(think, users, cores):
    demands, sums = (Fraction(3, 10), Fraction(1, 20)), np.zeros(5, object)
    for n in itertools.product(*(range(each + 1) for each in users)):
        weight = Fraction(special.perm(sum(n), max(sum(n) - cores, 0), exact=True), cores ** max(sum(n) - cores, 0))
        for k in range(2):
            weight *= special.comb(users[k], n[k], exact=True) * demands[k] ** n[k] * think[k] ** (users[k] - n[k])
        speed = Fraction(cores, max(sum(n), cores))
        sums += [weight * each for each in (1, *n, n[0] * speed / demands[0], n[1] * speed / demands[1])]
    means = (sums[1:] / sums[0]).astype(float)
    given = (dict(enumerate(map(kind, each))) for kind, each in ((float, demands), (int, users), (float, think)))
    assert_matches(queueing.predict(*given, cores), means[:2], means[2:], np.array(demands, float), cores)


def test_an_open_load_past_capacity_is_unstable_and_says_from_where():
    for rate in (8.0, 100.0):
        found = queueing.predict({"a": 0.5, "b": 0.125}, rates=rate, mix={"a": 1, "b": 2}, cores=2, percentiles=[95])
        assert not found.stable
        assert found.saturation_rate == pytest.approx(8.0)
        assert found.response_s["a"] == found.overall_percentiles_s[95] == np.inf
    with pytest.raises(NotConverged, match="too near saturation"):
        queueing.predict({"a": 1.0}, rates=0.9999, percentiles=[95])


def test_a_class_with_no_requests_has_no_response_time_and_changes_nothing():
    for load in ({"users": {"a": 4, "b": 0, "c": 2}, "think_s": 1.0}, {"rates": {"a": 1.0, "b": 0.0, "c": 0.2}}):
        found = queueing.predict(DEMANDS, **load, percentiles=[50], precision=0.1)
        fewer = {key: {"a": x["a"], "c": x["c"]} if isinstance(x, dict) else x for key, x in load.items()}
        assert found.mean_response_s == pytest.approx(queueing.predict({"a": 0.3, "c": 0.8}, **fewer).mean_response_s)
        assert found.throughput["b"] == 0
        assert np.isnan([found.response_s["b"], found.percentiles_s[50]["b"]]).all()
        assert 1 not in queueing.simulate(DEMANDS, **load, requests=1000).class_index


def near(estimate, truth):
    return abs(estimate.value - truth) < SURE * estimate.stderr


@pytest.mark.parametrize("cv", [None, 0.0, 1.5])
def test_a_queue_with_unequal_demands_matches_pollaczek_and_khinchine(cv):
    rates = {"a": 0.6, "b": 2.0, "c": 0.4}
    found = queueing.predict(DEMANDS, rates=rates, discipline="fcfs", cv=cv, seed=1).estimates
    wait = sum(rates[k] * DEMANDS[k] ** 2 for k in rates) * (1 + (1 if cv is None else cv**2)) / (2 * (1 - 0.6))
    assert found.method == "simulation"
    assert all(near(found.response_s[k], wait + DEMANDS[k]) for k in rates)
    assert found.mean_response_s.stderr < 0.05 * found.mean_response_s.value


def test_a_class_that_a_run_may_miss_is_waited_for_or_refused():
    def found(rate, demand_s):
        return queueing.predict({"a": 0.001, "b": demand_s}, rates={"a": 300, "b": rate}, discipline="fcfs", seed=1)

    assert near(found(0.003, 0.1).estimates.response_s["a"], 0.001 + (3e-4 + 3e-5) / (1 - 0.3003))
    with pytest.raises(NotConverged):
        found(1e-4, 1.0)


def test_percentiles_of_a_plain_queue_are_exponential():
    found = queueing.predict({"a": 0.1}, rates=7.0, discipline="fcfs", percentiles=[50, 99], seed=2).estimates
    assert found.method == "exact"
    assert found.warm_up > 0
    assert all(near(found.overall_percentiles_s[p], -np.log(1 - p / 100) / 3) for p in (50, 99))


def test_constant_demands_that_never_wait_have_one_percentile():
    found = queueing.predict({"a": 0.1, "b": 0.3}, {"a": 2, "b": 1}, 1.0, 4, cv=0, percentiles=[50, 99]).estimates
    assert found.overall_percentiles_s[50].covers(0.1)
    assert found.overall_percentiles_s[99].ci95 == pytest.approx((0.3, 0.3), rel=1e-4)


@pytest.mark.parametrize("fcfs", [False, True])
def test_percentiles_agree_with_another_simulator(fcfs):
    trace = queue_truth.simulate([0.01, 0.04], 0.9, cores=3, kind="shared", cv=1.5, fcfs=fcfs, n=1_000_000)
    options = {"mix": {0: 1, 1: 1}, "cv": 1.5, "discipline": "fcfs" if fcfs else "ps", "percentiles": [95], "seed": 3}
    found = queueing.predict({0: 0.01, 1: 0.04}, 20, 20 * 0.025 / 2.7, 3, **options).estimates.percentiles_s[95]
    for k in range(2):
        assert (
            abs(found[k].value - np.percentile((trace.end - trace.start)[trace.group == k], 95)) < 6 * found[k].stderr
        )


def test_a_percentile_of_many_users_past_the_knee_is_that_of_their_exact_queue():
    """A request is far shorter than the queue's memory, so it is its demand stretched by the queue that it meets."""
    m = np.arange(1, 5001)
    chances = special.softmax(np.cumsum(np.log((5001 - m) * 1.1 / 5000)))
    truth = optimize.brentq(lambda s: chances @ np.exp(-s / (0.01 * m)) - 0.05, 1, 100)
    found = queueing.predict({"a": 0.01}, 5000, 50 / 1.1, percentiles=[95], seed=1).estimates
    assert near(found.overall_percentiles_s[95], truth)
    assert found.requests < 1_000_000


def test_simulated_intervals_cover_the_exact_means():
    exact, system = queueing.predict({"a": 0.02}, 20, 0.6), {"method": "simulation", "precision": 1.0}
    found = [queueing.predict({"a": 0.02}, 20, 0.6, **system, seed=seed).estimates for seed in range(120)]
    for name in ("mean_response_s", "total_throughput"):
        hits = sum(getattr(each, name).covers(getattr(exact, name)) for each in found)
        assert stats.binomtest(hits, 120, 0.95).pvalue > 1e-4


@pytest.mark.parametrize("discipline", ["ps", "fcfs"])
@pytest.mark.parametrize("load", [{"users": 12, "think_s": 1.0}, {"rates": 7.0}, {"rates": 12.0}])
def test_a_replay_of_a_simulated_log_gives_back_each_demand(discipline, load):
    samples = dict.fromkeys("abc", (1.0, 3.0))
    log = queueing.simulate(
        DEMANDS, cores=2, requests=70_000, seed=1, mix=MIX, discipline=discipline, samples_s=samples, **load
    )
    inner = (log.arrival_s > 200) & (log.arrival_s < 0.1 * log.arrival_s.max())
    sizes = (queueing.request_demands(log, 2, discipline) / np.array([*DEMANDS.values()])[log.class_index])[inner]
    assert len(log) == 70_000
    assert np.abs(np.abs(sizes - 1) - 0.5).max() < 1e-4
    assert abs(sizes.mean() - 1) < SURE * 0.5 / np.sqrt(len(sizes))


def test_a_seed_fixes_the_log_and_users_have_ids():
    first, again, other = (queueing.simulate(DEMANDS, 9, 0.0, mix=MIX, requests=500, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.response_s, again.response_s)
    assert not np.array_equal(first.response_s, other.response_s)
    assert set(first.user_index) == set(range(9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "there is no load"),
        ({"users": 5, "think_s": 1.0}, "needs mix"),
        ({"users": 5, "mix": MIX}, "think time"),
        ({"users": {"a": 1, "b": 1}, "think_s": 1.0}, "leaves out the class 'c'"),
        ({"users": MIX, "think_s": {"a": 1.0}}, "leaves out the class 'b'"),
        ({"users": dict.fromkeys("abc", 0), "think_s": 1.0}, "there is no load"),
        ({"users": MIX, "think_s": -1.0}, "think_s is -1.0"),
        ({"users": MIX, "think_s": 1.0, "mix": MIX}, "already fix the mix"),
        ({"users": 2.5, "think_s": 1.0, "mix": MIX}, "whole number"),
        ({"rates": MIX, "think_s": 1.0}, "give one"),
        ({"rates": MIX | {"d": 1}}, "names 'd'"),
        ({"rates": MIX | {"a": np.nan}}, r"rates\['a'\] is nan"),
        ({"rates": 1.0, "mix": dict.fromkeys("abc", 0)}, "share above 0"),
        ({"rates": MIX, "cores": 0}, "cores is 0"),
        ({"rates": MIX, "discipline": "lifo"}, "ps, fcfs"),
        ({"rates": MIX, "samples_s": dict.fromkeys("abc", (1, -1, 5))}, "each 0 or more"),
    ],
)
def test_bad_input_is_named(options, message):
    for function in (queueing.predict, queueing.simulate):
        with pytest.raises(InputError, match=message):
            function(DEMANDS, **options)


def test_limits_are_refused_at_once():
    with pytest.raises(InputError, match="such as 95"):
        queueing.predict({"a": 0.1}, rates=1.0, percentiles=[0.95])
    with pytest.raises(TooLarge):
        queueing.simulate({"a": 0.1}, 10**6, 1.0)
    with pytest.raises(TooLarge):
        queueing.simulate({"a": 0.1}, rates=1.0, requests=10**12)


def test_errors_join_on_each_side_apart():
    band = lopsided.joined(
        np.array([2.0, 2.0]), [(np.exp(-0.3), np.array([np.exp(0.6), np.inf])), (np.exp(0.8), np.exp(-0.4))]
    )
    assert band == pytest.approx(2 * np.exp([[0, 0], [-0.5, -0.5], [1, np.inf]]))
    assert lopsided.Lopsided.of(band, 10, "ab")["a"].rescaled(-1).ci95 == pytest.approx((-2 * np.e, -2 * np.exp(-0.5)))
