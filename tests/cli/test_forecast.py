from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj


def numbers(rows, name):
    return [float(row[name] or "nan") for row in rows]


@pytest.fixture
def shops(run):
    """Sales of 1 + 2 price, in two shops."""
    sales = sj.Regression("sales", "price", intercept=[1], coefficients=[2], variance=[1])
    sj.save(sj.HMM([[1]], sales), "shops.json")
    Path("shops.csv").write_text("shop,price,sales\nnorth,1,3\n=south,2,6\nnorth,2,4\n")
    Path("plan.csv").write_text("Shop;Price\n=south;5\nnorth;1,5\nwest;0\n=south;6\nnorth;2\n")


def test_both_follow_the_recipe(run):
    assert run("fit gdp.csv --transform log-return --states 2 --restarts 2 -o gdp.json").status == 0
    model, growth = sj.load("gdp.json"), np.diff(np.log(pd.read_csv("gdp.csv").realgdp))
    right, done = (
        sj.forecast(model, growth, 3, quantiles=0.05),
        run("forecast gdp.json gdp.csv --steps 3 -q 0.05"),
    )
    assert list(done.rows[0]) == ["step", "quarter", "p_0", "p_1", "mean", "q0.05"]
    assert_allclose(
        [numbers(done.rows, "mean"), numbers(done.rows, "q0.05")], [right.mean, right.quantiles[0.05]]
    )
    assert "log-return of realgdp" in done.err
    assert "expected duration" in done.err
    fields = run("forecast gdp.json gdp.csv --json").json
    assert_allclose(
        [fields["stationary"], fields["expected_durations"]], [right.stationary, right.expected_durations]
    )
    assert len(fields["forecast"]) == 10
    found = numbers(run("residuals gdp.json gdp.csv").rows, "residual")
    assert_allclose(found, [np.nan, *sj.residuals(model, growth)])


def test_symbols(run):
    (row,) = run("forecast casino.json - --steps 1", stdin="toss\nH\n").rows
    assert list(row) == ["step", "p_fair", "p_loaded", "P(toss=H)", "P(toss=T)", "P(toss=edge)"]
    assert float(row["p_fair"]) == pytest.approx((0.5 * 0.9 + 0.9 * 0.1) / 1.4)


def test_future_covariates_are_matched_by_sequence(run, shops):
    rows = run("forecast shops.json shops.csv --by shop --future plan.csv").rows
    assert [row["shop"] for row in rows] == ["north", "north", "'=south", "'=south"]
    assert numbers(rows, "mean") == [4, 5, 11, 13]
    assert_allclose(
        numbers(run("residuals shops.json shops.csv --by shop").rows, "residual"), [0, 1, -1], atol=1e-12
    )


@pytest.mark.parametrize(
    ("options", "plan", "message"),
    [
        ("", "", "depends on price: give a row for each step with --future"),
        ("--future plan.csv --steps 3", "price\n1\n2\n", "3 steps need as many rows, but there are 2"),
        ("--future plan.csv", "shop,price\nnorth,1\n", "no rows for shop '=south'"),
        ("--future plan.csv", "day,price\n1,1\n2,\n", "plan.csv, row 3, column 'price': an empty cell"),
        ("--future plan.csv -q 95", "price\n1\n", "a quantile is 95"),
        ("--future plan.csv -o plan.csv", "price\n1\n", "plan.csv"),
    ],
)
def test_errors(run, shops, options, plan, message):
    Path("plan.csv").write_text(plan)
    assert message in run(f"forecast shops.json shops.csv --by shop {options}").error
    assert Path("plan.csv").read_text() == plan


def test_a_window_gives_its_residuals_to_each_of_its_rows(run):
    assert run("fit gdp.csv --transform log-return --window 4 --states 1 --restarts 1 -o w.json").status == 0
    rows = run("residuals w.json gdp.csv").rows
    found = numbers(rows, list(rows[0])[-1])
    assert found[1] == found[4] != found[5]


def test_bases_have_a_forecast_and_residuals(run):
    sj.save(sj.HMM([[1]], sj.Categorical([[0.1, 0.2, 0.3, 0.4]], "ACGT")), "dna.json")
    Path("dna.fa").write_text(">one\nACGT\n>two\nGGNA\n")
    rows = run("forecast dna.json dna.fa --steps 1").rows
    assert [row["record"] for row in rows] == ["one", "two"]
    assert float([*rows[0].values()][-1]) == pytest.approx(0.4)
    assert run("residuals dna.json dna.fa").out.startswith("record,position,base,residual\n")
