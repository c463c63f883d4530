"""The options of `fit` that build the model, and every other command on each such model."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj

QUICK = "--restarts 1 --max-iter 3"


@pytest.fixture
def table(run):
    """Writes t.csv: three sequences that move between the states `low` and `high`."""
    rng = np.random.default_rng(0)
    high = np.arange(120) // 10 % 2
    columns = {
        "id": np.repeat(["a", "b", "c"], 40),
        "y": rng.normal(5 * high),
        "z": rng.gamma(3, 1 + high) * (rng.random(120) < 0.8),
        "x": rng.normal(size=120),
        "n": rng.poisson(1 + 4 * high),
        "sound": np.where(rng.random(120) < 0.1 + 0.8 * high, "loud", "soft"),
        "known": np.where(high, "high", "low"),
        "hint": np.where(np.arange(120) < 20, np.where(high, "high", "low"), ""),
    }
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path("t.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return columns


@pytest.mark.parametrize(
    ("options", "emission", "transitions"),
    [
        ("-c y --components 2", sj.Mixture, sj.Dense),
        ("-c y,x --structure diag --start stationary", sj.Gaussian, sj.Dense),
        ("-c n -e Zero-Inflated-Poisson", sj.ZeroInflated, sj.Dense),
        ("-c y -c sound", sj.Independent, sj.Dense),
        ("-c sound --components 2 --topology second-order", sj.Mixture, sj.SecondOrder),
        ("-e z=zero-inflated-gamma -e N=poisson --transition-covariate X", sj.Independent, sj.Logistic),
        ("-c y -e sound=categorical --lags 1 --covariate x --components 2", sj.Mixture, sj.Dense),
        ("-c y --lags 2 --topology left-to-right --skips 1", sj.Regression, sj.LeftToRight),
        ("-c y --transform diff --covariate x --transition-covariate x,n", sj.Regression, sj.Logistic),
        ("-c y --durations poisson", sj.Gaussian, sj.Durations),
        ("-c y -e student-t --durations free --longest 12", sj.StudentT, sj.Durations),
        ("-c y,x -e student-t --components 2", sj.Mixture, sj.Dense),
        ("-c y --window 4 --lags 1 --transition-covariate x", sj.Regression, sj.Logistic),
    ],
)
def test_every_command_takes_every_model(run, table, options, emission, transitions):
    fit = run(f"fit t.csv --by id -k 2 {options} {QUICK} -o m.json --json").json
    model = sj.load("m.json")
    assert (type(model.emission), type(model.transitions)) == (emission, transitions)
    assert model.is_stationary == ("stationary" in options)

    header, body = Path("t.csv").read_text().split("\n", 1)
    scored = run("score m.json - --json", f"{header.upper()}\n{body}").json
    assert scored["log_likelihood"] == pytest.approx(fit["log_likelihood"])
    decoded = run("decode m.json t.csv --probabilities filtered").rows
    assert float(decoded[-1]["p_0"]) + float(decoded[-1]["p_1"]) == pytest.approx(1)
    assert model.title in run("show m.json").out
    drawn = run("sample m.json " + ("--covariates t.csv" if "covariate" in options else "-n 9")).rows
    assert len(drawn[0]) == len(model.columns) + 2
    assert len(drawn) == (30 if "window" in options else 120 if "covariate" in options else 9)
    again = run("fit t.csv --from m.json --max-iter 0 --json").json
    assert again["log_likelihood"] == pytest.approx(fit["log_likelihood"])


@pytest.mark.parametrize(
    ("option", "structure"), [("", "full"), ("--structure diag", "diag"), ("--window 4", "diag")]
)
def test_the_structure_of_a_student_t(run, table, option, structure):
    assert run(f"fit t.csv -c y,x -e student-t -k 2 {option} {QUICK} -o m.json").status == 0
    assert sj.load("m.json").emission.structure == structure


def test_covariates_are_not_transformed(run, table):
    fit = run("fit t.csv -c y --transform diff --covariate x -k 1 -o m.json --json").json
    slope, _ = np.polyfit(table["x"][1:], np.diff(table["y"]), 1)
    assert sj.load("m.json").emission.coefficients.item() == pytest.approx(slope)
    assert fit["recipe"]["covariates"] == ["x"]
    assert list(run("sample m.json --covariates t.csv").rows[0]) == ["y_diff", "x", "state"]
    assert "pass --covariates" in run("sample m.json").error


def test_a_model_from_python_finds_its_covariates(run, table):
    emission = sj.Regression("y", ["x"], intercept=[0, 5], coefficients=[[1], [2]], variance=[1, 2])
    model = sj.HMM(sj.Logistic("n", [[0, -1], [-1, 0]], [[0, 0.1], [0.2, 0]]), emission)
    sj.save(model, "m.json")
    assert run("score m.json t.csv --json").json["log_likelihood"] == pytest.approx(
        model.log_likelihood(table)
    )


def test_a_missing_covariate_names_its_row(run, table):
    run(f"fit t.csv -c y --transition-covariate x -k 2 {QUICK} -o m.json")
    assert "standard input, row 4" in run("score m.json - --by id", "id,y,x\na,1,1\nb,2,1\nb,2,\n").error
    assert "standard input, row 4" in run("sample m.json --covariates -", "y,x\n1,1\n2,1\n2,\n").error


def test_labels_name_the_states_and_are_counted(run, table):
    assert run("fit t.csv -c y --by id --labels known -o m.json --json").json["n_iterations"] == 1
    model = sj.load("m.json")
    assert model.states == ("high", "low")
    means = [table["y"][table["known"] == name].mean() for name in model.states]
    assert model.emission.mean.ravel() == pytest.approx(means)
    assert model.transitions.matrix[1] == pytest.approx([6.5 / 61, 54.5 / 61])


def test_a_few_labels_name_the_rest(run, table):
    run("fit t.csv -c y --by id --labels hint --restarts 2 -o m.json")
    assert run("evaluate m.json t.csv --labels known --json").json["accuracy"] > 0.98
    assert run(f"fit t.csv -c y --labels hint -k 3 {QUICK} --json").json["states"] == 3


def test_numbers_as_labels(run):
    run(f"fit - --labels s {QUICK} -o m.json", "y,s\n1,2.0\n2.5,2\n9,10\n8,10\n5,\n")
    assert sj.load("m.json").states == (2, 10)


def test_labels_never_steer_decoding_or_scoring(run, table):
    run("fit t.csv -c y --labels known -o m.json")
    wrong = "y,known\n0,high\n0,high\n"
    assert [row["state"] for row in run("decode m.json -", wrong).rows] == ["low", "low"]
    assert run("score m.json -", wrong).out == run("score m.json -", "y\n0\n0\n").out
    assert run("evaluate m.json - --json", wrong).json["accuracy"] == 0


def test_fixed_parameters_stay(run):
    tosses = "toss\n" + "\n".join("HHHHHHTHTTHT")
    fit = run("fit - --from casino.json --fixed emission --max-iter 4 --tol 0 -o m.json --json", tosses).json
    before, after = sj.load("casino.json"), sj.load("m.json")
    assert (fit["n_iterations"], fit["n_parameters"]) == (4, 3)
    assert (after.emission.probabilities == before.emission.probabilities).all()
    assert (after.transitions.matrix != before.transitions.matrix).all()


def test_a_range_of_states_keeps_the_best(run, table):
    fit = run("fit t.csv -c y -k 1-3 --held-out 0.25 --restarts 1 --start free -o m.json --json").json
    assert [row["states"] for row in fit["table"]] == [1, 2, 3]
    assert fit["states"] == sj.load("m.json").n_states == 2
    assert fit["bic"] == min(row["bic"] for row in fit["table"])
    assert fit["table"][1]["held_out"] > fit["table"][0]["held_out"]
    assert (
        "held-out likelihood chooses 2" in run("fit t.csv -c y -k 1,2 --criterion held-out --restarts 1").out
    )


def test_an_impossible_held_out_part_is_null(run):
    fit = run(f"fit - -k 1-2 --held-out 0.2 {QUICK} --json", "s\n" + "\n".join("ababababac"))
    assert [row["held_out"] for row in fit.json["table"]] == [None, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-c y -k 3-2", "a range such as 2-6"),
        ("-c y -k 0", "a number from 1"),
        ("-c y -k 1-999999999999", "from 1 to 200 numbers"),
        ("-c y -k 2 -e gamma -e poisson", "COL=gamma"),
        ("-k 2 -e y=gamma -e Y=poisson", "two families"),
        ("-k 2 -e w=gamma", "no column 'w'"),
        ("-k 2 -e y=gamma", "t.csv, row 3: column 'y' has -0.13"),
        ("-c y,x -k 2 -e student-t --structure tied", "must be 'full' or 'diag'"),
        ("-c n -k 2 -e poisson --lags 1", "--lags is for a gaussian"),
        ("-c y -k 2 --covariate y", "named twice"),
        ("-c y -k 2 --covariate log(sound)", "'loud', which is not a number"),
        ("-c y --labels y", "named twice"),
        ("-c y --labels x", "different states"),
        ("-c y --labels known -k 1", "2 different labels"),
        ("-c y -k 2 --durations poisson --topology second-order", "pass one"),
        ("-c y -k 2 --skips 1", "--skips goes with"),
        ("-c y -k 2 --fixed mean", "has no value"),
        ("-c y -k 2 --window 500", "the longest sequence has only 120"),
        ("-k 2 -e y=gaussian --window 5", "COL=FAMILY has no meaning"),
        ("--from casino.json --components 2", "leave out"),
        ("--from casino.json -c sound -k 3", "leave out --states"),
        ("--from casino.json -o casino.json", "would overwrite the input"),
    ],
)
def test_refusals(run, table, options, message):
    assert message in run(f"fit t.csv {options}").error


ELK = "--by id -e step_km=zero-inflated-gamma -e angle=von-mises --transition-covariate dist_water_m"


@pytest.mark.parametrize(
    ("name", "options", "best"),
    [
        ("fedfunds.csv", "-c fedfunds --structure tied --start stationary -k 2", -508.63592),
        ("fedfunds.csv", "-c fedfunds --structure tied --start stationary -k 2 --lags 1", -264.71069),
        ("elk.csv", f"{ELK} -k 2", -1884.747),
        ("earthquakes.csv", "-e poisson -k 2-3 --restarts 3", -329.4603),
    ],
)
def test_reference_fits(run, shared_data, name, options, best):
    fit = run(f"fit {shlex.quote(str(shared_data / name))} {options} --json").json
    assert fit["log_likelihood"] == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize("recipe", [{"window": 0}, {"window": "50"}, {"covariates": "x"}, {"labels": 3}])
def test_a_bad_recipe_is_named(run, recipe):
    saved = json.loads(Path("casino.json").read_text())
    Path("casino.json").write_text(json.dumps(saved | {"recipe": recipe}))
    assert f"the recipe's {min(recipe)!r}" in run("show casino.json").error
