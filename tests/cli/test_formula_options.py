"""Formulas, restrictions, weights and the shapes of sequences: the command line against the library."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Linear

FIT = "fit t.csv --by id --time step -k 2 --restarts 1 --max-iter 4"
QUICK = {"restarts": 1, "max_iter": 4}

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.FitWarning")


@pytest.fixture
def table(run):
    rng, n = np.random.default_rng(0), 120
    state, x, trials = np.arange(n) // 10 % 2, rng.normal(size=n), rng.integers(5, 20, n)
    frame = pd.DataFrame(
        {
            "id": np.arange(n) // 20,
            "step": np.arange(n) % 20,
            "x": x,
            "wind (m/s)": rng.normal(size=n),
            "Habitat": rng.choice(["bog", "field", "forest"], n),
            "n": trials,
            "count": rng.poisson(trials * np.exp(state + 0.3 * x - 2)),
            "hits": rng.binomial(trials, 0.2 + 0.5 * state),
            "y": 3 * state + x + rng.standard_t(4, n),
            "length": rng.gamma(3, 1 + 3 * state),
            "share": rng.beta(2 + 5 * state, 4),
            "angle": rng.vonmises(3 * state, 3),
            "grade": np.array(["low", "mid", "high"])[np.clip(2 * state + rng.integers(-1, 2, n), 0, 2)],
            "times": 1 + np.arange(n) // 20,
        }
    ).round(4)
    frame.to_csv("t.csv", index=False)
    frame[frame.step < 15].to_csv("before.csv", index=False)
    frame[frame.step >= 15].to_csv("since.csv", index=False)
    return frame


def sequences(frame, columns, **roles):
    return sj.Sequences.from_table(frame, by="id", time="step", columns=columns.split(","), **roles)


@pytest.mark.parametrize(
    ("options", "columns", "emission", "others"),
    [
        (
            "-c count -e poisson --covariate 'habitat + `wind (m/s)`' --offset log(n)",
            "count,Habitat,wind (m/s),n",
            sj.Poisson(Linear("Habitat + `wind (m/s)` + offset(log(n))")),
            {},
        ),
        (
            "-c hits --trials n --covariate 'wind (m/s)' --start-covariate x",
            "hits,wind (m/s),n,x",
            sj.Binomial(Linear(["wind (m/s)"]), trials="n", response="hits"),
            {"start": Linear("x")},
        ),
        ("-c hits -e binomial --trials 20", "hits", sj.Binomial(trials=20), {}),
        (
            "-c y -e student-t --lags 1 --covariate x",
            "y,x",
            sj.StudentT(Linear("x + lag(y)")),
            {},
        ),
        (
            "-c y,angle -e student-t --lags 1 --covariate x",
            "y,angle,x",
            sj.StudentT(Linear("x + lag(y) + lag(angle)")),
            {},
        ),
        (
            "-c length -e gamma --covariate poly(X,2) --covariate 'shape ~ habitat'",
            "length,x,Habitat",
            sj.Gamma(shape=Linear("Habitat"), scale=Linear("poly(x, 2)")),
            {},
        ),
        (
            "-c grade -e ordinal --symbols low,mid,high --covariate x",
            "grade,x",
            sj.Ordinal(Linear("x"), symbols=["low", "mid", "high"]),
            {},
        ),
        (
            "-e share=beta -e angle=wrapped-cauchy -e length=weibull --covariate 'length ~ x' "
            "--covariate 'share.precision ~ x' --fixed angle.mean[0]=0",
            "share,angle,length,x",
            sj.Independent(
                share=sj.Beta(precision=Linear("x")),
                angle=sj.WrappedCauchy(),
                length=sj.Weibull(scale=Linear("x")),
            ),
            {"fixed": "angle.mean[0]=0"},
        ),
        (
            "-c y -e count=poisson --covariate x",
            "y,count,x",
            sj.Independent(y=sj.Regression("y", ["x"]), count=sj.Poisson()),
            {},
        ),
        (
            "-c y --lags 2 --mean-adjusted --switching variance",
            "y",
            sj.MeanAdjusted(2, switching="variance"),
            {},
        ),
        (
            "-c y --transition-covariate 'lag(y) + habitat' --moves 0-1",
            "y,Habitat",
            sj.Independent(y=sj.Gaussian()),
            {"transitions": sj.Logistic("lag(y) + Habitat", allowed=[[True, True], [False, True]])},
        ),
        (
            "-c y --covariate x,n --shared coefficients[x] --shared variance",
            "y,x,n",
            sj.Regression("y", ["x", "n"]),
            {"shared": ["coefficients[x]", "variance"]},
        ),
    ],
)
def test_options_fit_the_librarys_model(run, table, options, columns, emission, others):
    found = run(f"{FIT} {options} -o m.json --json").json
    expected = sj.fit(sequences(table, columns), emission, 2, **others, **QUICK)
    assert found["n_parameters"] == expected.n_parameters
    assert found["log_likelihood"] == pytest.approx(expected.log_likelihood)
    for reading in ("", "--part-rows 40"):
        score = run(f"score m.json t.csv --json {reading}").json["log_likelihood"]
        assert score == pytest.approx(expected.log_likelihood)


def test_factors_serve_every_command(run, table):
    run(f"{FIT} -c y --transform diff --covariate habitat --transition-covariate habitat -o m.json")
    assert sj.load("m.json").emission.terms == ("Habitat=field", "Habitat=forest")
    filtered, watched = (
        run("decode m.json t.csv --probabilities filtered").rows,
        run("watch m.json t.csv").rows,
    )
    assert [float(row["p_0"] or -1) for row in watched] == pytest.approx(
        [float(row["p_0"] or -1) for row in filtered]
    )
    assert [row["Habitat"] for row in run("sample m.json --covariates t.csv").rows] == list(table.Habitat)
    ahead = run("forecast m.json before.csv --future since.csv --steps 1").rows
    predicted = [row for row in run("predictions m.json t.csv").rows if row["step"] == "15"]
    assert [float(row["mean"]) for row in ahead] == pytest.approx([float(row["mean"]) for row in predicted])
    assert len(run("backtest t.csv --from m.json --window 15 --every 5 --max-iter 2").rows) == 6 * 4

    new = "id,step,y,habitat\n1,1,0,bog\n1,2,1,moor\n"
    for command in ("decode m.json -", "sample m.json --covariates -"):
        assert "row 3: column 'habitat' has 'moor'".lower() in run(command, new).error.lower()
    assert "'moor'" in run("watch m.json", new).err


def test_restrictions_are_remembered(run, table):
    fit = "fit t.csv --by id -c y -k 2 --restarts 1 --covariate x --shared coefficients"
    run(f"{fit} --fixed intercept[0]=0 -o m.json")
    x, model = sequences(table, "y,x"), sj.load("m.json")
    expected = sj.standard_errors(model, x, fixed="intercept[0]", shared="coefficients").summary()
    assert run("errors m.json t.csv").out.strip() == expected != sj.standard_errors(model, x).summary()
    run("report m.json t.csv -o r.html")
    assert ">fixed<" in Path("r.html").read_text()
    assert "--shared 'coefficients'; repeat" in run("fit t.csv --from m.json").err
    assert "--learn cannot keep" in run("watch m.json t.csv --learn").error


def test_entries_joined_by_an_equals_sign_are_one(run, table):
    shared = "coefficients[0, 1, Habitat=field]=coefficients[1, 0, Habitat=field]"
    run(f"{FIT} -c y --rates --transition-covariate habitat --shared '{shared}' -o m.json")
    slopes = sj.load("m.json").transitions.coefficients
    assert slopes[0, 1, 0] == slopes[1, 0, 0] != 0
    assert slopes[0, 1, 1] != slopes[1, 0, 1]


def test_a_weight_counts_as_copies(run, table):
    copies = [table[table.times > k].assign(id=lambda own, k=k: own.id + 10 * k) for k in range(6)]
    fit = run(f"{FIT} -c y --weights times -o m.json --json").json
    pd.concat(copies).drop(columns="times").to_csv("copies.csv", index=False)

    def score(arguments):
        return run(f"score m.json {arguments} --json").json["log_likelihood"]

    assert score("copies.csv") == pytest.approx(fit["log_likelihood"])
    assert score("t.csv --part-rows 40") == pytest.approx(fit["log_likelihood"])
    assert score("before.csv") + score("since.csv --after before.csv") == pytest.approx(score("t.csv"))
    assert "t.csv, row 3: column 'n'" in run(f"{FIT} -c y --weights n").error


def test_each_row_may_be_a_sequence(run, table):
    found = run("fit t.csv -c y --each-row --start-covariate x -k 2 --restarts 1 -o m.json --json").json
    x = sj.Sequences(table[["y", "x"]], np.ones(len(table), int))
    assert found["n_sequences"] == len(table)
    assert found["log_likelihood"] == pytest.approx(sj.load("m.json").log_likelihood(x))
    for command in (
        "forecast m.json t.csv",
        "watch m.json t.csv",
        "score m.json since.csv --after before.csv",
    ):
        assert "each row is a sequence" in run(command).error


def test_a_wide_table_is_read_as_a_long_one(run):
    wide = "who,a,b,c,n\nAnn,1,2,,3\n,,,,\nBob,4,5,6,1\n"
    found = run("fit - --wide a,b,c --weights n -k 1 -o m.json --json", wide).json
    assert found["n_sequences"] == 2
    assert sj.load("m.json").emission.mean.item() == pytest.approx((3 * (1 + 2) + 4 + 5 + 6) / 9)
    rows = run("decode m.json -", wide).rows
    assert [(row["who"], row["step"], row["value"]) for row in rows[2:4]] == [
        ("Ann", "3", ""),
        ("Bob", "1", "4"),
    ]
    assert "row 4, column 'value': 'x'" in run("score m.json -", wide.replace("5", "x")).error
    assert run("score m.json - --json", run("sample m.json -n 3").out).json["n_rows"] == 3
    assert "rename 'step'" in run("score m.json -", wide.replace("who", "step")).error


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-c y --covariate 'x + nope'", "no column 'nope'"),
        ("-c y --covariate 1", "names no column"),
        ("-c y --covariate exp(x)", "no function 'exp'"),
        ("-c y --covariate 'shape ~ x'", "shape cannot follow covariates"),
        ("-c y --covariate habitat --window 4", "no mean over a window"),
        ("-c y --offset n", "--offset is for a poisson"),
        ("-c count -e poisson --offset x+n", "must be one column"),
        ("-c hits -e binomial", "needs --trials"),
        ("-c hits --trials 3", "more than its trials"),
        ("-c grade -e ordinal", "--symbols low,mid,high"),
        ("-c y --mean-adjusted", "goes with --lags"),
        ("-c y,x --mean-adjusted --lags 1", "for one column"),
        ("-c y --start free --start-covariate x", "different kinds of start"),
        ("-c y --transition-covariate y", "named twice"),
        ("-c y --fixed mean[0]", "has no value"),
        ("-c y --shared slope", "no parameter 'slope'"),
        ("-c y --each-row", "leave out --by"),
        ("--wide x,y", "--wide gives"),
    ],
)
def test_refusals(run, table, options, cause):
    assert cause in run(f"{FIT} {options}").error


@pytest.mark.parametrize(
    ("name", "options", "expected", "count"),
    [
        ("traffic", "-c NDead -e poisson --covariate 'Temp + Prec' -k 2 --start free", -850.648501, 9),
        ("speed", "-c rt,corr --by series --transition-covariate lag(Pacc) -k 2", -248.972202, 11),
        ("drug", "--wide V1,V2,V3,V4,V5 --weights V6 -e categorical -k 3", -658.5924, 14),
        ("hamilton_gnp", "-c gnp_growth --lags 4 --mean-adjusted -k 2", -181.26339, 9),
    ],
)
def test_published_fits(run, shared_data, name, options, expected, count):
    found = run(f"fit {shared_data / name}.csv {options} --json").json
    assert (found["log_likelihood"], found["n_parameters"]) == (pytest.approx(expected, abs=1e-3), count)


@pytest.mark.parametrize("option", ["--covariate", "--transition-covariate"])
def test_text_among_a_covariates_numbers_is_refused_unless_it_is_a_factor(run, option):
    dose = [str(row % 12) for row in range(120)]
    dose[7] = dose[30] = "high"
    pd.DataFrame({"y": np.random.default_rng(0).normal(size=120), "the dose": dose}).to_csv(
        "d.csv", index=False
    )
    fit = f"fit d.csv -c y -k 2 --restarts 1 --max-iter 2 -o m.json {option}"
    error = run(f"{fit} 'the dose'").error
    assert error.startswith("error: d.csv, row 9, column 'the dose': 'high' is not a number")
    assert error.endswith("write factor(`the dose`)")
    assert "factor" not in run(f"{fit} 'sqrt(`the dose`)'").error
    assert run(f"{fit} 'factor(`the dose`)'").status == 0
    assert "the dose=high" in run("show m.json").out
    assert run("score m.json d.csv").status == 0
