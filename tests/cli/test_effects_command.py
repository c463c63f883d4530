from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def counts(run):
    """Fit a rate to each site, with a slope on the heat that is held at zero."""
    rows = [f"{y},{site},{i % 5}" for i, (y, site) in enumerate(zip([2, 8] * 10, "ab" * 10, strict=True))]
    Path("counts.csv").write_text("\n".join(["y,site,heat", *rows]))
    options = "-c y --emission poisson --covariate site+heat --fixed coefficients[heat]=0 --states 1"
    assert run(f"fit counts.csv {options} -o m.json").status == 0


def test_effects_are_printed_written_and_drawn_under_the_fits_restrictions(run, counts):
    command = "effects m.json counts.csv --covariate Site --at heat=40"
    found = run(f"{command} --json --plot effects.png").json
    assert (found["covariate"], found["at"]) == ("site", {"heat": 40})
    assert [row["value"] for row in found["estimates"]] == pytest.approx([2, 8], rel=1e-3)
    assert [row["error"] for row in found["estimates"]] == pytest.approx(np.sqrt([0.2, 0.8]), rel=1e-3)
    assert Path("effects.png").read_bytes().startswith(b"\x89PNG")
    written = run(f"{command} -o -").rows
    assert [(row["point"], row["note"]) for row in written] == [("a", ""), ("b", "")]
    assert float(written[1]["upper"]) == pytest.approx(found["estimates"][1]["upper"], rel=1e-5)
    assert "at site = b" in run("effects m.json counts.csv --covariate heat --point 1 --at site=b").out


def test_errors_give_ratios_and_the_report_keeps_the_restrictions(run, counts):
    ratios = run("errors m.json counts.csv --json").json["ratios"]
    assert [(round(row["value"], 2), row["note"]) for row in ratios] == [(4, ""), (1, "fixed")]
    assert "2 parameters" in run("report m.json counts.csv -o -").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "choose one with --covariate: site, heat"),
        ("--covariate wind", "no covariate 'wind'"),
        ("--covariate heat --at site", "as in --at age=40"),
        ("--covariate heat --at site=c", "no level 'c'"),
        ("--covariate heat --point warm", "must be finite numbers, not warm"),
        ("--covariate heat -o counts.csv", "counts.csv"),
    ],
)
def test_bad_options_get_one_line(run, counts, options, message):
    assert message in run(f"effects m.json counts.csv {options}").error


def test_a_model_without_covariates_is_refused(run):
    assert "no covariates" in run("effects casino.json gdp.csv").error
