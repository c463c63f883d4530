"""The examples in docstrings run, and print what they show. They may use `np` and `sj` without importing."""

import doctest
import importlib
from pathlib import Path

import numpy as np
import pytest
from card import HAS_TORCH, LACKS_TORCH
from matplotlib import pyplot

import sojourn as sj

SOURCE = Path(sj.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_show(name, tmp_path, monkeypatch):
    if name == "sojourn.torch" and not HAS_TORCH:
        pytest.skip(LACKS_TORCH)
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    found = doctest.testmod(importlib.import_module(name), extraglobs={"np": np, "sj": sj}, optionflags=flags)
    pyplot.close("all")
    assert found.attempted
    assert not found.failed
