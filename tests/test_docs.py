"""The examples in the docs run, and print what the page shows.

A page's blocks share a namespace, and a scratch folder that holds examples/. A command's output is the lines
below it. A Python block's is the text block straight after it. In either, `...` stands for anything.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from card import HAS_TORCH, LACKS_TORCH

import sojourn as sj

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def assert_shows(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert not shown or doctest.OutputChecker().check_output(shown, printed, flags), (
        f"{shown}is not\n{printed}"
    )


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    if "import sojourn.torch" in page.read_text("utf-8") and not HAS_TORCH:
        pytest.skip(LACKS_TORCH)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "docs"}
    for language, code, output in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, name(page), "exec"), namespace)
            assert_shows(output, capsys.readouterr().out)
            continue
        for command, shown in COMMAND.findall(code):
            done = subprocess.run(
                ["bash", "-c", command], capture_output=True, text=True, stdin=subprocess.DEVNULL
            )
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            assert_shows(shown, done.stdout)


def test_a_wrong_output_is_noticed():
    assert COMMAND.findall("$ a \\\n b\n1\n2\n$ c\n") == [("a \\\n b", "1\n2\n"), ("c", "")]
    assert_shows("mean  0.5\n...\n", "mean 0.5\nsd 2\n")
    with pytest.raises(AssertionError):
        assert_shows("mean 0.6\n...\n", "mean 0.5\nsd 2\n")


def test_the_reference_has_every_public_name():
    reference = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    assert set(sj.__all__) <= set(re.findall(r"^::: sojourn\.(\w+)$", reference, re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
