import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.cli.interruptions import Interruptions

STICKY = [[0.9, 0.1], [0.2, 0.8]]


def numbers(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


@pytest.fixture
def prices(run):
    """Two tickers' prices, interleaved, and a model of their returns."""
    model = sj.HMM(STICKY, sj.Gaussian([0, 0], [1e-4, 1e-3]), columns=["close"])
    recipe = {"columns": ["close"], "by": "ticker", "time": "date", "transform": "log-return"}
    sj.save(model, "m.json", recipe)
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.02, (20, 2)).cumsum(axis=0))
    lines = [f"2024-01-{day + 1:02},{'AB'[k]},{closes[day, k]:.2f}\n" for day in range(20) for k in range(2)]
    lines[12] = "2024-01-07,A,\n"
    lines.insert(0, "date,ticker,close\n")
    Path("prices.csv").write_text("".join(lines))
    return lines


def test_follows_the_recipe_as_decode_does(run, prices):
    live = run("watch m.json --lag 2", "".join(prices)).rows
    filtered = run("decode m.json prices.csv --probabilities filtered").rows
    smoothed = run("decode m.json prices.csv --probabilities smoothed").rows
    assert_allclose(numbers(live, "p_1"), numbers(filtered, "p_1"), atol=1e-12)
    assert_allclose(numbers(live, "lagged_p_1")[-2:], numbers(smoothed, "p_1")[-6:-4], atol=1e-12)
    assert [row["lagged_state"] for row in live[:6]] == [""] * 6
    total = run("score m.json prices.csv --json").json["log_likelihood"]
    assert_allclose(
        [numbers(live, "log_likelihood")[-2:].sum(), -np.nansum(numbers(live, "surprise"))], total
    )


def test_resumes_from_its_state_file(run, prices):
    whole = run("watch m.json prices.csv --lag 3").rows
    command = "watch m.json --lag 3 --state s.json"
    first = run(command, "".join(prices[:14])).rows
    assert first + run(command, "".join(prices[:1] + prices[14:])).rows == whole
    assert "row 2: column 'date' has '2024-01-01', which does not follow" in run(command, "".join(prices)).err
    assert "saved with --lag 3" in run("watch m.json prices.csv --state s.json").error
    assert "not a state file" in run("watch m.json prices.csv --state casino.json").error
    assert "would overwrite" in run("watch m.json prices.csv --state m.json").error


def test_covariates_lags_symbols_and_windows(run):
    emission = sj.Independent(
        kind=sj.Categorical([[0.7, 0.3], [0.2, 0.8]], symbols=["up", "down"]),
        y=sj.Regression("y", ["x"], 1, intercept=[0, 1], coefficients=[[1, 0.5], [0, 0.2]], variance=[1, 2]),
    )
    model = sj.HMM(sj.Logistic("z", [[0, -1], [-1, 0]], [[0, 1], [-1, 0]]), emission)
    sj.save(model, "mixed.json")
    x = model.sample(covariates={"x": np.sin(np.arange(24)), "z": np.cos(np.arange(24))}, seed=0)[0]
    text = "Z;kind;x;y\n" + "".join(f"{r.z};{r.kind};{r.x};{r.y}\n" for r in x.view(np.recarray))
    answers = [line.split(";") for line in run("watch mixed.json", text.replace(".", ",")).out.splitlines()]
    assert_allclose([float(cells[6]) for cells in answers[1:]], model.filter(x)[:, 1], atol=1e-12)

    names = ["y_mean", "y_sd", "y_roughness", "y_skew"]
    windowed = sj.HMM(STICKY, sj.Gaussian([[0] * 4, [1] * 4], np.ones((2, 4))), columns=names)
    sj.save(windowed, "w.json", {"columns": ["y"], "window": 4})
    text = "y\n" + "".join(f"{y}\n" for y in x["y"])
    live = numbers(run("watch w.json", text).rows, "p_1").reshape(6, 4)
    assert np.isnan(live[:, :3]).all()
    assert_allclose(
        live[:, 3], numbers(run("decode w.json - --probabilities filtered", text).rows, "p_1")[3::4]
    )


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        ("1.234", "", 1.234),
        ("1.234", "--decimal comma", 1234),
        ("1,234", "--decimal comma", 1.234),
        ("1,234", "--decimal point", 1234),
        ("0,234", "", 0.234),
        ("1,234.5", "", 1234.5),
        ("1.234,5", "", 1234.5),
        ("\u22121 234 567,5", "", -1234567.5),
    ],
)
def test_spellings_of_numbers(run, cell, options, value):
    model = sj.HMM(STICKY, sj.Gaussian([0, 1], [1, 1]))
    sj.save(model, "m.json")
    rows = run(f"watch m.json -c x --time t {options}", f't,x\n,\n1,"{cell}"\n').rows
    assert_allclose(float(rows[-1]["log_likelihood"]), model.log_likelihood([value]))


def test_bare_values_need_no_header(run):
    right = sj.load("casino.json").filter(["H", None, "T"])[:, 1]
    for text in ("H\n\nT\n", "\ufeffflip\r\nH\r\nNA\r\nT"):
        assert_allclose(numbers(run("watch casino.json", text).rows, "p_loaded"), right)
    assert "say which with --column" in run("watch casino.json", "n,flip\n1,H\n").error
    assert run("watch casino.json -c FLIP", "Title\n\nn,flip\n1,H\n").rows[0]["state"] == "loaded"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2024-01-03,A,abc", "column 'close' has 'abc', which is not a finite number"),
        ("2024-01-03,A,-1", "column 'close' has '-1', which is not positive"),
        ('2024-01-03,A,"1,234"', "column 'close' has '1,234', which may have a decimal or a thousands mark"),
        ("2024-01-03,A", "expected 3 cells but found 2"),
        ("2024-01-03,,100", "column 'ticker' is empty"),
        ("2023-12-31,A,100", "column 'date' has '2023-12-31', which does not follow '2024-01-02'"),
        ("Total,A,100", "column 'date' has 'Total'"),
    ],
)
def test_a_bad_row_stops_it_or_is_left_out(run, prices, line, message):
    text = "".join([*prices[:5], line + "\n", *prices[5:]])
    stopped, went_on = run("watch m.json", text), run("watch m.json --keep-going", text)
    assert (stopped.status, len(stopped.out.splitlines())) == (1, 5)
    assert f"error: standard input, row 6: {message}" in stopped.err
    assert message in went_on.err
    assert went_on.rows[:4] + went_on.rows[5:] == run("watch m.json prices.csv").rows


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10"),
        ("1999Q4", "2000Q1"),
        ("31/01/2024", "01/02/2024"),
        ("12/31/2023", "1/1/2024"),
        ("2024/9/30", "2024/10/1"),
        ("2024-01-01 10:00:00.25", "2024-01-01 10:00:00.5"),
        ("2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00"),
    ],
)
def test_time_must_not_go_back(run, times):
    forward, back = ("t,flip\n" + "".join(f"{t},H\n" for t in order) for order in (times, times[::-1]))
    assert len(run("watch casino.json -c flip --time t", forward).rows) == 2
    assert "does not follow" in run("watch casino.json -c flip --time t", back).err


def test_learns_and_resumes(run, prices):
    x = sj.HMM(STICKY, sj.Poisson([2, 12])).sample(1500, seed=0)[0]
    sj.save(sj.HMM(STICKY, sj.Poisson([4, 8])), "rough.json", {"columns": ["n"]})
    assert run("watch rough.json --learn -o learnt.json --state s.json", "\n".join(map(str, x))).status == 0
    assert_allclose(sj.load("learnt.json").emission.rate, [2, 12], atol=0.4)
    assert float(run("watch learnt.json --state s.json", "n\n3\n").rows[0]["log_likelihood"]) < -1500
    assert "another model" in run("watch rough.json --state s.json", "3\n").error
    assert "would overwrite" in run("watch rough.json --learn -o rough.json").error
    assert "one sequence" in run("watch m.json prices.csv --learn").err


def test_learning_starts_from_the_rows_that_the_model_has_seen(run):
    x = sj.HMM(STICKY, sj.Poisson([2, 12])).sample(4000, seed=0)[0]
    sj.save(sj.fit(x, sj.Poisson(), states=2, restarts=1).model, "fitted.json", {"columns": ["n"]})
    rows = "\n".join(map(str, x[:300]))
    default, told, blank = (
        run(f"watch fitted.json --learn {seen}", rows).rows for seen in ("", "--seen 4000", "--seen 0")
    )
    assert default == told != blank


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_answers_before_the_next_row_comes_and_saves_when_terminated(run, number):
    command = [sys.executable, "-m", "sojourn", "watch", "casino.json", "--state", "s.json"]
    source = str(Path(sj.__file__).parents[1])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | {"PYTHONPATH": source}, **pipes) as process:
        print("H", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("column1,state,p_fair,p_loaded,surprise")
        assert process.stdout.readline().startswith("H,loaded,0.357")
        process.send_signal(number)
        process.wait(60)
    assert json.loads(Path("s.json").read_text())["sequences"][""]["filter"]["n_rows"] == 1


def test_paths(run):
    model, flips = sj.load("casino.json"), "HHHTTHTT"
    result = run("paths casino.json - --best 3 --sample 2 --seed 4", "flip\n" + "\n".join(flips))
    for rank, path in enumerate(model.best_paths(flips, 3), 1):
        assert [row[f"best_{rank}"] for row in result.rows] == list(path.names)
        assert f"{path.log_probability:.6f}" in result.err
    drawn = model.sample_paths(flips, 2, seed=4)[1]
    assert [row["sample_2"] for row in result.rows] == [model.states[k] for k in drawn]


def test_an_interruption_waits_for_the_row_in_hand():
    done = []

    def work():
        with Interruptions() as interruptions, interruptions.deferred():
            signal.raise_signal(signal.SIGINT)
            done.append(True)

    with pytest.raises(SystemExit, match="130"):
        work()
    assert done
