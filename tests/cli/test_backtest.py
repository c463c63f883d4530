from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj

GDP = "gdp.csv --transform log-return --states 2"
QUICK = "--restarts 2 --max-iter 10"


def growth():
    return np.diff(np.log(pd.read_csv("gdp.csv")["realgdp"].to_numpy()))


def numbers(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


def prices(n_rows=90):
    rng, days = np.random.default_rng(0), pd.bdate_range("2024-01-01", periods=n_rows)
    frames = (
        pd.DataFrame({"id": key, "date": days, "z": rng.normal(size=n_rows)})
        .assign(a=np.exp(rng.normal(0, 0.1, n_rows).cumsum()), b=np.exp(rng.normal(0, 0.1, n_rows).cumsum()))
        .iloc[first:]
        for key, first in (("x", 0), ("y", 2))
    )
    return pd.concat(frames, ignore_index=True)


def test_backtest_writes_what_the_library_finds(run):
    command = f"backtest {GDP} --window 120 --every 30 --order-by sd"
    done, tested = run(command), sj.backtest(growth(), sj.Gaussian(), 2, window=120, every=30, order_by="sd")
    assert [row["quarter"] for row in done.rows] == pd.read_csv("gdp.csv")["quarter"][121:].tolist()
    for name in ("p_1", "observed", "q0.01", "log_score", "one_state_log_score", "refit"):
        np.testing.assert_allclose(numbers(done.rows, name), tested.table()[name], rtol=1e-6, atol=1e-9)
    assert "82 rows predicted by 3 fits" in done.err
    assert "p, independence" in run(f"{command} -o out.csv --plot out.png").out
    assert Path("out.csv").read_text() == done.out
    assert Path("out.png").stat().st_size > 10_000
    summary = run(f"{command} --json").json
    assert summary["gain"] == pytest.approx(tested.gain)
    assert [line["passed"] for line in summary["coverage"]] == tested.coverage["passed"].tolist()


@pytest.mark.parametrize(
    "options",
    [
        "-c a,b --transform log-return --window 40 --every 15",
        "-c a --transform diff --lags 1 --covariate z --window 40 --every 15",
        "-c a --transition-covariate z --window 40 --every 15 --growing",
        "-c a --transform log-return --step-rows 4 --window 20 --every 8",
    ],
)
@settings(max_examples=3)
@given(st.integers(50, 85))
def test_changing_later_rows_never_changes_earlier_output(run, options, cut):
    table = prices()
    day = table["date"][cut]
    changed = table.copy()
    changed.loc[table["date"] >= day, ["a", "b", "z"]] *= 3
    table.to_csv("first.csv", index=False)
    changed.to_csv("second.csv", index=False)
    building = options.partition(" --window")[0].replace("--step-rows", "--window")
    assert run(f"fit first.csv --by id -k 2 {building} {QUICK} -o m.json").status == 0
    for command in (f"backtest {{}} --by id -k 2 {options} {QUICK}", "predictions m.json {} -q 0.1"):
        first, second = (run(command.format(name)).rows for name in ("first.csv", "second.csv"))
        is_earlier = [pd.Timestamp(row["date"]) < day for row in first]
        assert any(is_earlier)
        assert first != second
        assert [row for row, kept in zip(first, is_earlier, strict=True) if kept] == [
            row for row, kept in zip(second, is_earlier, strict=True) if kept
        ]


def test_predictions_stand_beside_their_rows_and_go_on_from_earlier_ones(run):
    run(f"fit {GDP} -o m.json")
    rows, said = (
        run("predictions m.json gdp.csv -q 0.05").rows,
        sj.predictions(sj.load("m.json"), growth(), 0.05),
    )
    assert rows[0]["mean"] == ""
    np.testing.assert_allclose(numbers(rows[1:], "q0.05"), said.quantiles[0.05])
    table = pd.read_csv("gdp.csv")
    table[:-1].to_csv("before.csv", index=False)
    table[-1:].to_csv("last.csv", index=False)
    (last,) = run("predictions m.json last.csv --after before.csv").rows
    assert float(last["log_score"]) == pytest.approx(said.log_score[-1])
    assert run("forecast m.json last.csv --after before.csv --steps 1").rows[0]["quarter"] == "2009-10-01"


def test_symbols(run):
    Path("tosses.csv").write_text("toss\n" + "\n".join("HHTHTTHHHTHT" * 3))
    rows = run("backtest tosses.csv -k 2 --window 30 --every 6 --plot out.png").rows
    assert [(row["row"], row["toss"]) for row in rows[:2]] == [("31", "H"), ("32", "H")]
    assert numbers(run("predictions casino.json tosses.csv").rows, "P(toss=H)")[0] == pytest.approx(0.7)
    assert {row["toss"] for row in run("simulate casino.json tosses.csv --draws 9").rows} == {"H", "T"}


def test_futures_and_sums_keep_keys_and_business_days(run):
    prices().to_csv("p.csv", index=False)
    run(f"fit p.csv -c a,b --by id --transform log-return -k 2 {QUICK} -o m.json")
    rows = run("simulate m.json p.csv --steps 2 --draws 20000 --seed 0").rows
    assert list(rows[0]) == ["id", "draw", "step", "date", "a_log_return", "b_log_return"]
    sums = run("forecast m.json p.csv --steps 2 --weight A=0.5 --weight b=-1 -q 0.05").rows
    places = [(key, day) for key in "xy" for day in ("2024-05-06", "2024-05-07")]
    assert [(row["id"], row["date"]) for row in sums] == places
    assert [(row["id"], row["date"]) for row in rows if row["draw"] == "7"] == places
    totals = (
        (numbers(rows, "a_log_return") / 2 - numbers(rows, "b_log_return")).reshape(2, -1, 2).cumsum(axis=2)
    )
    np.testing.assert_allclose(numbers(sums, "var0.05"), np.quantile(totals, 0.05, axis=1).ravel(), atol=0.01)
    assert "b_es0.01" in run("forecast m.json p.csv --sum --json").json["forecast"][0]
    assert "once for any of a, b" in run("forecast m.json p.csv --weight c=1").error


def test_futures_go_on_from_what_watch_saved(run):
    run(f"fit {GDP} --lags 2 -o m.json")
    run("watch m.json gdp.csv --state s.json")
    saved, read = (
        run(f"simulate m.json {source} --draws 5 --seed 1").rows for source in ("--state s.json", "gdp.csv")
    )
    np.testing.assert_allclose(numbers(saved, "realgdp_log_return"), numbers(read, "realgdp_log_return"))


def test_refusals(run):
    assert "gdp.csv: a window of 500 rows leaves none" in run(f"backtest {GDP} --window 500 --every 5").error
    assert "gdp.csv" in run(f"backtest {GDP} --window 50 --every 5 -o gdp.csv").error
    assert "no 'rate'" in run(f"fit {GDP} --order-by rate").error
    assert run("simulate casino.json").status == 2
