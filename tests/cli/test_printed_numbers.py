"""Numbers as sites print them, and columns that are not symbols, whole and in partitions."""

from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.errors import DataError
from sojourn.tables.default_columns import default_column
from sojourn.tables.numbers import read_numbers
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series

CASE = Path(__file__).parents[1] / "cases" / "files" / "percent_and_suffix.csv"
FIT = "fit data.csv -k 1 --restarts 1"
PARTS = pytest.mark.parametrize("parts", ["", "--part-rows 3"])


def save(*sequences):
    rows = (f'id{number},"{cell}"\n' for number, cells in enumerate(sequences) for cell in cells)
    Path("data.csv").write_text("id,x\n" + "".join(rows))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-1.17%", "+2 %", "0", "(3.5%)", "(4)%"], [-1.17, 2, 0, -3.5, -4]),
        (["-1,17\u00a0%", "1.234,5%"], [-1.17, 1234.5]),
        (["55.19M", "1.5K", "2k", "$1.2B", "3 bn", "1T", "7"], [55.19e6, 1500, 2000, 1.2e9, 3e9, 1e12, 7]),
        (["55,19M", "-", "--", "1,5 M €"], [55.19e6, np.nan, np.nan, 1.5e6]),
        (["(2.61)", "($1,234.50)", "$ (5.00)", "(1.5M)"], [-2.61, -1234.5, -5, -1.5e6]),
        (["(2,61)", "(1.234,50 €)"], [-2.61, -1234.5]),
    ],
)
def test_spellings(run, cells, expected):
    save(cells)
    with open_table("data.csv") as table:
        np.testing.assert_array_equal(read_numbers(table, table.column("x")), expected)


@pytest.mark.parametrize("bad", ["1.5m", "(-2)", "(2", "1e3K", "5MM"])
def test_other_spellings_are_named(run, bad):
    save(["1.5", "2.5", bad])
    assert f"row 4, column 'x': '{bad}' is not a number" in run(FIT).error


@pytest.mark.parametrize("parts", ["", "--part-rows 50"])
@pytest.mark.parametrize(
    ("options", "said", "log_likelihood"),
    [
        ("-c 'Change %'", "Change % in per cent", -190.9035),
        ("-c Vol. --transform log", "Vol. with M multiplied out", 21.2091),
    ],
)
def test_a_download(run, parts, options, said, log_likelihood):
    command = f"fit {CASE} -k 2 --start free {options} {parts}"
    assert run(f"{command} --json").json["log_likelihood"] == pytest.approx(log_likelihood, abs=1e-3)
    assert said in run(f"{command} --restarts 1").out.splitlines()[0]


@PARTS
def test_the_summary_has_the_scaling_of_all_partitions(run, parts):
    save(["1.5K", "2.5K", "-"], ["1.5M", "3.5M", "1.1B"])
    first = run(f"{FIT} --by id {parts}").out.splitlines()[0]
    assert first.endswith("; x with K, M and B multiplied out, with dashes as missing; 1 missing")


@PARTS
@pytest.mark.parametrize(
    ("one", "other", "whole", "parted"),
    [
        (["5%", "6%", "8%"], ["0.05", "0.06", "0.09"], "row 5, column 'x': '0.05'", "with and without %"),
        (["(5.0)", "6", "8"], ["1", "-", "2"], "row 6, column 'x': '-'", "a dash"),
        (["1.5", "2.5", "4.5"], ["1,5", "2,5", "7"], "row 5, column 'x': '1,5'", "points and commas"),
    ],
)
def test_clashing_spellings(run, parts, one, other, whole, parted):
    save(one, other)
    assert (parted if parts else whole) in run(f"{FIT} --by id {parts}").error


def test_partitions_cannot_take_different_marks(run):
    save(["1.000", "2.000", "4.000"], ["1.234,5", "2,5", "7"])
    command = f"{FIT} --by id --json"
    assert "--decimal comma" in run(f"{command} --part-rows 3").error
    found = run(f"{command} --part-rows 3 --decimal comma").json
    assert found["log_likelihood"] == pytest.approx(run(command).json["log_likelihood"])


def test_letters_that_may_be_symbols(run):
    save(["1B", "2B", "3T", "4K"] * 5)
    assert "4K" in run(f"{FIT} -c x").out
    save(["12B", "14K", "7", "12B"] * 5)
    assert "'12B' may be a number with a multiplier or a symbol" in run(FIT).error
    assert "14K" in run(f"{FIT} -e categorical").out
    assert "with K and B multiplied out" in run(f"{FIT} -e gaussian").out


@PARTS
def test_rows_that_nearly_all_differ_are_not_symbols(run, parts):
    rows = [f"seq{i}/1-20   ACDEFGHIKL..MNPQ{letter}" for i, letter in enumerate("RSTVWY")]
    Path("data.csv").write_text("\n".join(["# STOCKHOLM 1.0", *rows, "//", ""]))
    assert "nearly every row is different" in run(f"{FIT} {parts}").error
    save([f"user{i}" for i in range(15)], [f"user{i}" for i in range(15, 30)])
    assert "may be ids" in run(f"{FIT} --by id {parts}").error
    assert run(f"{FIT} --by id {parts} -e categorical --json").json["n_parameters"] == 29


def test_a_sentence_is_symbols(run):
    sentence = "a quick brown fox jumps over the lazy dog while five boxing wizards watch"
    save(sentence.split())
    assert run(f"{FIT} --by id --json").json["n_parameters"] == 13


@pytest.mark.parametrize("options", ["--transform diff", "--transform log-return --window 4"])
def test_fitting_a_partition_of_one_row_sequences(run, options):
    save([1.5], [2.5], [3.5], np.random.default_rng(0).uniform(1, 2, 60))
    command = f"{FIT} --by id {options} --json"
    found, expected = run(f"{command} --part-rows 3").json, run(command).json
    assert found.pop("recipe") == expected.pop("recipe")
    assert found == pytest.approx(expected)
    save([1.5], [2.5], [3.5], [7])
    for parts in ("", "--part-rows 3"):
        assert "needs two rows in a sequence" in run(f"{command} {parts}").error


def test_known_symbols_are_read_as_they_are(run):
    save(["NA", " a", "a", "b ", "N/A"])
    with open_table("data.csv") as table:
        series = read_series(table, Recipe(("x",)), {"x": ("NA", " a", "a", "b")})
    assert series.values["x"].tolist() == ["NA", " a", "a", "b", None]


class Counting:
    def __init__(self, connection):
        self.connection, self.count = connection, 0

    def execute(self, query):
        self.count += 1
        return self.connection.execute(query)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_queries_do_not_grow_with_columns(run, separator, mark):
    values = np.random.default_rng(0).normal(size=(10, 150)).round(2)
    names = tuple(f"x{i}" for i in range(150))
    lines = (separator.join(map(str, row)).replace(".", mark) for row in [names, *values])
    Path("data.csv").write_text("\n".join(lines) + "\n")
    with open_table("data.csv") as table:
        counting = vars(table.database)["connection"] = Counting(table.database.connection)
        with pytest.raises(DataError, match="and 120 more"):
            default_column(table, [])
        series = read_series(table, Recipe(names))
    np.testing.assert_array_equal(np.column_stack(list(series.values.values())), values)
    assert counting.count < 12


@pytest.mark.parametrize("options", ["--transform diff", "--transform diff --window 4"])
def test_using_a_partition_of_one_row_sequences(run, options):
    save([1.5], [2.5], [3.5], np.random.default_rng(0).uniform(1, 2, 60))
    assert run(f"{FIT} --by id {options} -o m.json").status == 0
    for command in ("score", "decode", "decode --segments", "decode --probabilities filtered"):
        whole, parted = (run(f"{command} m.json data.csv {parts}") for parts in ("", "--part-rows 3"))
        assert (parted.status, parted.out) == (0, whole.out), parted.err


@PARTS
def test_sampled_symbols_read_back(run, parts):
    sj.save(sj.HMM([[1.0]], sj.Categorical([[0.25] * 4], symbols=["NA", " a", "a", " "])), "m.json")
    assert run("sample m.json -n 40 --seed 0 -o data.csv").status == 0
    found = run(f"score m.json data.csv -c value --json {parts}").json
    assert found["log_likelihood"] == pytest.approx(40 * np.log(0.25))
