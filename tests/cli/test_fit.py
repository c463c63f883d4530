import shlex
from pathlib import Path

import pytest

import sojourn as sj

FIT = "fit gdp.csv --transform log-return --states 2"


def test_gdp_calms_in_1984(run):
    fit = run(f"{FIT} -o gdp.json --plot gdp.png --json").json
    assert fit["log_likelihood"] == pytest.approx(692.4215, abs=0.01)
    assert fit["converged"] is True
    assert fit["aic"] == pytest.approx(-2 * fit["log_likelihood"] + 2 * 7)
    assert fit["bic"] > fit["aic"]
    assert Path("gdp.png").read_bytes().startswith(b"\x89PNG")

    assert run("score gdp.json gdp.csv --json").json["log_likelihood"] == pytest.approx(fit["log_likelihood"])
    segments = run("decode gdp.json gdp.csv --segments").rows
    assert [segments[1]["first"], segments[-1]["first"]] == ["1984Q3", "2008Q1"]
    assert "log-return of realgdp, in order of quarter" in run("show gdp.json").out


def test_newest_first_on_standard_input_gives_the_same_fit(run):
    header, *rows = Path("gdp.csv").read_text().splitlines()
    piped = run(f"{FIT.replace('gdp.csv', '-')} --json", "\n".join([header, *reversed(rows)]))
    assert piped.json == run(f"{FIT} --json").json


def test_the_summary_says_what_was_read(run):
    summary = run(FIT).out
    assert summary.startswith("gdp.csv: log-return of realgdp, in order of quarter\n")
    assert "duration" in summary
    assert "share" in summary


@pytest.mark.parametrize(
    ("cells", "option", "family"),
    [
        ("a b a a b b", "", sj.Categorical),
        ("0 1 1 0 NA 1", "", sj.Bernoulli),
        ("3 1 4 1 5 9", "", sj.Gaussian),
        ("3 1 4 1 5 9", "--emission poisson", sj.Poisson),
        ("1 2 X 1 2 X", "--emission categorical", sj.Categorical),
    ],
)
def test_the_family(run, cells, option, family):
    assert run(f"fit - -k 1 -o model.json {option}", "x\n" + "\n".join(cells.split())).status == 0
    assert type(sj.load("model.json").emission) is family


@pytest.mark.parametrize("option", ["", "--emission categorical"])
def test_a_bad_cell_does_not_make_symbols(run, option):
    error = run(f"fit - -k 2 {option}", "x\n1\n2\noops\n1\n2\n").error
    assert error.startswith("error: standard input, row 4, column 'x': 'oops' is not a number")


def test_a_library_error_names_the_row_of_the_file(run):
    table = "Counts\n\ndate,n\n2024-01-03,2.5\n2024-01-02,1\n2024-01-01,4\n"
    assert "standard input, row 4: column 'n' has 2.5" in run("fit - -k 1 --emission poisson", table).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        (".", "Is a directory"),
        ("gdp.csv -c gnp", "no column 'gnp'; the columns are 'quarter', 'realgdp'"),
        ("gdp.csv -c realgdp -c REALGDP", "named twice"),
        ("gdp.csv --emission cauchy", "choose from"),
        ("gdp.csv --emission poisson --structure diag", "--structure is for a gaussian"),
        ("gdp.csv -o ./gdp.csv", "would overwrite the input"),
        ("gdp.csv -o -", "cannot go to standard output"),
        ("gdp.csv -o nowhere/model.json", "nowhere/model.json: No such file"),
        ("gdp.csv -o model.json --plot gdp.doc", "must end in"),
        ("gdp.csv -k 1000000000", "from 1 to 1,000,000"),
    ],
)
def test_refusals_write_nothing(run, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(f"fit -k 2 {arguments}").error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("earthquakes.csv", "--emission poisson -k 3", -328.5275),
        ("sp500_1999_2018.csv", "--transform log-return -k 2", 16032.353),
        ("two_coins.csv", "--column toss -k 2", -97.7934),
    ],
)
def test_reference_fits(run, shared_data, name, options, best):
    fit = run(f"fit {shlex.quote(str(shared_data / name))} {options} --json").json
    assert fit["log_likelihood"] == pytest.approx(best, abs=0.01)
