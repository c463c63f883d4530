"""Load CSV or TSV text into DuckDB, every cell as text, keeping only the rows that are data."""

import csv
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path

import duckdb

from sojourn.errors import DataError
from sojourn.tables.csv_dialect import (
    COMMENT,
    HEAD_LINES,
    Dialect,
    find_dialect,
    split_rows,
    starts_second_table,
)
from sojourn.tables.database import Database, literal
from sojourn.tables.formula_escaping import restored, restored_sql
from sojourn.tables.numbers import MISSING_NUMBERS
from sojourn.tables.table import Table, TableColumn

MAX_COLUMNS = 10_000
_MAX_LINE = 2_000_000  # the longest row that DuckDB takes
_CELLS_COMPARED = 100
_READ_SIZE = 1 << 20  # in bytes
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
def open_csv(
    database: Database,
    file: Path,
    name: str,
    folder: Path,
    separator: str | None = None,
    dialect: Dialect | None = None,
) -> Iterator[Table]:
    """Hold a file of UTF-8 text with Unix line ends as `cells`.

    `name` is the file's in messages, and `folder` takes any copies. The separator, or the whole dialect, is
    found unless given.
    """
    try:
        dialect = dialect or find_dialect(_head(file, name), name, separator)
        if dialect.width > MAX_COLUMNS:
            cause = f"{dialect.width:,} columns are too many; the limit is {MAX_COLUMNS:,}"
            raise DataError(cause, place=name)
        is_unfinished = not _last_line(file).endswith("\n")
        if len(dialect.separator) > 1:
            file, dialect = _with_commas(file, dialect, folder / "commas"), replace(dialect, separator=",")
        if first := _first_of_two_tables(file, dialect, name, folder / "first"):
            file, is_unfinished = first, False
        _load_rows(database, file, dialect, name)
    except csv.Error as error:
        raise DataError(f"this is not a table, or a quote is never closed ({error})", place=name) from None
    except duckdb.Error as error:
        if type(error) not in _PARSE_ERRORS:
            raise
        cause = "this text cannot be read as a table; check its quotes and line lengths"
        raise DataError(cause, place=name) from None

    columns = tuple(TableColumn(restored(column), f"c{i}") for i, column in enumerate(dialect.names))
    written = dialect.separator if dialect.separator in "\t;|" else ","
    table = Table(name, columns, database, partial(_row_in_file, file, dialect), written)
    if holds(file, b"'"):
        _restore_formulas(table)
    if _may_be_footer(_last_line(file), dialect) and _drop_footer(table):
        is_unfinished = False
    _reject_ragged_row(table, dialect, is_unfinished)
    if is_unfinished:
        _warn_if_last_cell_is_cut(table)
    yield table
    database.connection.execute("DROP TABLE cells")


def _head(file: Path, name: str) -> list[str]:
    """The comments and blank lines at the top, however many, and the first lines below them."""
    with file.open(encoding="utf-8") as lines:
        n_comments = sum(1 for _ in takewhile(lambda line: COMMENT.match(line) or line == "\n", lines))
        lines.seek(0)
        head = list(islice(lines, n_comments + HEAD_LINES))
    for number, line in enumerate(head, start=1):
        if len(line) > _MAX_LINE:
            raise DataError("the row is longer than 2 MB; shorten its cells", place=f"{name}, row {number}")
    return head


def _last_line(file: Path) -> str:
    with file.open("rb") as source:
        source.seek(max(file.stat().st_size - _MAX_LINE, 0))
        tail = source.read()
    return tail[tail.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace")


def _with_commas(file: Path, dialect: Dialect, copy: Path) -> Path:
    """The same rows as plain CSV, for a layout that DuckDB cannot split."""
    with file.open(encoding="utf-8") as lines, copy.open("w", encoding="utf-8", newline="") as target:
        csv.writer(target, lineterminator="\n").writerows(split_rows(lines, dialect.separator))
    return copy


def holds(file: Path, mark: bytes) -> bool:
    """Whether these bytes are anywhere in the file."""
    with file.open("rb") as source:
        tail = b""
        while piece := source.read(_READ_SIZE):
            if mark in piece or mark in tail + piece[: len(mark)]:
                return True
            tail = piece[-len(mark) :]
    return False


def _first_of_two_tables(file: Path, dialect: Dialect, name: str, copy: Path) -> Path | None:
    """The text above a second table, saved as `copy`, with a warning. None if there is one table."""
    gap = next(_gaps_above_tables(file, dialect), None) if dialect.width > 1 else None
    if gap is None:
        return None
    offset, n_blank = gap
    os.truncate(shutil.copyfile(file, copy), offset)
    with copy.open(encoding="utf-8") as lines:
        row = sum(1 for _ in split_rows(lines, dialect.separator)) + n_blank + 1
    warnings.warn(f"{name}, row {row}: a second table begins here, and only the first is read", stacklevel=2)
    return copy


def _gaps_above_tables(file: Path, dialect: Dialect) -> Iterator[tuple[int, int]]:
    """The offset and the number of the empty rows between any two tables."""
    # Empty rows that a number or a date does not follow.
    gaps = re.compile(rb'\n((?:[ %b]*+\n)++)(?![ "]*[-+.\d]+[-/,;|\t"])' % dialect.separator.encode())
    with file.open("rb") as source, file.open("rb") as ahead:
        top = b"".join(islice(source, dialect.first_data_row + 1))
        offset, n_quotes = len(top), top.count(b'"')
        while piece := source.read(_READ_SIZE) + source.readline():
            counted = 0
            for gap in gaps.finditer(b"\n" + piece):
                n_quotes, counted = n_quotes + piece.count(b'"', counted, gap.start()), gap.start()
                ahead.seek(offset + gap.end() - 1)
                is_within_cell = n_quotes % 2
                if not is_within_cell and starts_second_table(
                    [*map(bytes.decode, islice(ahead, 10))], dialect
                ):
                    yield offset + gap.start(), gap[1].count(b"\n")
            offset += len(piece)
            n_quotes += piece.count(b'"', counted) if b'"' in piece else 0


def _load_rows(database: Database, file: Path, dialect: Dialect, name: str) -> None:
    """Create `cells`, in which a short row is padded with NULL, or raise at the first row DuckDB rejects."""
    execute = database.connection.execute
    # In parallel, DuckDB 1.4 can take a line break within a cell for the end of a row.
    has_multiline_cells = holds(file, b'"') and _has_multiline_cells(database, file, dialect.separator)
    if has_multiline_cells:
        _reject_open_quote(file, dialect, name)
    source = _read_csv_sql(file, dialect, parallel=not has_multiline_cells)
    # Rows are stored in the file's order. Numbering them with row_number() would make the read serial.
    execute(f"CREATE TABLE cells AS SELECT 0::BIGINT AS record, * FROM {source}")
    execute("UPDATE cells SET record = rowid")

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


def _restore_formulas(table: Table) -> None:
    """Take the apostrophe off text that was escaped so that a spreadsheet would not run it."""
    names, is_escaped = [column.sql for column in table.columns], "starts_with({}, '''')"
    for name in table.database.columns_that_may_match("cells", names, is_escaped.format("cell")):
        query = f"UPDATE cells SET {name} = {restored_sql(name)} WHERE {is_escaped.format(name)}"
        table.database.connection.execute(query)


def _may_be_footer(line: str, dialect: Dialect) -> bool:
    """False for a line that is plainly data. That spares a query of every column, slow in a wide table."""
    cells = [cell.strip() for cell in line.split(dialect.separator) if cell.strip()]
    return len(cells) < 2 or '"' in line or any(map(_TOTAL_LABEL.fullmatch, cells))


def _drop_footer(table: Table) -> bool:
    """Drop empty rows, totals and notes from the end of the table. Returns whether there were any."""
    execute, dropped = table.database.connection.execute, False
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
            break
        dropped = True
    return dropped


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


def _reject_ragged_row(table: Table, dialect: Dialect, is_unfinished: bool) -> None:
    """Drop lines of spaces, and raise at a row that lacks a named column or has a value beyond the header."""
    if dialect.width == 1:
        return
    beyond = [f"trim(c{i}) != ''" for i in range(len(dialect.names), dialect.width)]
    is_ragged = " OR ".join([f"c{dialect.min_width - 1} IS NULL", *beyond])
    is_blank = (
        f"c1 IS NULL AND {table.columns[0].text} IS NULL"  # other rows of empty cells are missing values
    )
    execute = table.database.connection.execute
    if not execute(f"SELECT 1 FROM cells WHERE c1 IS NULL OR {is_ragged} LIMIT 1").fetchall():
        return
    execute(f"DELETE FROM cells WHERE {is_blank}")
    record, last = table.one(f"min(record) FILTER ({is_ragged}), max(record)")
    if record is not None:
        cells = [cell for cell in _cells_of(table, record) if cell is not None]
        cause = _wrong_width(cells, dialect)
        if is_unfinished and record == last and len(cells) < len(dialect.names):
            cause = f"the file ends in mid-line, so may be cut short: {cause}"
        raise DataError(cause, place=f"{table.name}, row {table.row_in_file(record)}")


def _warn_if_last_cell_is_cut(table: Table) -> None:
    """Warn if the last cell has fewer decimals than all those above it, or is only the start of one."""
    query = f"SELECT {table.columns[-1].text} FROM cells ORDER BY record DESC LIMIT {_CELLS_COMPARED}"
    cells = [cell or "" for (cell,) in table.database.connection.execute(query).fetchall()]
    if len(cells) < 6 or cells[0] in cells[1:] or cells[0].lower() in MISSING_NUMBERS:
        return
    last, *above = cells
    decimals = [len(re.sub(r"^[^.,]*[.,]?", "", cell)) for cell in cells]
    is_start = not re.fullmatch(r"[-+]?[\d.,]*\d", last) and any(cell.startswith(last) for cell in above)
    is_short = len(set(map(len, above))) == 1 and len(last) < len(above[0]) - 1
    if decimals[0] < min(decimals[1:]) or is_start or is_short:
        place = table.place(len(table) - 1, table.columns[-1])
        warnings.warn(f"{place}: the file ends in mid-line, and {last[:60]!r} looks cut short", stacklevel=2)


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
