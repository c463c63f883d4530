"""Load CSV or TSV text into DuckDB, every cell as text, keeping only the rows that are data."""

import csv
import re
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from sojourn.errors import DataError
from sojourn.tables.csv_dialect import HEAD_LINES, NO_SEPARATOR, Layout, find_layout
from sojourn.tables.database import Database, literal
from sojourn.tables.formula_escaping import restored, restored_sql
from sojourn.tables.table import Column, Table

MAX_COLUMNS = 10_000
_END_MARK = "\x1e"
_TOTAL_LABEL = re.compile(
    r"(grand )?(totals?|totale|sum|summe|gesamt|average|mean) ?(:|\(.*\))?", re.IGNORECASE
)
_NOTE = re.compile(r"(sources?|notes?|quelle)\s*:|[#*] |```", re.IGNORECASE)


def load_delimited(database: Database, copy: Path, name: str) -> Table:
    """Load `copy`, a scratch file of UTF-8 text with Unix line ends, which this may alter."""
    try:
        with copy.open(encoding="utf-8") as file:
            layout = find_layout(list(islice(file, HEAD_LINES)), name)
    except csv.Error as error:
        raise DataError(f"this is not a table, or a quote is never closed ({error})", place=name) from None
    if layout.width > MAX_COLUMNS:
        raise DataError(f"{layout.width:,} columns are too many; the limit is {MAX_COLUMNS:,}", place=name)

    if not _load_rows(database, copy, layout):
        raise _find_fault(copy, layout, name)
    columns = tuple(Column(restored(column), f"c{i}") for i, column in enumerate(layout.names))
    separator = "," if layout.separator in (NO_SEPARATOR, " ") else layout.separator
    table = Table(name, columns, database, partial(_row_in_file, copy, layout), separator)
    _drop_blank_rows(table, layout)
    while _drop_footer_row(table):
        _drop_blank_rows(table, layout)
    if _has_ragged_rows(table, layout):
        raise _find_fault(copy, layout, name)
    return table


def _load_rows(database: Database, copy: Path, layout: Layout) -> bool:
    """Create `cells`, where a short row is padded with NULL. False if it is malformed."""
    # DuckDB ends quietly at a quote that is never closed, so a mark shows that it got to the end.
    with copy.open("a", encoding="utf-8", newline="") as file:
        file.write(f"\n{_END_MARK}\n")
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(layout.width))
    cells = ", ".join(f"{restored_sql(f'c{i}')} AS c{i}" for i in range(layout.width))
    # In a single column a blank line is an empty cell, which DuckDB keeps only if '' is its NULL.
    empties = "nullstr = chr(1), null_padding = true" if layout.width > 1 else "nullstr = ''"
    try:
        database.connection.execute(f"""
            CREATE TABLE cells AS SELECT row_number() OVER () - 1 AS record, {cells} FROM read_csv(
                {literal(str(copy))}, columns = {{{types}}}, auto_detect = false, header = false,
                skip = {layout.first_data_row}, delim = {literal(layout.separator)}, quote = '"',
                escape = '"', new_line = '\\n', parallel = false, {empties})""")
    except duckdb.InvalidInputException:
        return False
    marks = database.connection.execute(f"DELETE FROM cells WHERE c0 = {literal(_END_MARK)}").fetchall()
    return bool(marks[0][0] == 1)


def _drop_blank_rows(table: Table, layout: Layout) -> None:
    """Drop lines of spaces, and empty rows at the end. Other rows of empty cells are missing values."""
    execute = table.database.connection.execute
    if layout.width > 1:
        execute(f"DELETE FROM cells WHERE c1 IS NULL AND {table.columns[0].text} IS NULL")
    filled = " OR ".join(f"{column.text} IS NOT NULL" for column in table.columns)
    execute(f"DELETE FROM cells WHERE record > (SELECT coalesce(max(record), -1) FROM cells WHERE {filled})")


def _drop_footer_row(table: Table) -> bool:
    """Drop the last row if it is a total or a note, unless its label is also data. True if dropped."""
    execute = table.database.connection.execute
    texts = ", ".join(column.text for column in table.columns)
    last = execute(f"SELECT record, {texts} FROM cells ORDER BY record DESC LIMIT 1").fetchall()
    if not last:
        return False
    record, *cells = last[0]
    filled = {column: cell for column, cell in zip(table.columns, cells, strict=True) if cell}
    is_note = len(filled) == 1 < len(cells)
    if not is_note and not any(re.search(r"\d", cell) for cell in filled.values()):
        return False
    for column, cell in filled.items():
        is_label = _NOTE.match(cell) if is_note else _TOTAL_LABEL.fullmatch(cell)
        if is_label and table.one(f"count_if({column.text} = {literal(cell)})")[0] == 1:
            place = f"{table.name}, row {table.row_in_file(record)}"
            warnings.warn(f"{place}: left out the {cell[:40]!r} row", stacklevel=2)
            execute(f"DELETE FROM cells WHERE record = {record}")
            return True
    return False


def _has_ragged_rows(table: Table, layout: Layout) -> bool:
    faults = [f"trim(c{i}) != ''" for i in range(len(layout.names), layout.width)]
    if layout.width > 1:
        faults.append(f"c{_cells_needed(layout) - 1} IS NULL")
    return bool(faults and table.one(f"bool_or({' OR '.join(faults)})")[0])


def _cells_needed(layout: Layout) -> int:
    """A header may end in a separator where the rows do not."""
    return max(
        (i + 1 for i, name in enumerate(layout.names) if name != f"column{i + 1}"), default=len(layout.names)
    )


# DuckDB does not say which line a row came from. These read the text again, only for a message.


def _numbered_rows(copy: Path, layout: Layout, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    with copy.open(encoding="utf-8") as file:
        reader = csv.reader(file, delimiter=layout.separator, skipinitialspace=True, strict=strict)
        yield from islice(enumerate(reader, start=1), layout.first_data_row, None)


def _row_in_file(copy: Path, layout: Layout, record: int) -> int:
    numbers = (number for number, row in _numbered_rows(copy, layout) if row or layout.width == 1)
    return next(islice(numbers, record, None))


def _find_fault(copy: Path, layout: Layout, name: str) -> DataError:
    expected, number = len(layout.names), layout.first_data_row
    try:
        for number, row in _numbered_rows(copy, layout, strict=True):
            too_long = len(row) > layout.width or any(cell.strip() for cell in row[expected:])
            too_short = len(row) < _cells_needed(layout) and "".join(row).strip(f" {_END_MARK}")
            if too_long or too_short:
                line = layout.separator.join(row)[:60]
                fix = (
                    "put quotes around a cell that holds the separator"
                    if too_long
                    else "complete or delete it"
                )
                cause = f"expected {expected} cells but found {len(row)} in {line!r}; {fix}"
                return DataError(cause, place=f"{name}, row {number}")
    except csv.Error:
        return DataError("a quote is not closed at the end of its cell", place=f"{name}, row {number + 1}")
    return DataError("this text cannot be read as a table; check its quotes and line lengths", place=name)
