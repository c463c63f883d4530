"""The commands read time forwards, whole and in partitions, or stop and name the column."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj

CASES = Path(__file__).parents[1] / "cases" / "files"
PRICES = "-c close --transform log-return --states 2 --start free"


def save(name, header, rows):
    Path(name).write_text("\n".join([header, *rows, ""]))


@pytest.fixture
def monthly(run):
    """The model m.json, which takes its time from year and month, and the rows that it was fitted to."""
    noise = np.random.default_rng(0).normal(size=24)
    rows = [f"{2020 + i // 12},{i % 12 + 1},{9 * (i > 14) + noise[i]:.2f}" for i in range(24)]
    save("m.csv", "year,month,x", rows[::-1])
    assert "in order of year and month" in run("fit m.csv -k 2 --restarts 1 -o m.json").out
    return rows


def test_compact_dates_newest_first(run):
    shutil.copy(CASES / "compact_dates_newest_first.csv", "p.csv")
    assert "in order of trade_date" in run(f"fit p.csv {PRICES} -o p.json").out
    assert run("score p.json p.csv --json").json["log_likelihood"] == pytest.approx(499.8252, abs=1e-3)
    assert sorted(sj.load("p.json").emission.mean.ravel()) == pytest.approx([-0.01494, 0.00208], abs=2e-5)


def test_a_repeated_date_newest_first(run):
    error = run(f"fit {CASES / 'repeated_date_newest_first.csv'} {PRICES}").error
    assert "is also the time of row" in error
    assert "--file-order" not in error


@pytest.mark.parametrize("options", ["", "--part-rows 10"])
def test_segments_show_the_whole_time(run, monthly, options):
    stays = run(f"decode m.json m.csv --segments {options}").rows
    assert [(stay["first"], stay["last"]) for stay in stays] == [("2020 1", "2021 3"), ("2021 4", "2021 12")]


def test_after_compares_the_whole_time(run, monthly):
    save("a.csv", "year,month,x", monthly[:18])
    save("b.csv", "year,month,x", monthly[18:])
    assert len(run("decode m.json b.csv --after a.csv").rows) == 6
    assert "is not later than" in run("decode m.json a.csv --after b.csv").error


def test_a_remembered_time_that_is_gone(run, monthly):
    right = run("score m.json m.csv --json").json
    cells = [row.split(",") for row in monthly]
    save("dated.csv", "when,x", [f"{year}-{month},{x}" for year, month, x in cells[::-1]])
    assert run("score m.json dated.csv --json").json == right
    save("bare.csv", "x", [x for *_, x in cells])
    assert "no column 'year'" in run("score m.json bare.csv").error
    assert run("score m.json bare.csv --file-order --json").json == right
    run("sample m.json -n 5 -o drawn.csv")
    assert len(run("decode m.json drawn.csv").rows) == 5


def test_time_that_falls_after_the_first_rows_of_partitions(run, monkeypatch):
    monkeypatch.setattr("sojourn.tables.partitioned.file_set._HEAD_CELLS", 1)
    rows = [f"a,{i},H" for i in range(1000)] + [f"b,{-i},T" for i in range(1000)]
    save("late.csv", "id,t,toss", rows)
    error = run("score casino.json late.csv -c toss --by id --part-rows 1000").error
    assert "row 1003, column 't'" in error
    assert "row 1003, column 't'" in run("score casino.json late.csv -c toss --by id").error
