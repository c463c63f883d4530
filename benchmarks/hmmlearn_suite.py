"""Run hmmlearn's own tests on our classes: `python benchmarks/hmmlearn_suite.py [PYTEST OPTIONS]`.

It prints the counts, and exits with 1 if a test fails that uses no private name and that docs/hmmlearn.md
does not explain.
"""

import os
import re
import sys
from collections import Counter
from pathlib import Path

import hmmlearn
import hmmlearn.base
import pytest

from sojourn import sklearn as ours

PAGE = Path(__file__).parents[1] / "docs" / "hmmlearn.md"
FILES = (
    "categorical_hmm",
    "gaussian_hmm",
    "gmm_hmm",
    "gmm_hmm_multisequence",
    "gmm_hmm_new",
    "multinomial_hmm",
    "poisson_hmm",
)
PRIVATE = re.compile(r"AttributeError: '\w+HMM' object has no attribute '_\w+'")
UNEXPLAINED = "fail, unexplained"


def verdict(report, page):
    if hasattr(report, "wasxfail"):
        return "are marked by hmmlearn as expected to fail"
    if report.passed:
        return "pass"
    if PRIVATE.search(report.longreprtext):
        return "call a private method"
    name = report.nodeid.rpartition("::")[2]
    if f"`{name}`" in page or f"`{name.partition('[')[0]}`" in page:
        return "fail for a listed difference"
    return UNEXPLAINED


class Tally:
    def __init__(self):
        self.page, self.verdicts = PAGE.read_text("utf-8"), {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or report.failed:
            self.verdicts[report.nodeid] = verdict(report, self.page)


def main(options):
    sys.modules["hmmlearn.hmm"] = hmmlearn.hmm = ours
    hmmlearn.base.ConvergenceMonitor = ours.ConvergenceMonitor
    os.environ.setdefault("HMMLEARN_SEED", "0")
    folder, tally = Path(hmmlearn.__file__).parent / "tests", Tally()
    quiet = [
        "-q",
        "--tb=line",
        "-c",
        os.devnull,
        "--rootdir",
        str(folder),
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore",
    ]
    status = pytest.main([*quiet, *options, *(str(folder / f"test_{name}.py") for name in FILES)], [tally])
    counts = Counter(tally.verdicts.values())
    print(
        f"\nOf {counts.total()} tests:",
        *(f"{count:5} {what}" for what, count in counts.most_common()),
        sep="\n",
    )
    for name, what in tally.verdicts.items():
        if what == UNEXPLAINED:
            print("unexplained:", name)
    ran = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return int(not ran or UNEXPLAINED in counts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
