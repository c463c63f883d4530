"""Read cells as numbers, as people and sites print them, or name the cell that is not one."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.tables.cells import CELL_TEXT, by_column, sample, stacked
from sojourn.tables.database import literal
from sojourn.tables.patterns import CellPattern
from sojourn.tables.table import Table, TableColumn

DecimalMark = Literal["point", "comma"]

DASHES = ("-", "--", "\u2013", "\u2014")
_MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "<na>", ".")
MISSING_NUMBERS = _MISSING_WORDS + DASHES
MULTIPLIERS = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}  # `m` may be metres
_MULTIPLIER = f"({'|'.join(MULTIPLIERS)})"
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")
_MOST_STACKED = 1000  # DuckDB takes more than linear time to stack columns
_GAPS = " \u00a0\u202f'\u2019"  # these group thousands whatever the decimal mark
_NUMBER_LIKE = re.compile(  # but one digit and a letter, as in 2B, is a symbol
    rf"[-+\u2212$€£( ]*[.,]?\d([\d.,{_GAPS}]+{_MULTIPLIER}|[\d.,{_GAPS}]*([eE][-+]?\d+)?)([ %$€£)].{{0,5}})?"
)
_FRACTION = re.compile(r"[-+]?\d+[.,]\d+(%|[A-Za-z]{0,2})")
_MULTIPLIED, _CODE = re.compile(rf".*\d ?{_MULTIPLIER}[ )$€£]*"), re.compile(rf"\d+ ?{_MULTIPLIER}")
_PLAIN = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
_PLAIN_LINES = re.compile(r"(-?\d+([.,]\d+)?([eE][-+]?\d+)?\n)+")

# Pairs of spellings that one column cannot have, and why.
CLASHES = {
    ("plain", "%"): "numbers with and without %, which may differ in scale; write them all alike",
    ("dash", "("): "brackets and a dash, which in accounts is zero; write 0, or leave a missing value empty",
    ("point", "comma"): "decimal points and commas; write them all alike, or pass --decimal comma",
}


def _number_pattern(decimal: str, thousands: str) -> CellPattern:
    grouped = rf"[1-9]\d{{0,2}}([{thousands}{_GAPS}]\d{{3}})+"
    lakhs = r"[1-9]\d?(,\d\d)+,\d{3}"
    digits = rf"((\d+|{grouped}|{lakhs})([{decimal}]\d*)?|[{decimal}]\d+)"
    gap, currency = "[ \u00a0\u202f]?", "[$€£]"
    amount = rf"{digits}([eE][-+]?\d+|{gap}{_MULTIPLIER})?({gap}[$€£%])?"
    signed = f"[-+\u2212]?({currency} ?-?)?{amount}"
    bracketed = rf"({currency} *)?\(({currency} ?)?{amount}\)({gap}[$€£%])?"
    return CellPattern(
        shape=f"({signed}|{bracketed})",
        dropped=f"[{thousands}{_GAPS}$€£%)]",
        replaced=((",", "."), ("\u2212", "-"), ("(", "-"), *MULTIPLIERS.items()),
    )


# How numbers are written with each decimal mark. A cleaned cell is a plain float.
NUMBER_PATTERNS: dict[DecimalMark, CellPattern] = {
    "point": _number_pattern(decimal=".", thousands=","),
    "comma": _number_pattern(decimal=",", thousands="."),
}


class Survey(NamedTuple):
    """What the first cells of a column show."""

    has_values: bool
    holds_numbers: bool
    """It is meant to be numbers, though some cells may be bad or carry a unit."""
    is_plain: bool
    """All are numbers with no more than a sign, a decimal mark and an exponent."""
    counts_rows: bool
    """It goes up or down in steps of 1."""
    code: str | None
    """A cell such as 12B, if no other such as 1.5B shows that the letter is a multiplier."""


def survey(table: Table, columns: Sequence[TableColumn]) -> dict[TableColumn, Survey]:
    """Survey any number of columns in a few queries."""
    return {
        column: _survey(column, cells) for column, cells in zip(columns, sample(table, columns), strict=True)
    }


def _survey(column: TableColumn, cells: list[str]) -> Survey:
    is_plain = bool(_PLAIN_LINES.fullmatch("\n".join([*cells, ""])))  # one match is quicker than one a cell
    is_numbers, code = is_plain, None
    if not is_plain and (known := [cell for cell in cells if cell.lower() not in _MISSING_WORDS]):
        numbers, fractions = (
            sum(map(bool, map(shape.fullmatch, known))) for shape in (_NUMBER_LIKE, _FRACTION)
        )
        # Symbols may be digits, but they are seldom fractions.
        is_numbers = numbers >= 0.5 * len(known) or fractions >= 0.05 * len(known)
        multiplied = list(filter(_MULTIPLIED.fullmatch, known))
        code = multiplied[0] if multiplied and all(map(_CODE.fullmatch, multiplied)) else None
    is_numbers = is_numbers if column.type == "VARCHAR" else _is_numeric(column)
    return Survey(bool(cells), is_numbers, is_plain, _counts_rows(cells), code)


def _counts_rows(cells: list[str]) -> bool:
    steps = []
    for earlier, later in pairwise(map(float, filter(_PLAIN.fullmatch, cells))):
        steps.append(later - earlier)
        if abs(steps[0]) != 1 or steps[-1] != steps[0]:
            return False
    return len(steps) > 1


def holds_numbers(table: Table, column: TableColumn) -> bool:
    """As `Survey.holds_numbers`, for one column."""
    return survey(table, [column])[column].holds_numbers


class Numbers(NamedTuple):
    """A column as floats, NaN where missing. `spellings` are named as in `CLASHES` and `MULTIPLIERS`."""

    values: Array
    spellings: Collection[str]


def read_numbers(table: Table, column: TableColumn, decimal: DecimalMark | None = None) -> Array:
    """The values of `read_number_columns`, for one column."""
    return read_number_columns(table, [column], decimal)[column].values


def read_number_columns(
    table: Table, columns: Sequence[TableColumn], decimal: DecimalMark | None
) -> dict[TableColumn, Numbers]:
    """Read any number of columns in a few queries. `decimal` decides where cells such as 1,234 do not."""
    if len(columns) > _MOST_STACKED:
        batches = (columns[i : i + _MOST_STACKED] for i in range(0, len(columns), _MOST_STACKED))
        return dict(item for batch in batches for item in read_number_columns(table, batch, decimal).items())
    found = dict(_read_typed(table, [column for column in columns if _is_numeric(column)]))
    # A plain cast is quickest. But between semicolons 1.234 may mean 1234, so both marks must be tried.
    if table.separator != ";" and decimal != "comma":
        found.update(_read_plain(table, [column for column in columns if column not in found]))
    found.update(_read_printed(table, [column for column in columns if column not in found], decimal))
    for column, (values, _) in found.items():
        table.reject_any(
            np.isinf(values), column, "is infinite; leave the cell empty if the value is missing"
        )
    return found


def describe_spellings(spellings: Collection[str]) -> str:
    """How a column was scaled, such as: in per cent. It is empty if the numbers were read as they stand."""
    phrases = ["in per cent"] if "%" in spellings else []
    if letters := [letter for letter in MULTIPLIERS if letter in spellings]:
        listed = f"{', '.join(letters[:-1])} and {letters[-1]}" if len(letters) > 1 else letters[0]
        phrases.append(f"with {listed} multiplied out")
    if "(" in spellings:
        phrases.append("with brackets as negative")
    if "dash" in spellings:
        phrases.append("with dashes as missing")
    return ", ".join(phrases)


def _is_numeric(column: TableColumn) -> bool:
    return bool(_NUMERIC_TYPE.fullmatch(column.type))


def _is_among(texts: Sequence[str], cell: str = "cell") -> str:
    return f"(lower({cell}) IN ({', '.join(map(literal, texts))}))"


def _read_typed(table: Table, columns: list[TableColumn]) -> Iterator[tuple[TableColumn, Numbers]]:
    if columns:
        cells = by_column(table, f"SELECT cell FROM {stacked(columns, 'DOUBLE')}", len(columns))["cell"]
        for column, values in zip(columns, cells, strict=True):
            yield column, Numbers(np.ascontiguousarray(values.filled(np.nan)), ())


def _read_plain(table: Table, columns: list[TableColumn]) -> Iterator[tuple[TableColumn, Numbers]]:
    """Those of the columns that a cast reads whole."""
    if not columns:
        return
    query = f"""SELECT number, coalesce(contains(cell, '.') AND number NOT NULL, false) AS has_point,
            CASE WHEN number IS NULL THEN coalesce(NOT {_is_among(_MISSING_WORDS, CELL_TEXT)}, false)
                ELSE false END AS is_unread
        FROM (SELECT cell, try_cast(cell AS DOUBLE) AS number FROM {stacked(columns)})"""
    cells = by_column(table, query, len(columns))
    for column, numbers, has_point, is_unread in zip(columns, *cells.values(), strict=True):
        if not is_unread.data.any():
            values = np.ascontiguousarray(numbers.filled(np.nan))
            rows = _first_rows({"point": has_point.data, "plain": (values > 0) | (values < 0)})
            yield column, Numbers(values, set(rows))


def _read_printed(
    table: Table, columns: list[TableColumn], decimal: DecimalMark | None
) -> Iterator[tuple[TableColumn, Numbers]]:
    """The columns by `NUMBER_PATTERNS`."""
    if not columns:
        return
    results = {
        "point": _quick_number_sql(".", NUMBER_PATTERNS["point"]),
        "comma": _quick_number_sql(",", NUMBER_PATTERNS["comma"]),
        "missing": f"cell IS NULL OR {_is_among(MISSING_NUMBERS)}",
        "dash": _is_among(DASHES),
        **{sign: f"contains(cell, '{sign}')" for sign in (",", "%", "(", *MULTIPLIERS)},
    }
    query = f"SELECT {', '.join(f'{sql} AS r{i}' for i, sql in enumerate(results.values()))}"
    query += f" FROM (SELECT {CELL_TEXT} AS cell FROM {stacked(columns)})"
    cells = dict(zip(results, by_column(table, query, len(columns)).values(), strict=True))
    for position, column in enumerate(columns):
        point, comma = (cells[mark][position].filled(np.nan) for mark in NUMBER_PATTERNS)
        flags = {name: cells[name][position].filled(False) for name in results if name not in NUMBER_PATTERNS}
        yield column, _choose_reading(table, column, {"point": point, "comma": comma}, flags, decimal)


def _choose_reading(
    table: Table,
    column: TableColumn,
    readings: dict[DecimalMark, Array],
    flags: dict[str, Array],
    decimal: DecimalMark | None,
) -> Numbers:
    """The reading by the decimal mark that reads more cells, which must be all of them, and alike."""
    point, comma = readings["point"], readings["comma"]
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    mark: DecimalMark = (decimal or "point") if lead == 0 else "point" if lead > 0 else "comma"
    if lead == 0 and decimal is None and (table.separator == ";" or flags[","].any()):
        complaint = "may have a decimal or a thousands mark; pass --decimal point or --decimal comma"
        table.reject_any((point < comma) | (point > comma), column, complaint)
    values = np.ascontiguousarray(readings[mark])
    is_read = ~np.isnan(values)
    complaint = "is not a number; correct it, or leave the cell empty if the value is missing"
    table.reject_any(~is_read & ~flags["missing"], column, complaint)

    uses = {sign: flags[sign] for sign in ("dash", "%", "(", *MULTIPLIERS)}
    rows = _first_rows(
        uses | {mark: is_read & (point != comma), "plain": is_read & ~uses["%"] & (values != 0)}
    )
    for pair, clash in CLASHES.items():
        if all(spelling in rows for spelling in pair):
            earlier, later = sorted(rows[spelling] for spelling in pair)
            table.reject(later, column, f"is unlike {table.row_name(earlier)}: the column mixes {clash}")
    return Numbers(values, set(rows))


def _first_rows(masks: Mapping[str, Array]) -> dict[str, int]:
    return {name: int(mask.argmax()) for name, mask in masks.items() if mask.any()}


def _quick_number_sql(mark: str, pattern: CellPattern) -> str:
    """As `number_sql` of `cell`, but sparing the commonest cells their cleaning."""
    return rf"""CASE WHEN regexp_full_match(cell, '-?\d+([{mark}]\d+)?')
        THEN try_cast(replace(cell, ',', '.') AS DOUBLE) ELSE {number_sql(pattern, "cell")} END"""


def number_sql(pattern: CellPattern, cell: str) -> str:
    """SQL for the cell's value; NULL unless it is a number in this pattern."""
    return f"CASE WHEN {pattern.matches_sql(cell)} THEN try_cast({pattern.cleaned_sql(cell)} AS DOUBLE) END"
