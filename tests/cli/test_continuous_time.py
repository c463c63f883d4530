"""Continuous time, and states that are observed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

FIT = "fit v.csv -c stage --by id --time years"
ILLNESS = "--rates --observed --moves well-ill,ill-well,ill-dead --start-in well"
STAGES = ["well", "ill", "dead"]
TRUE = sj.HMM(
    sj.Rates([[0, 0.4, 0], [0.2, 0, 0.2], [0, 0, 0]]), sj.Categorical(np.eye(3), STAGES), start=[1, 0, 0]
)

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.FitWarning")


@pytest.fixture
def visits(run):
    rng, frames = np.random.default_rng(0), []
    for number in range(30):
        days = rng.integers(30, 700, 6).cumsum()
        drawn, _ = TRUE.sample(covariates={"time": days / 365.25}, seed=rng)
        own = {"id": number, "years": days / 365.25, "date": np.datetime64("2000-01-01") + days}
        frames.append(pd.DataFrame(own | {"stage": drawn["x"], "arm": ["drug", "none"][number % 2]}))
    frame = pd.concat(frames, ignore_index=True)
    frame.to_csv("v.csv", index=False)
    frame[frame.index % 6 < 4].to_csv("before.csv", index=False)
    frame[frame.index % 6 >= 4].to_csv("since.csv", index=False)
    return frame


def numbers(rows, column):
    return [float(row[column]) for row in rows]


def test_rates_are_the_librarys(run, visits):
    done = run(f"{FIT} {ILLNESS} --symbols well,ill,dead --restarts 1 -o m.json")
    assert "rates and durations in the unit of 'years'" in done.out
    x = sj.Sequences.from_table(visits, by="id", time="years", columns="stage")
    model, expected = sj.load("m.json"), sj.fit(x, TRUE)
    assert model.states == tuple(STAGES)
    assert model.transitions.rates == pytest.approx(expected.model.transitions.rates, abs=1e-3)
    assert f"{expected.n_parameters} parameters" in done.out
    assert "expected duration (years)" in run("forecast m.json v.csv").err
    assert "the times are dates" in run("score m.json v.csv --time date").err

    dated = run(
        f"fit v.csv -c stage --by id --time date {ILLNESS} --time-unit years --restarts 1 --part-rows 60"
    )
    assert "rates and durations in years" in dated.out
    assert f"log-likelihood {expected.log_likelihood:.3f}"[:-1] in dated.out


@pytest.mark.parametrize("time", ["years", "date"])
def test_every_command_follows_the_times(run, visits, time):
    options = f"{ILLNESS} --misread well-ill --transition-covariate arm --restarts 1 --max-iter 5"
    fit = run(f"fit v.csv -c stage --by id --time {time} {options} -o m.json --json").json

    def score(arguments):
        return run(f"score m.json {arguments} --json").json["log_likelihood"]

    assert score("v.csv --part-rows 60") == pytest.approx(fit["log_likelihood"])
    assert score("before.csv") + score("since.csv --after before.csv") == pytest.approx(score("v.csv"))

    run("watch m.json before.csv --state s.json")
    futures = run("simulate m.json --state s.json --future since.csv --draws 1").rows
    assert [row[time] for row in futures] == [row[time] for row in run("decode m.json since.csv").rows]
    filtered = run("decode m.json since.csv --after before.csv --probabilities filtered").rows
    watched = run("watch m.json since.csv --state s.json").rows
    assert numbers(watched, "p_ill") == pytest.approx(numbers(filtered, "p_ill"))

    ahead = run("forecast m.json before.csv --future since.csv --steps 1").rows
    predicted = run("predictions m.json v.csv").rows[4::6]
    assert numbers(ahead, "p_ill") == pytest.approx(numbers(predicted, "p_ill"))

    drawn = run("sample m.json --covariates v.csv --seed 0")
    assert [row[time] for row in drawn.rows] == [row[time] for row in run("decode m.json v.csv").rows]
    assert run("score m.json - --json", drawn.out).json["possible"]
    assert f"a table with arm, {time}" in run("sample m.json").error
    assert "--time" in run("decode m.json v.csv --file-order").error
    assert "--time" in run("watch m.json v.csv --file-order").error


def test_a_model_from_python_reads_a_column_called_time(run, visits):
    sj.save(TRUE, "m.json")
    visits.rename(columns={"years": "time"}).to_csv("v.csv", index=False)
    x = sj.Sequences.from_table(visits, by="id", time="years", columns="stage")
    found = run("score m.json v.csv -c stage --by id --json").json["log_likelihood"]
    assert found == pytest.approx(TRUE.log_likelihood(x))


@pytest.mark.parametrize("value", ["99", "alive"])
def test_a_value_may_stand_for_a_set(run, visits, value):
    stages = visits.stage.map({"well": "1", "ill": "2", "dead": "3"})
    stages[(visits.index % 6 == 3) & (stages != "3")] = value
    visits.assign(stage=stages).to_csv("v.csv", index=False)
    fit = run(
        f"{FIT} --rates --observed --moves 1-2,2-1,2-3 --set {value}=1,2 --restarts 1 -o m.json --json"
    ).json
    assert fit["states"] == 3
    rows = run("decode m.json v.csv").rows
    assert {row["state"] for row in rows if row["stage"] == value} == {"1", "2"}
    assert all(row["state"] == row["stage"] for row in rows if row["stage"] != value)


def test_a_code_is_a_state(run, visits):
    noise = np.random.default_rng(0).normal(size=len(visits))
    visits.assign(
        y=np.select([visits.stage == "well", visits.stage == "ill"], [10 + noise, noise], 999)
    ).to_csv("v.csv", index=False)
    run(
        "fit v.csv -c y --by id --time years --rates -k 3 --codes 999 --moves 0-1,1-0,1-2 --start-in 0 -o m.json"
    )
    assert [STAGES[int(row["state"])] for row in run("decode m.json v.csv").rows] == list(visits.stage)


def test_moves_in_discrete_time_keep_their_zeros(run, visits):
    run(f"{FIT} --observed --symbols well,ill,dead --moves well-ill,well-dead,ill-well,ill-dead -o m.json")
    counts = pd.crosstab(visits.groupby("id").stage.shift(), visits.stage, normalize="index")
    assert sj.load("m.json").transitions.matrix == pytest.approx(counts.loc[STAGES, STAGES].to_numpy())


@pytest.mark.filterwarnings("default::sojourn.FitWarning")
def test_only_plainly_uneven_times_bring_a_warning(run, visits):
    for options in ("", "--part-rows 60"):
        assert "--rates" in run(f"{FIT} -k 1 {options}").err
    rng = np.random.default_rng(0)
    values = rng.normal(size=60)
    pd.DataFrame({"date": pd.bdate_range("2024-01-01", periods=60), "y": values}).to_csv("d.csv", index=False)
    ends = rng.integers(1, 900, 61).cumsum()
    Path("b.bedGraph").write_text("".join(map("chr1\t{}\t{}\t{}\n".format, ends[:-1], ends[1:], values)))
    for name in ("d.csv", "b.bedGraph"):
        done = run(f"fit {name} -k 1")
        assert (done.status, done.err) == (0, "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--rates --observed --moves well-gone", "'well-gone', which is not FROM-TO; the states are 'dead'"),
        ("--rates -k 2 --exact 2", "--exact has '2', but the states are 0, 1"),
        ("--rates -k 2-3 --moves 0-1", "--states one number"),
        ("--rates --observed -k 2", "finds 3 states"),
        ("--rates -k 2 --time-unit years", "is for dates"),
        ("--rates -k 2 --durations poisson", "different kinds of transitions"),
        ("--rates --observed --set alive", "as in 99=1,2"),
        ("--observed --exact dead", "goes with --rates"),
        ("-k 2 --misread well-ill", "goes with --observed"),
        ("--observed -e poisson", "not a number"),
        ("--observed --covariate arm", "takes no --covariate"),
    ],
)
def test_refusals(run, visits, options, cause):
    assert cause in run(f"{FIT} {options}").error


def test_a_history_that_the_moves_forbid_names_its_row(run, visits):
    assert "v.csv, row " in run(f"{FIT} --rates --observed --moves well-ill,ill-dead").error


@pytest.mark.parametrize(
    ("options", "deviance", "count"),
    [
        ("--moves 1-2,1-4,2-1,2-3,2-4,3-2,3-4", 3968.797893, 7),
        ("--moves 1-2,1-4,2-3,2-4,3-4 --misread 1-2,2-1,2-3,3-2", 3951.8292, 9),
    ],
)
def test_published_fits(run, shared_data, options, deviance, count):
    common = "-c state --by PTNUM --time years --rates --observed --exact 4 --start-in 1 --json"
    found = run(f"fit {shared_data / 'cav.csv'} {common} {options}").json
    assert (-2 * found["log_likelihood"], found["n_parameters"]) == (pytest.approx(deviance, abs=1e-3), count)
