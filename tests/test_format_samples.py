import json
import shutil

import pytest
from format_samples import FOLDER, MODEL, TOSSES, WIDE, figures

import gibbous
from gibbous import ising
from gibbous.runs import archive


def named(path):
    return f"{path.parent.name}/{path.name}"


def test_every_version_has_samples():
    assert {folder.name for folder in FOLDER.iterdir()} == {f"v{k + 1}" for k in range(archive.VERSION)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.gibbous")), ids=named)
def test_a_saved_result_opens_with_the_answer_that_it_had(path):
    result = gibbous.load(path)
    assert figures(result) == json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert result.describe().tables


def test_a_fingerprint_never_changes():
    assert gibbous.load(FOLDER / "v1" / "study.gibbous").rows[0].fingerprint == MODEL.fingerprint


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.ckpt")), ids=named)
def test_a_checkpoint_resumes_to_the_right_answer(path, tmp_path):
    is_event_run = path.stem in ("shots", "long-run")
    result = gibbous.resume(shutil.copy(path, tmp_path), TOSSES if is_event_run else None)
    if path.stem == "search":
        assert result.best()[1] == pytest.approx(WIDE.energy([-1] * WIDE.n))
        return
    value, stderr = figures(result)
    truth = 0.5 if is_event_run else ising.exact(MODEL, 1.0).mean_energy().value
    assert abs(value - truth) < 8 * stderr  # a false-alarm rate of 10⁻⁴, even with 7 degrees of freedom
