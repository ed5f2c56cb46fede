import csv
import json
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from gibbous import ising
from gibbous.cli import app

GLASS = str(Path(__file__).parent.parent / "examples" / "glass.csv")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def test_json_holds_the_librarys_estimates():
    answer = strict(run("sample", GLASS, "--beta", 0.5, "--seed", 1, "--json").stdout)
    draws = ising.sample(ising.read(GLASS), 0.5, seed=1)
    energy = draws.mean_energy()
    assert answer["energy"] == {
        "value": energy.value,
        "stderr": energy.stderr,
        "ess": energy.ess,
        "ci95": [*energy.ci95],
    }
    assert answer["marginals"]["143"]["value"] == draws.marginals()[143].value
    assert (answer["method"], answer["seed"], answer["log_z"]) == ("gibbs", 1, None)
    assert (answer["ledger"]["updates"], answer["model"]["format"]) == (draws.ledger.updates, "edges")
    assert answer["certificate"]["passed"] == draws.certificate().passed


def test_the_summary_says_what_was_read_and_run_and_stays_short(tmp_path):
    (path := tmp_path / "pair.csv").write_text('u,v,weight\n"\x1b[31mred",[bold]b,-1\n')
    text = run("sample", path, "--beta", 1, "--log-z").stdout
    for words in ("read as edges", "tempering", "log Z", "95%", "agree", "pre-silicon", "gibbous exact", "[bold]b"):
        assert words in text
    assert "\x1b" not in text
    assert len(text.splitlines()) < 30


def test_a_refusal_exits_3_and_records_its_seed():
    result = run("sample", GLASS, "--beta", 5, "--method", "gibbs", "--max-sweeps", 500, "--json")
    answer = strict(result.stdout)
    assert (result.exit_code, answer["refused"], answer["sweeps"]) == (3, "NotConverged", 500)
    assert isinstance(answer["seed"], int)
    assert "energy" not in answer
    assert "tempering" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["sample", GLASS, "--beta", "-1"],
        ["sample", GLASS, "--beta", "nan"],
        ["sample", GLASS, "--beta", "1", "--method", "magic"],
        ["sample", "absent.csv", "--beta", "1"],
        ["scan", GLASS, "--beta", "1:2"],
        ["scan", GLASS, "--beta", "0:1:100000000"],
        ["scan", GLASS, "--beta", "-1,1"],
    ],
)
def test_bad_input_exits_2_with_one_line(arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_a_scan_prints_the_same_numbers_as_csv_json_and_a_table():
    arguments = ["scan", GLASS, "--beta", "0:0.4:3", "--seed", 1]
    rows = list(csv.DictReader(run(*arguments, "--csv").stdout.splitlines()))
    assert [row["beta"] for row in rows] == ["0.0", "0.2", "0.4"]
    assert strict(run(*arguments, "--json").stdout)["rows"][2]["entropy"]["value"] == float(rows[2]["entropy"])
    assert float(run(*arguments).stdout.splitlines()[-1].split()[1]) == pytest.approx(
        float(rows[2]["energy"]), abs=0.01
    )


def test_public_files_are_answered(ising_data):
    grid = strict(run("sample", ising_data / "uai/Grids_11.uai", "--beta", 0.1, "--seed", 1, "--json").stdout)
    truth = ising.exact(ising.read(ising_data / "uai/Grids_11.uai"), 0.1).mean_energy().value
    assert abs(grid["energy"]["value"] - truth) < 4.2 * grid["energy"]["stderr"]  # t with 63 degrees, 1e-4
    cut = strict(run("sample", ising_data / "gset/G1.txt", "--beta", 0.1, "--seed", 1, "--json").stdout)
    assert np.all([abs(p["value"] - 0.5) < 6 * p["stderr"] for p in cut["marginals"].values()])  # by symmetry
    assert list(cut["marginals"])[-1] == "800"


def test_a_terminal_gets_a_bar_and_ctrl_c_ends_it_cleanly():
    ours, theirs = pty.openpty()
    # A test runner in the background may have been told to ignore Ctrl-C, which its children would inherit.
    code = "import signal, gibbous.cli; signal.signal(signal.SIGINT, signal.default_int_handler); gibbous.cli.main()"
    command = [sys.executable, "-c", code, "sample", GLASS, "--beta", "0.5", "--precision", "1e-9"]
    environment, shown, pressed = os.environ | {"TERM": "xterm"}, b"", False
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as process:
        while (ready := select.select([ours], [], [], 0.2)[0]) or process.poll() is None:
            shown += os.read(ours, 4096) if ready else b""
            if b"gibbs" in shown and not pressed:
                process.send_signal(signal.SIGINT)
                pressed = True
        assert (process.returncode, process.stdout.read()) == (130, b"")
    assert b"sweeps" in shown
    assert b"Traceback" not in shown


def test_help_and_import_load_neither_numba_nor_polars():
    code = "import sys, gibbous.cli, gibbous.ising; print({'numba', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
