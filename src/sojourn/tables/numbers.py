"""Read a column's cells as numbers, with either decimal mark, or name the cell that is not one."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.database import literal
from sojourn.tables.patterns import CellPattern
from sojourn.tables.table import Table, TableColumn

DecimalMark = Literal["point", "comma"]

MISSING_NUMBERS = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".")
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_GAPS = " \u00a0\u202f'\u2019"  # these group thousands whatever the decimal mark


def _number_pattern(decimal: str, thousands: str) -> CellPattern:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}{_GAPS}]\d{{3}})+"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}"
    digits = rf"((\d+|{grouped}|{lakhs})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    return CellPattern(
        shape=f"[-+\u2212]?([$€£] ?-?)?{digits}([ \u00a0]?[$€£])?",
        dropped=f"[{thousands}{_GAPS}$€£]",
        replaced=((",", "."), ("\u2212", "-")),
    )


# How numbers are written with each decimal mark. A cleaned cell is a plain float.
NUMBER_PATTERNS: dict[DecimalMark, CellPattern] = {
    "point": _number_pattern(decimal=".", thousands=","),
    "comma": _number_pattern(decimal=",", thousands="."),
}


def holds_numbers(table: Table, column: TableColumn) -> bool:
    """Whether the column is meant to be numbers, though some cells may be bad or carry a unit."""
    if column.type != "VARCHAR":
        return bool(_NUMERIC_TYPE.fullmatch(column.type))
    number_like = literal(f"[-+\u2212$€£( ]*[.,]?\\d[\\d.,{_GAPS}]*([eE][-+]?\\d+)?([ %$€£)].{{0,5}})?")
    conditions = [f"regexp_full_match(cell, {number_like})", r"regexp_full_match(cell, '-?\d+[.,]\d+')"]
    numbers, fractions = table.shares(column, conditions, where=f"NOT {_is_missing('cell')}")
    return numbers >= 0.5 or fractions >= 0.05  # symbols may be digits, but they are seldom fractions


def read_numbers(
    table: Table, column: TableColumn, decimal: DecimalMark | None = None
) -> NDArray[np.float64]:
    """The column as floats, NaN where missing. `decimal` decides where cells such as 1,234 do not."""
    if _NUMERIC_TYPE.fullmatch(column.type):
        values = table.array(f"{column.sql}::DOUBLE").filled(np.nan)
    else:
        parsed = _parse(table, column, decimal)
        unread = np.ma.getmaskarray(parsed)
        if unread.any():
            table.reject_any(
                unread & ~table.array(_is_missing(column.text)).filled(True),
                column,
                "is not a number; correct it, or leave the cell empty if the value is missing",
            )
        values = parsed.filled(np.nan)
    table.reject_any(np.isinf(values), column, "is infinite; leave the cell empty if the value is missing")
    return np.asarray(values, dtype=np.float64)


def _is_missing(cell: str) -> str:
    return f"(lower({cell}) IN ({', '.join(map(literal, MISSING_NUMBERS))}))"


def _parse(table: Table, column: TableColumn, decimal: DecimalMark | None) -> np.ma.MaskedArray:
    """The cells as floats, by the decimal mark that reads more of them; masked where it reads none."""
    cell = column.text
    # A plain cast is quickest. But between semicolons 1.234 may mean 1234, so both marks must be tried.
    if table.separator != ";" and decimal != "comma":
        plain = f"try_cast({column.sql}::VARCHAR AS DOUBLE)"
        if not table.one(f"bool_or(CASE WHEN {plain} IS NULL THEN NOT {_is_missing(cell)} END)")[0]:
            return table.array(plain)

    readings = {mark: table.array(number_sql(pattern, cell)) for mark, pattern in NUMBER_PATTERNS.items()}
    point, comma = readings["point"], readings["comma"]
    if point.count() != comma.count():
        return point if point.count() > comma.count() else comma
    if decimal is None:
        differs = np.ma.filled(point != comma, False)
        if table.separator == ";" or table.one(f"bool_or(contains({cell}, ','))")[0]:
            table.reject_any(
                differs,
                column,
                "may have a decimal or a thousands mark; pass --decimal point or --decimal comma",
            )
    return readings[decimal or "point"]


def number_sql(pattern: CellPattern, cell: str) -> str:
    """SQL for the cell's value; NULL unless it is a number in this pattern."""
    return f"CASE WHEN {pattern.matches_sql(cell)} THEN try_cast({pattern.cleaned_sql(cell)} AS DOUBLE) END"
