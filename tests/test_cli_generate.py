import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gibbous import ising
from gibbous.cli import app

EXAMPLES = Path(__file__).parent.parent / "examples"


def generate(arguments):
    return CliRunner().invoke(app, ["generate", *shlex.split(arguments)])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ring 5 --field -0.5", ising.ring(5, field=-0.5)),
        ("lattice 3x4 --open", ising.lattice((3, 4), periodic=False)),
        ("lattice 3 3 3 --weights pm --seed 2", ising.lattice((3, 3, 3), weights="pm", seed=2)),
        ("sk 6 --seed 3", ising.sk(6, seed=3)),
        ("z1 6x5 --weights gaussian --seed 4", ising.z1_grid(6, 5, weights="gaussian", seed=4)),
    ],
)
def test_stdout_and_files_hold_the_librarys_model(arguments, expected, tmp_path):
    (tmp_path / "piped").write_text(generate(arguments).stdout)
    for name in ("model.csv", "model.json"):
        assert generate(f"{arguments} --out '{tmp_path / name}'").stdout == ""
    for name in ("piped", "model.csv", "model.json"):
        model = ising.read(tmp_path / name)
        assert (model.couplings != expected.couplings).nnz == 0
        assert model.h.tolist() == expected.h.tolist()


def test_the_reported_seed_repeats_the_model():
    first = generate("sk 5")
    assert generate(f"sk 5 --seed {first.stderr.split('seed')[1]}").stdout == first.stdout != generate("sk 5").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ring 2", "3 or more"),
        ("ring 5 --field nan", "field is nan"),
        ("ring 5 --weights normal", "gaussian"),
        ("ring 5 --out missing/folder/ring.csv", "missing/folder/ring.csv"),
        ("ring 5 --out ring.uai", ".csv or .json"),
        ("lattice 4xfour", "such as 64x64"),
        ("lattice 100000x100000", "limit"),
        ("z1 4x4x4", "a width and a height"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    result = generate(arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_example_is_what_its_command_makes(tmp_path):
    arguments = (EXAMPLES / "README.md").read_text(encoding="utf-8").split("gibbous generate ")[1].split(" --out")[0]
    assert generate(arguments).stdout == (EXAMPLES / "glass.csv").read_text()


def test_help_and_building_a_model_load_neither_polars_nor_numba():
    script = (
        "import sys; from gibbous.cli import app; app(['generate', '--help'], standalone_mode=False);"
        "from gibbous import ising; ising.ring(3); sys.exit(' '.join({'polars', 'numba'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", ["=a", "a;=b", "a; @b"])
def test_a_class_that_a_spreadsheet_would_run_is_refused(name):
    words = ["generate", "log", f"--demand={name}=10ms", "--rate", "5", "--requests", "50"]
    result = CliRunner().invoke(app, words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "plain text in a spreadsheet" in result.stderr
