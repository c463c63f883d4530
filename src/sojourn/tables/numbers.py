"""Read a column's cells as numbers, with either decimal mark, or name the cell that is not one."""

import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.database import literal
from sojourn.tables.table import Column, Table

DecimalMark = Literal["point", "comma"]

MISSING_NUMBERS = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".")
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands
_GAPS = " \u00a0\u202f'\u2019"  # these group thousands whatever the decimal mark


def holds_numbers(table: Table, column: Column) -> bool:
    """Whether the column is meant to be numbers, though some cells may be bad or carry a unit."""
    if column.type != "VARCHAR":
        return bool(_NUMERIC_TYPE.fullmatch(column.type))
    looks = literal(f"[-+\u2212$€£( ]*[.,]?\\d[\\d.,{_GAPS}]*([eE][-+]?\\d+)?([ %$€£)].{{0,5}})?")
    conditions = [f"regexp_full_match(cell, {looks})", r"regexp_full_match(cell, '-?\d+[.,]\d+')"]
    numbers, fractions = table.shares(column, conditions, where=f"NOT {_is_missing('cell')}")
    return numbers >= 0.5 or fractions >= 0.05  # symbols may be digits, but they are seldom fractions


def read_numbers(table: Table, column: Column, decimal: DecimalMark | None = None) -> NDArray[np.float64]:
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


def _parse(table: Table, column: Column, decimal: DecimalMark | None) -> np.ma.MaskedArray:
    cell = column.text
    # Semicolons come from places where 1.234 is a thousand and more, so they get the long look.
    if table.separator != ";" and decimal != "comma":
        plain = f"try_cast({column.sql}::VARCHAR AS DOUBLE)"
        if not table.one(f"bool_or(CASE WHEN {plain} IS NULL THEN NOT {_is_missing(cell)} END)")[0]:
            return table.array(plain)

    readings = {mark: table.array(_number(cell, mark)) for mark in _MARKS}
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


def _number(cell: str, mark: DecimalMark) -> str:
    """SQL for the cell's value, if it is a well-formed number with this decimal mark."""
    decimal, thousands = _MARKS[mark]
    groups = f"[{thousands}{_GAPS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({groups}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"  # the last is lakhs and crores
    digits = rf"(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    pattern = f"[-+\u2212]?([$€£] ?-?)?{digits}([ \u00a0]?[$€£])?"
    bare = f"regexp_replace({cell}, {literal(f'[{thousands}{_GAPS}$€£]')}, '', 'g')"
    cleaned = f"replace(replace({bare}, ',', '.'), '\u2212', '-')"
    return f"CASE WHEN regexp_full_match({cell}, {literal(pattern)}) THEN try_cast({cleaned} AS DOUBLE) END"
