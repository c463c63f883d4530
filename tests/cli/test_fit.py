import re
import shlex
from pathlib import Path

import pytest

import sojourn as sj
from sojourn.emissions import family_names

FIT = "fit gdp.csv --transform log-return --states 2"


def test_gdp_calms_in_1984(run):
    fit = run(f"{FIT} -o gdp.json --plot gdp.png --json").json
    assert fit["log_likelihood"] == pytest.approx(691.9110, abs=0.01)
    assert run(f"{FIT} --start free --json").json["log_likelihood"] == pytest.approx(692.4215, abs=1e-4)
    assert fit["converged"] is True
    assert fit["aic"] == pytest.approx(-2 * fit["log_likelihood"] + 2 * 6)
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


def test_the_help_lists_every_family(run):
    words = " ".join(run("fit --help").out.split()).replace("- ", "-")
    listed = re.search(r"FAMILY (.+?), perhaps after", words)[1]
    assert sorted(re.split(", | or ", listed)) == family_names()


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
    fit = run(f"fit {shlex.quote(str(shared_data / name))} {options} --start free --json").json
    assert fit["log_likelihood"] == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("states", ["2", "2-2"])
@pytest.mark.parametrize(
    ("option", "n_parameters"), [("", 6), ("--start stationary", 6), ("--start free", 7)]
)
def test_a_lone_sequence_has_a_stationary_start_unless_it_is_freed(run, states, option, n_parameters):
    fit = run(f"fit gdp.csv --transform log-return --states {states} {option} -o m.json --json").json
    assert fit["n_parameters"] == n_parameters
    assert sj.load("m.json").is_stationary == (n_parameters == 6)


@pytest.mark.parametrize("parts", ["", "--part-rows 30"])
def test_minus_one_is_a_label_like_any_other(run, parts):
    rows = [f"{at // 30},{10 * (at // 30 - 1) + at % 7 / 7},{at // 30 - 1}" for at in range(90)]
    Path("t.csv").write_text("\n".join(["id,x,trend", *rows, "2,10.5,"]))
    assert run(f"fit t.csv -c x --by id --labels trend -o m.json {parts}").status == 0
    model = sj.load("m.json")
    assert model.states == (-1, 0, 1)
    assert model.emission.mean.ravel() == pytest.approx([-9.6, 0.4, 10.4], abs=0.1)
    found = run("evaluate m.json t.csv --json").json
    assert (found["n_rows"], found["accuracy"]) == (90, 1)
    assert run("evaluate m.json t.csv --only -1 --json").json["n_rows"] == 30


def test_minus_one_counts_as_wrong_for_a_model_without_that_state(run):
    sj.save(sj.HMM([[0.5, 0.5], [0.5, 0.5]], sj.Gaussian([0, 10], [1, 1])), "m.json")
    found = run("evaluate m.json - --labels y -c x --json", "x,y\n0.5,0\n10,1\n-9,-1\n-8,-1\n").json
    assert (found["n_rows"], found["accuracy"]) == (4, 0.5)
