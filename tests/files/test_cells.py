"""Cells become numbers and times in the spellings people use."""

import numpy as np
import pytest

from sojourn.errors import DataError


def table(cells, separator=","):
    return f"note{separator}x\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)


def dated(cells):
    return "when,x\n" + "".join(f'"{cell}",{i}.5\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-2"),
        ("1.2345E+03", "-2.0"),
        ("1,234.5", "-2"),
        ("1.234,5", "-2"),
        ("1234,5", "\u22122"),
        ("1\u00a0234,5", "-2"),
        ("1'234.5", "-2"),
        ("$1,234.50", "-$2.00"),
        ("1.234,50 €", "-2,00 €"),
    ],
)
def test_number_spellings(read, cells, separator):
    assert read(table(cells, separator)).values == {"x": [1234.5, -2]}


def test_missing_cells(read):
    assert read(table(["1", "", "NA", "n/a", "NaN", "#N/A", "2"])).values == {"x": [1, *[None] * 5, 2]}


@pytest.mark.parametrize("bad", ["about 3", "#DIV/0!", "1.2.3", "12,34,5", "3,5", "5%", "inf", "1e999"])
def test_one_bad_cell_is_named(read, bad):
    with pytest.raises(DataError, match=f"row 4, column 'x': '{bad}' is"):
        read(table(["1.5", "2.5", bad, "4.5"]))


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"), [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)]
)
def test_an_ambiguous_mark_needs_the_option(read, cell, separator, point, comma):
    contents = table(["7", cell], separator)
    with pytest.raises(DataError, match=r"row 3.*--decimal"):
        read(contents)
    assert read(contents, decimal="point").values == {"x": [7, point]}
    assert read(contents, decimal="comma").values == {"x": [7, comma]}


@pytest.mark.parametrize(
    ("later", "earlier", "expected"),
    [
        ("2024-03-01", "2024-01-31", "2024-01-31"),
        ("2024/3/1", "2024/1/31", "2024-01-31"),
        ("2024.03.01", "2024.01.31", "2024-01-31"),
        ("01/03/2024", "31/01/2024", "2024-01-31"),
        ("3/1/2024", "1/31/2024", "2024-01-31"),
        ("3/1/24", "12/31/99", "1999-12-31"),
        ("01.03.2024", "02.01.2024", "2024-01-02"),
        ("1 Mar 2024", "31 Jan 2024", "2024-01-31"),
        ("01-Mar-24", "31-Jan-24", "2024-01-31"),
        ("March 1, 2024", "January 31, 2024", "2024-01-31"),
        ("Friday, March 1, 2024", "Wednesday, January 31, 2024", "2024-01-31"),
        ("2024-W10", "2024-W02", "2024-01-08"),
        ("Feb 2024", "Jan 2024", "2024-01"),
        ("2024-10", "2024-9", "2024-09"),
        ("1955Q1", "1954Q3", "1954-07"),
        ("Q1 1955", "Q3 1954", "1954-07"),
        ("1/31/2024 1:00 PM", "1/31/2024 11:00 AM", "2024-01-31T11:00"),
        ("2024-01-31T10:00:00.5Z", "2024-01-31T10:00:00.25Z", "2024-01-31T10:00:00.25"),
        ("2024-11-03 01:10:00-05:00", "2024-11-03 01:50:00-04:00", "2024-11-03T05:50"),
    ],
)
def test_date_spellings(read, later, earlier, expected):
    series = read(dated([later, earlier]))
    assert series.values == {"x": [1.5, 0.5]}
    assert series.times[0] == np.datetime64(expected)


def test_ambiguous_dates_need_the_option(read):
    contents = dated(["01/02/2024", "02/01/2024"])
    with pytest.raises(DataError, match=r"row 2, column 'when': '01/02/2024'.*--dates"):
        read(contents)
    assert read(contents, dates="month-first").values == {"x": [0.5, 1.5]}
    assert read(contents, dates="day-first").values == {"x": [1.5, 0.5]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2024-01-01", "2024-02-30", "2024-03-01"], "row 3, column 'when': '2024-02-30' is not a date"),
        (["2024-01-01", "", "2024-03-01"], "row 3, column 'when': an empty cell"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4.*is not a date like the others"),
        (["1/31/59", "1/31/99"], "row 2.*four-digit years"),
    ],
)
def test_bad_dates_are_named(read, cells, message):
    with pytest.raises(DataError, match=message):
        read(dated(cells))
