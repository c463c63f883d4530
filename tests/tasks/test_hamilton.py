import re
import runpy
from pathlib import Path

import pytest


def test_the_example_reaches_the_published_estimates(shared_data, capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "hamilton.py")
    example["main"](shared_data / "hamilton_gnp.csv")
    printed = capsys.readouterr().out
    log_likelihood, *estimates = map(float, re.findall(r"-?\d+\.\d+", printed))
    assert log_likelihood == -181.26339
    published = [
        -0.358811,
        1.163516,
        0.754673,
        0.904085,
        0.013486,
        -0.057521,
        -0.246983,
        -0.212923,
        -0.262658,
    ]
    assert estimates == pytest.approx(published, abs=2e-4)
    assert "1974Q1 to 1975Q1" in printed
