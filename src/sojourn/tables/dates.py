"""Read a column's cells as times, in the spellings people use, or name the cell that is not one."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.database import literal
from sojourn.tables.numbers import DecimalMark, holds_numbers, read_numbers
from sojourn.tables.table import Column, Table

DateOrder = Literal["day-first", "month-first"]

_WITH_SLASHES = "replace({cell}, '-', '/')"
_WEEKDAY = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_WITHOUT_WEEKDAY = f"regexp_replace({{cell}}, '(?i)^{_WEEKDAY}', '')"
_NOT_A_TIME = "is not a date like the others; correct it, or pass --file-order to keep the rows as they are"


@dataclass(frozen=True)
class _Spelling:
    """A regular expression for the whole cell, and SQL that turns the text `{cell}` into a timestamp."""

    shape: str
    conversion: str
    order: DateOrder | None = None
    has_century: bool = True

    def sql(self, cell: str) -> str:
        value = self.conversion.replace("{cell}", cell)
        return f"CASE WHEN regexp_full_match({cell}, {literal('(?i)' + self.shape)}) THEN {value} END"


def _strptime(*dates: str, cell: str = "{cell}") -> str:
    """A failed format is slow, so each cell tries only the clock that its shape calls for."""

    def parse(*clocks: str) -> str:
        formats = ", ".join(literal(date + clock) for clock in clocks for date in dates)
        return f"try_strptime({cell}, [{formats}])"

    return f"""CASE WHEN NOT contains({{cell}}, ':') THEN {parse("")}
        WHEN {{cell}} ILIKE '%M' THEN {parse(" %I:%M %p", " %I:%M:%S %p")}
        WHEN {{cell}} LIKE '%:%:%' THEN {parse(" %H:%M:%S", " %H:%M:%S.%f")}
        ELSE {parse(" %H:%M")} END"""


def _named(year: str) -> list[str]:
    """The formats with a month's name, short or long."""
    dates = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d%b%Y", "%b %Y", "%b-%Y")
    return [date.replace("%b", month).replace("%Y", year) for date in dates for month in ("%b", "%B")]


def _quarter() -> str:
    year = r"try_cast(regexp_extract({cell}, '\d{4}') AS INTEGER)"
    quarter = "try_cast(regexp_extract({cell}, '[Qq]([1-4])', 1) AS INTEGER)"
    return f"make_date({year}, 3 * {quarter} - 2, 1)::TIMESTAMP"


def _spellings() -> list[_Spelling]:
    # A cast to TIMESTAMP drops an offset, which would shuffle the hour when the clocks go back.
    iso = """CASE WHEN regexp_matches({cell}, ':.*[-+]') THEN try_cast({cell} AS TIMESTAMPTZ)::TIMESTAMP
        ELSE try_cast({cell} AS TIMESTAMP) END"""
    spellings = [
        _Spelling(r"\d{4}[-/]\d\d?[-/]\d\d?([ T][\d:.Z+ UTC-]*)?", iso),
        _Spelling(r"\d{4}[-/.]\d\d?[-/.]\d\d?( .*)?", _strptime("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")),
        _Spelling(r"\d{4}[-/: ]?Q[1-4]|Q[1-4][-/ ]?\d{4}", _quarter()),
        _Spelling(r"\d{4}[-/M]\d\d?", _strptime("%Y-%m", "%Y/%m", "%YM%m", "%Ym%m")),
        _Spelling(r"\d{4}-W\d\d", _strptime("%G-W%V")),
        _Spelling(r"\d\d?/\d{4}", _strptime("%m/%Y")),
        _Spelling(rf"{_WEEKDAY}.*\d{{4}}.*", _strptime(*_named("%Y"), cell=_WITHOUT_WEEKDAY)),
    ]
    for year, digits in (("%Y", r"\d{4}( .*)?"), ("%y", r"\d\d( .*)?")):
        slashed, full = rf"\d\d?[-/]\d\d?[-/]{digits}", year == "%Y"
        spellings += [
            _Spelling(slashed, _strptime(f"%d/%m/{year}", cell=_WITH_SLASHES), "day-first", full),
            _Spelling(slashed, _strptime(f"%m/%d/{year}", cell=_WITH_SLASHES), "month-first", full),
            _Spelling(rf"\d\d?\.\d\d?\.{digits}", _strptime(f"%d.%m.{year}"), None, full),
            _Spelling(
                rf"(\d\d?[- ]?)?[a-z]{{3,9}}( \d\d?,?)?[- ]?{digits}", _strptime(*_named(year)), None, full
            ),
        ]
    return spellings


_SPELLINGS = _spellings()
_ANY_SHAPE = literal("(?i)" + "|".join(f"({spelling.shape})" for spelling in _SPELLINGS))


def holds_dates(table: Table, column: Column) -> bool:
    """Whether the column is meant to be dates, though some cells may be bad."""
    if column.type != "VARCHAR":
        return column.type.startswith(("DATE", "TIMESTAMP"))
    if table.shares(column, [f"regexp_full_match(cell, {_ANY_SHAPE})"])[0] < 0.5:
        return False
    return max(_shares(table, column)) >= 0.25  # a file may mix spellings; reading it will say so


def read_times(
    table: Table, column: Column, dates: DateOrder | None = None, decimal: DecimalMark | None = None
) -> NDArray[Any]:
    """The column as datetime64 (NaT where empty), or as floats (NaN) if it holds years or other numbers.

    `dates` decides where cells such as 01/02/2024 do not.
    """
    if column.type.startswith(("DATE", "TIMESTAMP")):
        return _filled(table.array(f"{column.sql}::TIMESTAMP"))
    if holds_numbers(table, column) and not holds_dates(table, column):
        return read_numbers(table, column, decimal)

    shares = _shares(table, column)
    likely = [spelling for spelling, share in zip(_SPELLINGS, shares, strict=True) if share == max(shares)]
    if likely[0].order is None:
        likely = likely[:1]
    readings = [(spelling, table.array(spelling.sql(column.text))) for spelling in likely]
    readings.sort(key=lambda reading: (-reading[1].count(), reading[0].order != dates))
    (spelling, times), *rivals = readings

    if (unread := np.ma.getmaskarray(times)).any():
        table.reject_any(unread & table.array(f"{column.text} IS NOT NULL").filled(), column, _NOT_A_TIME)
    if dates is None and rivals and rivals[0][1].count() == times.count():
        complaint = "may be day first or month first; pass --dates day-first or --dates month-first"
        table.reject_any(np.ma.filled(times != rivals[0][1], False), column, complaint)
    if not spelling.has_century:
        # strptime takes 00 to 68 for this century, which would put the 1960s after the 1990s.
        complaint = "does not show its century; save the dates with four-digit years"
        table.reject_any(_filled(times) >= np.datetime64("2045"), column, complaint)
    return _filled(times)


def _shares(table: Table, column: Column) -> list[float]:
    return table.shares(column, [f"{spelling.sql('cell')} IS NOT NULL" for spelling in _SPELLINGS])


def _filled(times: np.ma.MaskedArray) -> NDArray[np.datetime64]:
    return np.asarray(times.filled(np.datetime64("NaT", "us")), dtype="datetime64[us]")
