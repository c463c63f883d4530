"""The kernel cache never changes an answer, whatever has happened to its files."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sojourn

PROGRAM = """
import numpy as np
from sojourn.kernels.interleave import add_rows

for kind in (np.float64, np.int32):
    totals = np.zeros((2, 2))
    add_rows(np.array([[1, 2], [3, 4], [5, 6]], kind), np.array([0, 1, 0]), totals)
    print(totals.tolist())
"""
RIGHT = "[[6.0, 8.0], [3.0, 4.0]]\n" * 2


def run(cache, program=PROGRAM, **variables):
    """Return whether anything had to be compiled."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | variables
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, RIGHT), done.stderr
    return "compiling" in done.stderr


def test_swapped_cut_and_empty_files_are_misses_and_are_replaced(tmp_path):
    assert run(tmp_path)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    codes = first.read_bytes(), second.read_bytes()
    for damaged in (codes[::-1], (b"", codes[1][:-100])):
        first.write_bytes(damaged[0])
        second.write_bytes(damaged[1])
        assert run(tmp_path)
    assert not run(tmp_path)


def test_a_failed_write_is_only_a_miss(tmp_path):
    pytest.importorskip("resource")
    assert run(
        tmp_path, f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n{PROGRAM}"
    )
    assert run(tmp_path)


def test_an_edit_to_any_kernel_file_is_noticed(tmp_path):
    package = tmp_path / "source" / "sojourn"
    shutil.copytree(Path(sojourn.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    assert run(tmp_path / "cache", PYTHONPATH=str(package.parent))
    with (package / "kernels" / "log_filter.py").open("a") as source:
        source.write("# an edit\n")
    assert run(tmp_path / "cache", PYTHONPATH=str(package.parent))


def test_a_cached_kernel_runs_without_loading_the_compiler(tmp_path):
    run(tmp_path)
    assert not run(tmp_path, PROGRAM + "import sys; assert 'numba.np.arraymath' not in sys.modules")
