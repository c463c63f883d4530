"""Open a CSV, TSV, gzip or Parquet file, or standard input, as a `Table`."""

import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb

from sojourn.common.atomic import PathLike
from sojourn.errors import DataError
from sojourn.tables.csv_load import load_delimited
from sojourn.tables.database import Database, literal, open_database
from sojourn.tables.table import Column, Table

STANDARD_INPUT = "-"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(path: PathLike) -> Iterator[Table]:
    """The format is told by the first bytes, since a pipe has no suffix."""
    is_piped = str(path) == STANDARD_INPUT
    name = "standard input" if is_piped else str(path)
    with open_database() as database:
        copy = database.scratch / "input"
        with (
            nullcontext(sys.stdin.buffer) if is_piped else open(path, "rb") as source,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        with copy.open("rb") as file:
            magic = file.read(4)
        if magic in _WORKBOOK_MAGIC:
            raise DataError("this is a workbook or a zip archive; save the table as CSV", place=name)
        if magic == b"PAR1":
            table = _load_parquet(database, copy, name)
        else:
            table = load_delimited(database, as_plain_text(copy, magic.startswith(b"\x1f\x8b"), name), name)
        if len(table) == 0:
            raise DataError("the table has no data rows; give each observation a row of its own", place=name)
        yield table


def as_plain_text(raw: Path, is_gzip: bool, name: str) -> Path:
    """Rewrite as plain text with one kind of line end, which DuckDB requires."""
    decoded = raw.with_suffix(".txt")
    try:
        with (
            io.TextIOWrapper(gzip.open(raw) if is_gzip else raw.open("rb"), encoding="utf-8-sig") as source,
            decoded.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(source, file)
    except UnicodeDecodeError:
        raise DataError("this is not UTF-8 text; save it as 'CSV UTF-8'", place=name) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError("the gzip file is cut short or damaged", place=name) from None
    raw.unlink()
    return decoded


def _load_parquet(database: Database, copy: Path, name: str) -> Table:
    source = f"read_parquet({literal(str(copy))}, hive_partitioning = false)"
    try:
        described = database.connection.execute(f"DESCRIBE FROM {source}").fetchall()
        columns = tuple(Column(row[0], f"c{i}", row[1]) for i, row in enumerate(described))
        aliases = ", ".join(column.sql for column in columns)
        database.connection.execute(
            f"CREATE TABLE cells AS SELECT row_number() OVER () - 1 AS record, * FROM {source} t({aliases})"
        )
    except duckdb.Error:
        raise DataError("the Parquet file is cut short or damaged", place=name) from None
    return Table(name, columns, database, row_in_file=lambda record: record + 1)
