"""Running the engine conformance suite without pytest, by standing in for the little of it that is used."""

import itertools
import re
import runpy
import sys
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import TestCase, mock

import numpy as np

TESTS = Path(__file__).resolve().parents[1] / "tests"


def parametrize(name, values, ids=None):
    def marked(test):
        test.cases = {name: list(values), **getattr(test, "cases", {})}
        return test

    return marked


def raises(error, match=""):
    return TestCase().assertRaisesRegex(error, match)  # noqa: PT027


class Approximately:
    __array_ufunc__ = None  # so that NumPy leaves `==` to this

    def __init__(self, expected):
        self.expected = expected

    def __eq__(self, found):
        return np.allclose(found, self.expected, rtol=1e-9)


class Patches(ExitStack):
    def setattr(self, target, name, value):
        self.enter_context(mock.patch.object(target, name, value))

    def context(self):
        return Patches()


def check_conformance(engine_name, pattern=""):
    """Run the suite's tests whose names match on one of its engines. Return how many passed and failed."""
    sys.path.insert(0, str(TESTS))
    sys.modules["pytest"] = SimpleNamespace(
        mark=SimpleNamespace(parametrize=parametrize),
        fixture=lambda **_: contextmanager,
        raises=raises,
        approx=Approximately,
    )
    suite = runpy.run_path(str(TESTS / "engine" / "test_conformance.py"))
    del sys.modules["pytest"]
    request, n_passed, n_failed = SimpleNamespace(param=suite["ENGINES"][engine_name]), 0, 0
    for name, test in suite.items():
        if not (name.startswith("test_") and re.search(pattern, name)):
            continue
        cases = getattr(test, "cases", {})
        for values in itertools.product(*cases.values()):
            arguments = dict(zip(cases, values, strict=True))
            try:
                with Patches() as patches, suite["engine"](request, patches) as engine:
                    test(engine, **arguments)
                n_passed += 1
            except Exception:
                print(f"FAILED {name} {arguments}\n{traceback.format_exc()}", file=sys.stderr)
                n_failed += 1
    return n_passed, n_failed
