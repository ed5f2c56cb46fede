import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gibbous

CALLER = """
from gibbous.runs.kernels.callee import value
from gibbous.runs.kernels.jit import kernel

@kernel
def caller():
    return value()
"""
CALLEE = "from gibbous.runs.kernels.jit import inlined\n\n@inlined\ndef value():\n    return {}\n"


@pytest.fixture
def kernels(tmp_path):
    shutil.copytree(Path(gibbous.__file__).parent, tmp_path / "gibbous", ignore=shutil.ignore_patterns("__pycache__"))
    folder = tmp_path / "gibbous" / "runs" / "kernels"
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def value_and_cache_hits(root, cache):
    code = "from gibbous.runs.kernels.caller import caller; print(caller(), len(caller.stats.cache_hits))"
    places = {name: str(cache) for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME")}
    environment = os.environ | places | {"PYTHONPATH": str(root)}
    return subprocess.check_output([sys.executable, "-B", "-c", code], env=environment, text=True).split()


def test_the_cache_serves_until_any_kernel_file_changes(kernels, tmp_path):
    assert [value_and_cache_hits(tmp_path, tmp_path / "cache") for _ in range(2)] == [["1", "0"], ["1", "1"]]
    (kernels / "callee.py").write_text(CALLEE.format(2))
    assert value_and_cache_hits(tmp_path, tmp_path / "cache") == ["2", "0"]


def test_kernels_run_where_no_cache_can_be_written(kernels, tmp_path):
    (kernels / "__pycache__").touch()  # A file in the way stops even root.
    assert value_and_cache_hits(tmp_path, kernels / "__pycache__" / "cache") == ["1", "0"]
