import enum
import hashlib
import os
import pickle
import struct
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saved_samples import fit, queue

import gibbous
from gibbous import InputError, NotConverged, NotDistributional, Refused, events, ising
from gibbous.runs import archive, records

GLASS = ising.lattice((4, 4), weights="gaussian", field=0.2, seed=1)
LABELLED = ising.Model.from_qubo({("a", ("b", 1)): 2.0, (("b", 1), frozenset({3})): -1.0, (2**70, "\udc80"): 0.5})
QUESTIONS = {
    "marginals": lambda s: s.marginals(),
    "energy": lambda s: s.mean_energy(),
    "heat": lambda s: s.specific_heat(),
    "pair": lambda s: s.correlation(*s.model.variables[:2]),
    "expectation": lambda s: s.expectation(lambda states: states[:, 0] * states[:, 2]),
    "log_z": lambda s: s.log_z(),
    "certificate": lambda s: repr(s.certificate()),
}
SETS = {
    "plain": lambda: ising.sample(GLASS, 0.4, seed=1, clamp={5: -1}),
    "tempered": lambda: ising.sample(GLASS, 2.0, seed=1, log_z=True),
    "population": lambda: ising.sample(GLASS, 1.0, seed=1, method="population"),
    "planned": lambda: ising.gibbs(LABELLED, 0.5, ising.Plan(20, 200), seed=1),
    "no draws": lambda: ising.gibbs(GLASS, 0.5, ising.Plan(2, 0), seed=1),
    "stopped": lambda: ising.sample(GLASS, 2.0, seed=1, max_sweeps=5),
    "search": lambda: ising.solve(ising.sk(40, seed=1), max_sweeps=100, seed=1),
    "enumerated": lambda: ising.enumerate_states(LABELLED, 1.0),
}


def answer(question, draws):
    try:
        return records.digest(question(draws))
    except Refused as refusal:
        return type(refusal), str(refusal), repr(refusal.figures)


def reopened(result, tmp_path):
    result.save(tmp_path / "result")
    return gibbous.load(tmp_path / "result")


@pytest.mark.parametrize("kind", SETS)
def test_a_loaded_set_answers_and_refuses_as_it_did(kind, tmp_path):
    draws = SETS[kind]()
    loaded = reopened(draws, tmp_path)
    for fact in ("provenance", "ledger", "seed", "sweeps", "method", "tried", "clamp"):
        assert getattr(loaded, fact) == getattr(draws, fact)
    assert (loaded.model.variables, loaded.model.vartype) == (draws.model.variables, draws.model.vartype)
    assert loaded.model.fingerprint == draws.model.fingerprint
    assert np.array_equal(loaded.states, draws.states)
    assert np.array_equal(loaded.energies, draws.energies)
    for question in QUESTIONS.values():
        assert answer(question, loaded) == answer(question, draws)


@pytest.mark.parametrize(("kind", "refusal"), [("search", NotDistributional), ("stopped", NotConverged)])
def test_saving_launders_nothing(kind, refusal, tmp_path):
    draws = SETS[kind]()
    for copy in (reopened(draws, tmp_path), pickle.loads(pickle.dumps(draws))):
        with pytest.raises(refusal):
            copy.marginals()


def test_the_fingerprint_tells_weights_and_labels_apart():
    def pair(weight, label):
        return ising.Model.from_ising({"a": -0.0}, {("a", label): weight}).fingerprint

    assert pair(1.0, "b") == ising.Model.from_ising({}, {("a", "b"): 1}).fingerprint
    assert len({pair(1.0, "b"), pair(np.nextafter(1, 2), "b"), pair(1.0, 1), pair(1.0, "1")}) == 4


@pytest.mark.parametrize(
    ("labels", "plain"),
    [
        (np.arange(2), (0, 1)),
        (np.array(["a", "bc"]), ("a", "bc")),
        (map(namedtuple("Site", "x y"), np.arange(2), (0.5, 1.5)), ((0, 0.5), (1, 1.5))),
        (enum.StrEnum("Site", "up down"), ("up", "down")),
        (enum.IntEnum("Site", "up down"), (1, 2)),
    ],
)
def test_labels_that_equal_plain_ones_are_saved_and_have_their_fingerprint(labels, plain, tmp_path):
    model, twin = (ising.Model.from_edges(2, [0], [1], 1.0, variables=each) for each in (labels, plain))
    loaded = reopened(ising.enumerate_states(model, 1.0), tmp_path)
    assert loaded.model.variables == plain
    assert loaded.model.fingerprint == model.fingerprint == twin.fingerprint


@pytest.mark.parametrize("method", ["accounting", "gibbs"])
def test_a_loaded_fit_keeps_its_joint_error(method, tmp_path):
    found = fit(method)
    loaded = reopened(found, tmp_path)
    assert records.digest(loaded) == records.digest(found)
    assert np.array_equal(loaded.joint.covariance, found.joint.covariance)
    if method == "gibbs":
        assert np.array_equal(loaded.conditional("a").probabilities, found.conditional("a").probabilities)


def test_loaded_replications_keep_their_shots_and_need_no_code(tmp_path):
    colour = enum.Enum("Colour", "RED")
    ran = events.replicate(queue, 40, params={"note": colour.RED}, versus={"gap": 12}, seed=1)
    loaded = reopened(ran, tmp_path)
    assert (loaded.outcomes, loaded.baseline.outcomes) == (ran.outcomes, ran.baseline.outcomes)
    assert loaded["wait"].ci95 == ran["wait"].ci95
    assert (loaded.job.seed, loaded.job.params) == (1, {"gap": 12, "note": repr(colour.RED)})


hashable = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary(),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3),
    max_leaves=6,
)


@given(st.recursive(hashable, lambda inner: st.lists(inner) | st.dictionaries(hashable, inner), max_leaves=8))
def test_values_come_back_equal(value):
    assert records.unpack(records.pack(value)) == value


@pytest.mark.parametrize(
    "label", [int, np.uint8, lambda k: 2**62 * k, lambda k: (k, ("a", np.int32(k))), lambda k: (k,) * (k % 3)]
)
def test_many_labels_of_one_form_keep_their_types(label):
    labels = tuple(map(label, range(100)))
    assert repr(records.unpack(records.pack(labels))) == repr(labels)


def test_arrays_keep_their_type_shape_and_order(tmp_path):
    arrays = [np.arange(6, dtype=">i2").reshape(2, 3).T, np.zeros((0, 4)), np.array(["é", "bc"]), np.float32(1.5)]
    archive.write(tmp_path / "f", "arrays", {"all": records.pack(arrays)})
    back = archive.read(tmp_path / "f").value("all")
    assert all(np.array_equal(a, b) and type(a) is type(b) for a, b in zip(arrays, back, strict=True))
    assert np.isfortran(back[0])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "result"
    ising.enumerate_states(LABELLED, 1.0).save(path)
    return path.read_bytes()


def refusal_of(content, folder, **options):
    (folder / "bad").write_bytes(content)
    with pytest.raises(InputError) as caught:
        gibbous.load(folder / "bad", **options)
    assert "bad" in str(caught.value)
    return str(caught.value)


def resealed(content):
    return content[:-32] + hashlib.sha256(content[:-32]).digest()


def test_every_cut_and_every_changed_byte_is_refused(data, tmp_path):
    for place in range(1, len(data), 3):
        assert "cut short" in refusal_of(data[:place], tmp_path)
        refusal_of(data[:place] + bytes([data[place] ^ 16]) + data[place + 1 :], tmp_path)


def test_foreign_oversized_and_newer_files_are_named_as_such(data, tmp_path):
    assert "empty" in refusal_of(b"", tmp_path)
    assert "not a result or checkpoint" in refusal_of(pickle.dumps(GLASS), tmp_path)
    assert "damaged" in refusal_of(data + b"\0", tmp_path)
    assert "past the limit of 100" in refusal_of(data, tmp_path, max_bytes=100)
    newer = archive.MAGIC + struct.pack(">I", archive.VERSION + 1) + data[len(archive.MAGIC) + 4 :]
    assert "newer release" in refusal_of(resealed(newer), tmp_path)
    os.truncate(tmp_path / "bad", 0)
    (tmp_path / "bad").write_bytes(data)
    os.truncate(tmp_path / "bad", archive.MAX_BYTES + 1)
    with pytest.raises(InputError, match="past the limit"):
        gibbous.load(tmp_path / "bad")


def test_a_file_with_a_good_checksum_and_bad_contents_loads_or_is_refused(data, tmp_path):
    rng, refused = np.random.default_rng(1), 0
    for place in rng.integers(32, len(data) - 32, 400):
        (tmp_path / "odd").write_bytes(resealed(data[:place] + rng.bytes(1) + data[place + 1 :]))
        try:
            assert isinstance(gibbous.load(tmp_path / "odd"), ising.SampleSet)
        except InputError:
            refused += 1
    assert refused > 100


def test_a_result_replaces_only_a_result(tmp_path):
    draws = ising.enumerate_states(LABELLED, 1.0)
    (tmp_path / "model.csv").write_text("0,1,1\n")
    with pytest.raises(InputError, match="is no saved result"):
        draws.save(tmp_path / "model.csv")
    with pytest.raises(InputError, match="folder is missing"):
        draws.save(tmp_path / "nowhere" / "result")
    assert len(reopened(draws, tmp_path)) == len(reopened(draws, tmp_path)) == 32
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.csv", "result"]


def test_a_full_disk_leaves_the_earlier_file_good(tmp_path, monkeypatch):
    ising.enumerate_states(LABELLED, 1.0).save(tmp_path / "result")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*left as it was"):
        ising.enumerate_states(LABELLED, 2.0).save(tmp_path / "result")
    assert gibbous.load(tmp_path / "result").provenance.beta == 1.0
    assert list(tmp_path.iterdir()) == [Path(tmp_path / "result")]
