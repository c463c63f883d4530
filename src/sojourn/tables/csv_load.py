"""Load CSV or TSV text into DuckDB, every cell as text, keeping only the rows that are data."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path

import duckdb

from sojourn.errors import DataError
from sojourn.tables.csv_dialect import HEAD_LINES, NO_SEPARATOR, Dialect, find_dialect, split_rows
from sojourn.tables.database import Database, literal
from sojourn.tables.formula_escaping import restored, restored_sql
from sojourn.tables.table import Table, TableColumn

MAX_COLUMNS = 10_000
# What DuckDB raises for malformed text. Other subclasses of its Error are about memory or the disk.
_PARSE_ERRORS = (duckdb.Error, duckdb.InvalidInputException, duckdb.NotImplementedException)
_AS_IT_IS = (  # options that leave read_csv nothing to guess from a file's name or text
    "auto_detect = false, header = false, new_line = '\\n', compression = 'none', hive_partitioning = false"
)
_OPEN_QUOTE = "a quote is not closed at the end of its cell"
_LONG_ROW = f"{_OPEN_QUOTE}, or the row is longer than 2 MB"
_TOTAL_LABEL = re.compile(
    r"(grand )?(totals?|totale|sum|summe|gesamt|average|mean) ?(:|\(.*\))?", re.IGNORECASE
)
_NOTE = re.compile(r"(sources?|notes?|quelle)\s*:|[#*] |```", re.IGNORECASE)


@contextmanager
def open_csv(database: Database, file: Path, name: str) -> Iterator[Table]:
    """Hold a file of UTF-8 text with Unix line ends as `cells`. `name` is the file's in messages."""
    try:
        with file.open(encoding="utf-8") as lines:
            dialect = find_dialect(list(islice(lines, HEAD_LINES)), name)
        if dialect.width > MAX_COLUMNS:
            cause = f"{dialect.width:,} columns are too many; the limit is {MAX_COLUMNS:,}"
            raise DataError(cause, place=name)
        _load_rows(database, file, dialect, name)
    except csv.Error as error:
        raise DataError(f"this is not a table, or a quote is never closed ({error})", place=name) from None
    except duckdb.Error as error:
        if type(error) not in _PARSE_ERRORS:
            raise
        cause = "this text cannot be read as a table; check its quotes and line lengths"
        raise DataError(cause, place=name) from None

    columns = tuple(TableColumn(restored(column), f"c{i}") for i, column in enumerate(dialect.names))
    separator = "," if dialect.separator in (NO_SEPARATOR, " ") else dialect.separator
    table = Table(name, columns, database, partial(_row_in_file, file, dialect), separator)
    if dialect.width > 1:  # lines of spaces; other rows of empty cells are missing values
        database.connection.execute(f"DELETE FROM cells WHERE c1 IS NULL AND {columns[0].text} IS NULL")
    _drop_footer(table)
    _reject_ragged_row(table, dialect)
    yield table
    database.connection.execute("DROP TABLE cells")


def _load_rows(database: Database, file: Path, dialect: Dialect, name: str) -> None:
    """Create `cells`, in which a short row is padded with NULL, or raise at the first row DuckDB rejects."""
    execute = database.connection.execute
    # In parallel, DuckDB 1.4 can take a line break within a cell for the end of a row.
    has_multiline_cells = _has_multiline_cells(database, file, dialect.separator)
    if has_multiline_cells:
        _reject_open_quote(file, dialect, name)
    _create_cells(database, _read_csv_sql(file, dialect, parallel=not has_multiline_cells), dialect)

    rejected = execute("""SELECT line, error_type, csv_line FROM reject_errors
        ORDER BY line, error_type = 'TOO MANY COLUMNS' LIMIT 1""")
    for row, fault, text in rejected.fetchall():
        if fault == "TOO MANY COLUMNS":
            cause = _wrong_width(next(split_rows([text.lstrip("\n")], dialect.separator)), dialect)
        elif fault == "LINE SIZE OVER MAXIMUM":
            cause = _LONG_ROW
        else:
            cause = _OPEN_QUOTE
        raise DataError(cause, place=f"{name}, row {row}")
    execute("DROP TABLE reject_errors; DROP TABLE reject_scans")


def _has_multiline_cells(database: Database, file: Path, separator: str) -> bool:
    """Whether any line may end within a quoted cell."""
    with file.open("rb") as source:
        if not any(b'"' in piece for piece in iter(partial(source.read, 1 << 20), b"")):
            return False
    ends_in_quotes = literal(f'(^|[{separator}]) *"([^"]|"")*$')
    query = f"""SELECT bool_or(regexp_matches(line, {ends_in_quotes})) FROM read_csv(
        {literal(str(file))}, {_AS_IT_IS}, columns = {{line: 'VARCHAR'}},
        delim = chr(1), quote = '', escape = '', strict_mode = false)"""
    return bool(database.connection.execute(query).fetchall()[0][0])


def _reject_open_quote(file: Path, dialect: Dialect, name: str) -> None:
    """Raise if the file ends within quotes, where DuckDB's serial read stops without a word."""
    number, last = 0, []
    with file.open(encoding="utf-8") as lines:
        try:
            # One more blank line is a row of no cells, unless an open quote takes it in.
            for row in split_rows(chain(lines, ["\n"]), dialect.separator):
                number, last = number + 1, row
        except csv.Error:
            raise DataError(_LONG_ROW, place=f"{name}, row {number + 1}") from None
    if last:
        raise DataError(_OPEN_QUOTE, place=f"{name}, row {number}")


def _read_csv_sql(file: Path, dialect: Dialect, *, parallel: bool) -> str:
    """SQL for the data rows as columns c0, c1 and so on. Malformed rows go to the table `reject_errors`."""
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(dialect.width))
    # NULL marks padding, so an empty cell is ''. But in a single column a blank line is an empty cell,
    # which DuckDB keeps only if '' is its NULL.
    nulls = "nullstr = chr(1), null_padding = true" if dialect.width > 1 else "nullstr = ''"
    return f"""read_csv(
        {literal(str(file))}, {_AS_IT_IS}, columns = {{{types}}}, skip = {dialect.first_data_row},
        delim = {literal(dialect.separator)}, quote = '"', escape = '"',
        {nulls}, parallel = {parallel}, store_rejects = true)"""


def _create_cells(database: Database, source: str, dialect: Dialect) -> None:
    names = [f"c{i}" for i in range(dialect.width)]
    escaped = database.columns_that_may_match(source, names, "starts_with(cell, '''')")
    cells = ", ".join(f"{restored_sql(name)} AS {name}" if name in escaped else name for name in names)
    # Rows are stored in the file's order. Numbering them with row_number() would make the read serial.
    database.connection.execute(f"""
        CREATE TABLE cells AS SELECT 0::BIGINT AS record, {cells} FROM {source};
        UPDATE cells SET record = rowid""")


def _drop_footer(table: Table) -> None:
    """Drop empty rows, totals and notes from the end of the table."""
    execute = table.database.connection.execute
    while (last := table.one("max(record)")[0]) is not None:
        cells = [(cell or "").strip(" ") for cell in _cells_of(table, last)[: len(table.columns)]]
        if not any(cells):
            filled = f"SELECT coalesce(max(record), -1) FROM cells WHERE {table.is_filled}"
            execute(f"DELETE FROM cells WHERE record > ({filled})")
        elif label := _footer_label(table, cells):
            place = f"{table.name}, row {table.row_in_file(last)}"
            warnings.warn(f"{place}: left out the {label[:40]!r} row", stacklevel=2)
            execute(f"DELETE FROM cells WHERE record = {last}")
        else:
            return


def _footer_label(table: Table, cells: list[str]) -> str | None:
    """The cell that marks this row as a total or a note, unless other rows have it as data."""
    filled = {column: cell for column, cell in zip(table.columns, cells, strict=True) if cell}
    is_note = len(filled) == 1 and len(cells) > 1
    if not is_note and not any(re.search(r"\d", cell) for cell in filled.values()):
        return None
    for column, cell in filled.items():
        is_label = _NOTE.match(cell) if is_note else _TOTAL_LABEL.fullmatch(cell)
        if is_label and table.one(f"count_if({column.text} = {literal(cell)})")[0] == 1:
            return cell
    return None


def _reject_ragged_row(table: Table, dialect: Dialect) -> None:
    """Raise at the first row that lacks a named column, or has a value beyond the header."""
    if dialect.width == 1:
        return
    beyond = ", ".join(["''", *(f"c{i}" for i in range(len(dialect.names), dialect.width))])
    is_ragged = f"c{dialect.min_width - 1} IS NULL OR trim(concat({beyond})) != ''"
    record = table.one(f"min(record) FILTER ({is_ragged})")[0]
    if record is not None:
        cells = [cell for cell in _cells_of(table, record) if cell is not None]
        raise DataError(_wrong_width(cells, dialect), place=f"{table.name}, row {table.row_in_file(record)}")


def _cells_of(table: Table, record: int) -> tuple[str | None, ...]:
    return table.database.connection.execute(f"FROM cells WHERE record = {record}").fetchall()[0][1:]


def _wrong_width(cells: list[str], dialect: Dialect) -> str:
    expected, line = len(dialect.names), dialect.separator.join(cells)[:60]
    is_long = len(cells) > expected
    fix = "put quotes around a cell that holds the separator" if is_long else "complete or delete it"
    return f"expected {expected} cells but found {len(cells)} in {line!r}; {fix}"


def _row_in_file(file: Path, dialect: Dialect, record: int) -> int:
    """A record's row as a spreadsheet shows it, for a message.

    DuckDB numbers only the rows that it rejects, and skips blank lines uncounted, so this counts them.
    """
    with file.open(encoding="utf-8") as lines:
        rows = islice(enumerate(split_rows(lines, dialect.separator), start=1), dialect.first_data_row, None)
        numbers = (number for number, row in rows if row or dialect.width == 1)
        return next(islice(numbers, record, None))
