"""A recipe turns rows into ordered sequences."""

import numpy as np
import pytest

from sojourn.errors import DataError, SojournError
from sojourn.tables.recipe import Recipe

PANEL = "id,date,x\nb,2024-01-02,20\na,2024-01-02,2\nb,2024-01-01,10\na,2024-01-01,1\nNA,2024-01-01,7\n"


def test_sequences_come_as_they_first_appear_each_in_time_order(read):
    series = read(PANEL, by="id")
    assert series.values == {"x": [10, 20, 1, 2, 7]}
    assert series.lengths.tolist() == [2, 2, 1]
    assert series.rows.tolist() == [2, 0, 3, 1, 4]


@pytest.mark.parametrize(("transform", "expected"), [("diff", [10, 1]), ("log-return", np.log([2, 2]))])
def test_differences_never_cross_sequences(read, transform, expected):
    series = read(PANEL, by="id", transform=transform)
    assert series.values["x"] == pytest.approx(expected)
    assert series.lengths.tolist() == [1, 1]
    assert series.rows.tolist() == [0, 1]


def test_the_log_of_zero_is_named(read):
    with pytest.raises(DataError, match="row 3, column 'x': '0' is not positive"):
        read("x\n1\n0\n2\n", transform="log")


def test_repeated_times_name_both_rows_and_the_fixes(read):
    with pytest.raises(DataError, match=r"row 5.*also the time of row 4.*--by"):
        read(PANEL)
    assert read(PANEL, file_order=True).values == {"x": [20, 2, 10, 1, 7]}


def test_a_row_needs_its_sequence(read):
    with pytest.raises(DataError, match="row 3, column 'id': an empty cell"):
        read("id,x\na,1\n,2\n", by="id")


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("year,x\n2001,5\n2000,3\n", [3, 5]),
        ("date,x\n20240102,5\n20240101,3\n", [3, 5]),
        ("year,x\n2000,5\n2001,4\n2001,3\n", [5, 4, 3]),
        ("time,x\n2,5\n1,3\n", [5, 3]),
    ],
)
def test_numbers_order_rows_only_under_a_date_name_and_without_repeats(read, contents, expected):
    assert read(contents, "x").values == {"x": expected}


def test_the_obvious_column_is_chosen(read):
    assert read("day,x,note,empty\n1,5,a,\n2,3,b,\n3,4,c,\n").recipe.columns == ("x",)
    with pytest.raises(DataError, match="--column: 'x', 'y'"):
        read("x,y\n5,1\n3,7\n")


def test_a_recipe_survives_saving():
    recipe = Recipe(("x", "y"), by="id", time=("date",), transform="diff", decimal="comma")
    assert Recipe.from_dict(recipe.to_dict(), "model.json") == recipe


@pytest.mark.parametrize("saved", [{"columns": "x"}, {"transform": "sqrt"}, {"by": 1}, {"colums": ["x"]}])
def test_a_bad_recipe_is_named(saved):
    with pytest.raises(SojournError, match=f"model.json: the recipe's '{next(iter(saved))}'"):
        Recipe.from_dict(saved, "model.json")
