"""Read a column's cells as times, in the spellings people use, or name the cell that is not one."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from sojourn.tables.cells import sample
from sojourn.tables.database import literal
from sojourn.tables.numbers import DecimalMark, holds_numbers, read_numbers
from sojourn.tables.patterns import CellPattern
from sojourn.tables.table import Table, TableColumn

DateOrder = Literal["day-first", "month-first"]

# A column's times, masked where there are none: dates as datetime64, times of day and months of the year as
# timedelta64 since the day or year began, whole numbers as int64, and other numbers as floats.
Times = np.ma.MaskedArray[Any, Any]

SCREENED_ROWS = 5  # enough to show the shape of a column's cells

# The strptime formats that may follow a date, by the look of the time of day.
CLOCKS = {
    "none": ("",),
    "am or pm": (" %I:%M %p", " %I:%M:%S %p"),
    "seconds": (" %H:%M:%S", " %H:%M:%S.%f"),
    "minutes": (" %H:%M",),
}


@dataclass(frozen=True)
class DatePattern(CellPattern):
    """A cleaned cell is one of the strptime `formats` and one of the `CLOCKS`; without formats, ISO 8601."""

    formats: tuple[str, ...] = ()
    order: DateOrder | None = None  # set where the same shape has both orders
    has_century: bool = True
    has_clock: bool = True
    part: Literal["date", "month", "time of day"] = "date"  # strptime puts the last two in 1900

    def sql(self, cell: str) -> str:
        """SQL for the cell's timestamp; NULL unless it is a date in this pattern."""
        return f"CASE WHEN {self.matches_sql(cell)} THEN {self._timestamp_sql(cell)} END"

    def _timestamp_sql(self, cell: str) -> str:
        if not self.formats:
            # A cast to TIMESTAMP drops an offset, which would shuffle the hour when the clocks go back.
            return f"""CASE WHEN regexp_matches({cell}, ':.*[-+]')
                THEN try_cast({cell} AS TIMESTAMPTZ)::TIMESTAMP ELSE try_cast({cell} AS TIMESTAMP) END"""

        def parse(look: str) -> str:
            formats = ", ".join(literal(date + clock) for clock in CLOCKS[look] for date in self.formats)
            return f"try_strptime({self.cleaned_sql(cell)}, [{formats}])"

        if not self.has_clock:
            return parse("none")
        # A failed format is slow, so each cell tries only the clocks that it looks like.
        return f"""CASE WHEN NOT contains({cell}, ':') THEN {parse("none")}
            WHEN {cell} ILIKE '%M' THEN {parse("am or pm")}
            WHEN {cell} LIKE '%:%:%' THEN {parse("seconds")}
            ELSE {parse("minutes")} END"""


def _with_month_names(year: str) -> tuple[str, ...]:
    """The formats with a month's name, short or long."""
    dates = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d%b%Y", "%b %Y", "%b-%Y")
    return tuple(date.replace("%b", month).replace("%Y", year) for date in dates for month in ("%b", "%B"))


def _year_last(year: str, digits: str) -> list[DatePattern]:
    """The patterns that end in a year, given as a strptime code and as a regular expression."""
    pattern = partial(DatePattern, has_century=year == "%Y")
    ending = f"{digits}( .*)?"
    slashed = partial(pattern, rf"\d\d?[-/]\d\d?[-/]{ending}", replaced=(("-", "/"),))
    return [
        slashed(formats=(f"%d/%m/{year}",), order="day-first"),
        slashed(formats=(f"%m/%d/{year}",), order="month-first"),
        pattern(rf"\d\d?\.\d\d?\.{ending}", formats=(f"%d.%m.{year}",)),
        pattern(rf"(\d\d?[- ]?)?[A-Za-z]{{3,9}}( \d\d?,?)?[- ]?{ending}", formats=_with_month_names(year)),
    ]


_WEEKDAY = "(?i:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )"
_QUARTER_STARTS = (("q", "Q"), ("Q1", "Jan"), ("Q2", "Apr"), ("Q3", "Jul"), ("Q4", "Oct"))

# How dates are written. Of those that read a column equally well, the first is taken.
DATE_PATTERNS = (
    DatePattern(r"\d{4}[-/]\d\d?[-/]\d\d?(?i:[ T][\d:.Z+ UTC-]*)?"),
    DatePattern(r"\d{4}[-/.]\d\d?[-/.]\d\d?( .*)?", formats=("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")),
    DatePattern(
        r"\d{4}[-/: ]?[Qq][1-4]|[Qq][1-4][-/ ]?\d{4}",
        dropped="[-/: ]",
        replaced=_QUARTER_STARTS,
        formats=("%Y%b", "%b%Y"),
        has_clock=False,
    ),
    DatePattern(r"\d{4}[-/Mm]\d\d?", formats=("%Y-%m", "%Y/%m", "%YM%m", "%Ym%m"), has_clock=False),
    # A week is read as its Monday, since Python's strptime needs a day.
    DatePattern(r"\d{4}-W\d\d", replaced=(("W", "1-W"),), formats=("%G-%u-W%V",), has_clock=False),
    DatePattern(r"\d\d?/\d{4}", formats=("%m/%Y",), has_clock=False),
    DatePattern(rf"{_WEEKDAY}.*\d{{4}}.*", dropped=f"^{_WEEKDAY}", formats=_with_month_names("%Y")),
    *_year_last("%Y", r"\d{4}"),
    *_year_last("%y", r"\d\d"),
    # Digits alone, such as 20240131, are read as a number, which sorts the same.
    DatePattern(r"\d{8}[ T_-]\d{6}Z?", dropped="[ T_Z-]", formats=("%Y%m%d%H%M%S",), has_clock=False),
    DatePattern(r"\d{8}[ T_-]\d{4}Z?", dropped="[ T_Z-]", formats=("%Y%m%d%H%M",), has_clock=False),
    DatePattern(r"\d{4}年\d\d?月\d\d?日( .*)?", formats=("%Y年%m月%d日",)),
    DatePattern(r"\d{8} \d\d?:.*", formats=("%Y%m%d",)),
    DatePattern(
        r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( [AaPp][Mm])?",
        replaced=((",", "."),),
        formats=tuple(clock.strip() for clocks in CLOCKS.values() for clock in clocks if clock),
        has_clock=False,
        part="time of day",
    ),
    DatePattern(
        r"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|q[1-4])|M\d\d",
        replaced=_QUARTER_STARTS,
        formats=("%b", "%B", "M%m"),
        has_clock=False,
        part="month",
    ),
)
DATE_SHAPE = "|".join(f"({pattern.shape})" for pattern in DATE_PATTERNS if pattern.part == "date")
TIME_SHAPE = "|".join(f"({pattern.shape})" for pattern in DATE_PATTERNS)


def has_shape(shape: str, cells: list[str]) -> bool:
    """Whether any of the cells matches the regular expression."""
    return any(map(re.compile(shape, re.ASCII).fullmatch, cells))


def date_columns(table: Table, columns: list[TableColumn]) -> list[TableColumn]:
    """Those of the columns that hold dates, found without a query for each column of a wide table."""
    likely = [
        column
        for column, cells in zip(columns, sample(table, columns, SCREENED_ROWS), strict=True)
        if has_shape(DATE_SHAPE, cells)
    ]
    return [column for column in likely if holds_dates(table, column)]


def holds_dates(table: Table, column: TableColumn) -> bool:
    """Whether the column is meant to be dates that are not plain numbers, though some cells may be bad."""
    if column.type != "VARCHAR":
        return column.type.startswith(("DATE", "TIMESTAMP"))
    if table.shares(column, [CellPattern(DATE_SHAPE).matches_sql("cell")])[0] < 0.5:
        return False
    return max(_shares(table, column).values()) >= 0.25  # a file may mix spellings; reading it will say so


def read_times(
    table: Table,
    column: TableColumn,
    dates: DateOrder | None = None,
    decimal: DecimalMark | None = None,
    *,
    strict: bool = True,
) -> Times:
    """The column's times. `dates` decides where cells such as 01/02/2024 do not.

    A bad or ambiguous cell is an error. Unless `strict`, a bad one is masked and the first reading is taken.
    """
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return table.array(column.sql if column.type == "TIMESTAMP_NS" else f"{column.sql}::TIMESTAMP")
    if holds_numbers(table, column) and not holds_dates(table, column):
        return _read_exactly(table, column, decimal, strict)

    shares = _shares(table, column)
    likely = [pattern for pattern, share in shares.items() if share == max(shares.values())]
    if likely[0].order is None:
        likely = likely[:1]
    readings = [(pattern, table.array(_column_sql(pattern, column))) for pattern in likely]
    readings.sort(key=lambda reading: (-reading[1].count(), reading[0].order != dates))
    (pattern, times), *rivals = readings

    if strict and (unread := np.ma.getmaskarray(times)).any():
        complaint = f"is not a {pattern.part} like the others; correct it, or pass --time with another column"
        table.reject_any(unread & table.array(f"{column.text} IS NOT NULL").filled(), column, complaint)
    if strict and dates is None and rivals and rivals[0][1].count() == times.count():
        complaint = "may be day first or month first; pass --dates day-first or --dates month-first"
        table.reject_any(np.ma.filled(times != rivals[0][1], False), column, complaint)
    if strict and not pattern.has_century:
        # strptime takes 00 to 68 for this century, which would put the 1960s after the 1990s.
        complaint = "does not show its century; save the dates with four-digit years"
        table.reject_any(np.ma.filled(times >= np.datetime64("2045"), False), column, complaint)
    if pattern.part == "date":
        return times
    stamps = times.data.astype("datetime64[M]") if pattern.part == "month" else times.data
    return np.ma.MaskedArray(stamps - np.datetime64("1900-01"), np.ma.getmask(times))


def _column_sql(pattern: DatePattern, column: TableColumn) -> str:
    """SQL for the timestamps. A plain cast is quickest, and is right for ISO dates that have no offset."""
    if pattern.formats:
        return pattern.sql(column.text)
    cell = f"{column.sql}::VARCHAR"
    is_plain = f"strpos({cell}, '-') = 5 AND {cell} NOT LIKE '%-%-%-%' AND NOT contains({cell}, '+')"
    plain = f"CASE WHEN {is_plain} THEN try_cast({cell} AS TIMESTAMP) END"
    return f"coalesce({plain}, {pattern.sql(column.text)})"


def _read_exactly(table: Table, column: TableColumn, decimal: DecimalMark | None, strict: bool) -> Times:
    """The column's numbers, as integers if all are whole: a float cannot hold an epoch in nanoseconds."""
    if strict:
        values = read_numbers(table, column, decimal)
    else:
        plain, with_comma = f"{column.sql}::VARCHAR", f"replace({column.text}, ',', '.')"
        either = f"coalesce(try_cast({plain} AS DOUBLE), try_cast({with_comma} AS DOUBLE))"
        values = table.array(either).filled(np.nan)
    numbers: Times = np.ma.masked_invalid(values)
    known = numbers.filled(0)
    if (known != np.floor(known)).any():
        return numbers
    if (np.abs(known) < 2**53).all():
        return np.ma.MaskedArray(known.astype(np.int64), numbers.mask)
    whole = table.array(f"try_cast({column.text} AS BIGINT)")
    return whole if whole.count() == numbers.count() else numbers


def _shares(table: Table, column: TableColumn) -> dict[DatePattern, float]:
    """For each pattern, the share of the first non-empty cells that it reads."""
    # A query that parses in every way is slow to plan, so patterns of another shape are left out.
    shaped = table.shares(column, [pattern.matches_sql("cell") for pattern in DATE_PATTERNS])
    patterns = [pattern for pattern, share in zip(DATE_PATTERNS, shaped, strict=True) if share]
    patterns = patterns or [DATE_PATTERNS[0]]
    read = table.shares(column, [f"{pattern.sql('cell')} IS NOT NULL" for pattern in patterns])
    return dict(zip(patterns, read, strict=True))
