"""Read a column's cells as times, in the spellings people use, or name the cell that is not one."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.database import literal
from sojourn.tables.numbers import DecimalMark, holds_numbers, read_numbers
from sojourn.tables.patterns import CellPattern
from sojourn.tables.table import SAMPLE_CELLS, Table, TableColumn

DateOrder = Literal["day-first", "month-first"]

_NOT_A_TIME = "is not a date like the others; correct it, or pass --file-order to keep the rows as they are"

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
)
_ANY_DATE = CellPattern("|".join(f"({pattern.shape})" for pattern in DATE_PATTERNS))


def date_columns(table: Table, columns: list[TableColumn]) -> list[TableColumn]:
    """Those of the columns that hold dates, found without a query for each column of a wide table."""
    # Empty cells are not sampled, so in a longer table one of them brings later rows into the sample.
    has_more_rows = len(table) > SAMPLE_CELLS
    candidates = table.database.columns_that_may_match(
        f"(FROM cells LIMIT {SAMPLE_CELLS})",
        [column.sql for column in columns if column.type == "VARCHAR"],
        "coalesce(" + _ANY_DATE.matches_sql("nullif(trim(cell), '')") + f", {has_more_rows})",
    )
    screened = [column for column in columns if column.type != "VARCHAR" or column.sql in candidates]
    return [column for column in screened if holds_dates(table, column)]


def holds_dates(table: Table, column: TableColumn) -> bool:
    """Whether the column is meant to be dates, though some cells may be bad."""
    if column.type != "VARCHAR":
        return column.type.startswith(("DATE", "TIMESTAMP"))
    if table.shares(column, [_ANY_DATE.matches_sql("cell")])[0] < 0.5:
        return False
    return max(_shares(table, column)) >= 0.25  # a file may mix spellings; reading it will say so


def read_times(
    table: Table, column: TableColumn, dates: DateOrder | None = None, decimal: DecimalMark | None = None
) -> NDArray[Any]:
    """The column as datetime64 (NaT where empty), or as floats (NaN) if it holds years or other numbers.

    `dates` decides where cells such as 01/02/2024 do not.
    """
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return _filled(table.array(f"{column.sql}::TIMESTAMP"))
    if holds_numbers(table, column) and not holds_dates(table, column):
        return read_numbers(table, column, decimal)

    shares = _shares(table, column)
    likely = [pattern for pattern, share in zip(DATE_PATTERNS, shares, strict=True) if share == max(shares)]
    if likely[0].order is None:
        likely = likely[:1]
    readings = [(pattern, table.array(pattern.sql(column.text))) for pattern in likely]
    readings.sort(key=lambda reading: (-reading[1].count(), reading[0].order != dates))
    (pattern, times), *rivals = readings

    if (unread := np.ma.getmaskarray(times)).any():
        table.reject_any(unread & table.array(f"{column.text} IS NOT NULL").filled(), column, _NOT_A_TIME)
    if dates is None and rivals and rivals[0][1].count() == times.count():
        complaint = "may be day first or month first; pass --dates day-first or --dates month-first"
        table.reject_any(np.ma.filled(times != rivals[0][1], False), column, complaint)
    if not pattern.has_century:
        # strptime takes 00 to 68 for this century, which would put the 1960s after the 1990s.
        complaint = "does not show its century; save the dates with four-digit years"
        table.reject_any(_filled(times) >= np.datetime64("2045"), column, complaint)
    return _filled(times)


def _shares(table: Table, column: TableColumn) -> list[float]:
    """For each date pattern, the share of the first non-empty cells that it reads."""
    return table.shares(column, [f"{pattern.sql('cell')} IS NOT NULL" for pattern in DATE_PATTERNS])


def _filled(times: np.ma.MaskedArray) -> NDArray[np.datetime64]:
    return np.asarray(times.filled(np.datetime64("NaT", "us")), dtype="datetime64[us]")
