"""The patterns for numbers and dates give Python's parsers the values that they give SQL."""

import duckdb
import numpy as np
import pytest

from sojourn.tables.dates import DATE_PATTERNS
from sojourn.tables.live_cells import read_date
from sojourn.tables.numbers import NUMBER_PATTERNS, number_sql

DATES = [
    *("2024-01-31", "2024-01-31 13:05", "2024.01.31", "1954Q3", "1954:q4", "Q2 1954", "2024-9", "2024M02"),
    *("2024-W05", "1/2024", "Wed, 31 Jan 2024", "31/01/2024", "1-31-2024 1:05 PM", "31.01.2024 13:05:07"),
    *("January 31, 2024", "31/01/24", "1/31/99", "31.01.24", "31-JAN-24", "soon"),
    *("2024/9/3", "2024-01-31 9:05:07.5", "2024-01-31T13:05:07Z", "2024-01-31 13:05:07 UTC"),
    *("20240131 093000", "20240131 09:30", "9:30", "1:05:07 PM", "13:05:07,25", "March", "Q3", "M02"),
    *("20240131T0930", "2024年1月31日"),
]


def in_sql(expression, cells):
    rows = duckdb.execute(f"SELECT {expression} FROM (SELECT unnest(?) AS cell)", [cells]).fetchall()
    return [value for (value,) in rows]


@pytest.mark.parametrize("pattern", NUMBER_PATTERNS.values(), ids=NUMBER_PATTERNS)
def test_numbers(pattern):
    rng, pieces = np.random.default_rng(0), ["1", "23", "456", ".", ",", " ", "'", "$", "€", "\u2212", "e2"]
    cells = ["".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(3000)]
    expected = [float(text) if (text := pattern.cleaned(cell)) else None for cell in cells]
    assert len(set(expected)) > 50
    assert in_sql(number_sql(pattern, "cell"), cells) == expected


@pytest.mark.parametrize("pattern", DATE_PATTERNS)
def test_dates(pattern):
    expected = [read_date(pattern, cell) for cell in DATES]
    assert any(expected)
    assert in_sql(pattern.sql("cell"), DATES) == expected
