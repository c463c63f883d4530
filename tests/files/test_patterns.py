"""The patterns for numbers and dates give Python's parsers the values that they give SQL."""

import re
from contextlib import suppress
from datetime import datetime

import duckdb
import numpy as np
import pytest

from sojourn.tables.dates import CLOCKS, DATE_PATTERNS
from sojourn.tables.numbers import NUMBER_PATTERNS, number_sql

DATES = [
    *("2024-01-31", "2024-01-31 13:05", "2024.01.31", "1954Q3", "1954:q4", "Q2 1954", "2024-9", "2024M02"),
    *("2024-W05", "1/2024", "Wed, 31 Jan 2024", "31/01/2024", "1-31-2024 1:05 PM", "31.01.2024 13:05:07"),
    *("January 31, 2024", "31/01/24", "1/31/99", "31.01.24", "31-JAN-24", "soon"),
    *("20240131 093000", "20240131 09:30", "9:30", "1:05:07 PM", "13:05:07,25", "March", "Q3", "M02"),
    *("20240131T0930", "2024年1月31日"),
]


def cleaned(pattern, cell):
    if not re.fullmatch(pattern.shape, cell, re.ASCII):
        return None
    cell = re.sub(pattern.dropped, "", cell, flags=re.ASCII)
    for old, new in pattern.replaced:
        cell = cell.replace(old, new)
    return cell


def in_sql(expression, cells):
    rows = duckdb.execute(f"SELECT {expression} FROM (SELECT unnest(?) AS cell)", [cells]).fetchall()
    return [value for (value,) in rows]


def as_date(pattern, cell):
    if (text := cleaned(pattern, cell)) is None:
        return None
    if not pattern.formats:
        return datetime.fromisoformat(text)
    clocks = [clock for own in CLOCKS.values() for clock in own] if pattern.has_clock else [""]
    for spelling in (date + clock for date in pattern.formats for clock in clocks):
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    return None


@pytest.mark.parametrize("pattern", NUMBER_PATTERNS.values(), ids=NUMBER_PATTERNS)
def test_numbers(pattern):
    rng, pieces = np.random.default_rng(0), ["1", "23", "456", ".", ",", " ", "'", "$", "€", "\u2212", "e2"]
    cells = ["".join(rng.choice(pieces, rng.integers(1, 6))) for _ in range(3000)]
    expected = [float(text) if (text := cleaned(pattern, cell)) else None for cell in cells]
    assert len(set(expected)) > 50
    assert in_sql(number_sql(pattern, "cell"), cells) == expected


@pytest.mark.parametrize("pattern", DATE_PATTERNS)
def test_dates(pattern):
    expected = [as_date(pattern, cell) for cell in DATES]
    assert any(expected)
    assert in_sql(pattern.sql("cell"), DATES) == expected
