"""The files that a name or a pattern stands for, and each as a table that does not need to fit in memory."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from sojourn.errors import DataError
from sojourn.tables.csv_load import load_delimited
from sojourn.tables.database import Database, connect, literal, open_database
from sojourn.tables.open import STANDARD_INPUT, as_plain_text
from sojourn.tables.table import Column, Table

_MEMORY, _THREADS = "400MB", 2  # DuckDB's share; past it, DuckDB spills to the scratch folder
_MANY_CELLS, _MANY_BYTES = 30_000_000, 200_000_000
_GZIP_RATIO = 4


def is_pattern(data: str) -> bool:
    return any(mark in data for mark in "*?[") and not os.path.exists(data)


def files_of(data: str) -> list[str]:
    """In the order of their names, with numbers by their value, so that part-9 comes before part-10."""
    if not is_pattern(data):
        return [data]
    found = {os.path.realpath(path): path for path in glob.glob(data, recursive=True) if os.path.isfile(path)}
    if not found:
        raise DataError("no file matches this pattern", place=data)
    return sorted(found.values(), key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(30), path), path))


def is_large(data: str) -> bool:
    """Whether one file is better read in parts. What is wrong with it is left for the reader to say."""
    if not os.path.isfile(data):
        return False
    if (magic := _magic(Path(data))) != b"PAR1":
        return os.path.getsize(data) * (_GZIP_RATIO if magic.startswith(b"\x1f\x8b") else 1) > _MANY_BYTES
    try:
        with connect() as connection:
            query = "SELECT coalesce(sum(num_values), 0) FROM parquet_metadata(?)"
            cells = connection.execute(query, [glob.escape(os.path.abspath(data))]).fetchall()[0][0]
    except duckdb.Error:
        return False
    return bool(cells > _MANY_CELLS)


@contextmanager
def open_bounded() -> Iterator[Database]:
    with open_database(_THREADS) as database:
        database.connection.execute(f"SET memory_limit = '{_MEMORY}'")
        yield database


@contextmanager
def loaded(database: Database, path: str, name: str) -> Iterator[Table]:
    """The file as `cells`, which may have no rows. Parquet is read where it lies."""
    with tempfile.TemporaryDirectory(dir=database.scratch) as folder:
        copy = _within(Path(folder, "input"), path)
        if (magic := _magic(copy)) != b"PAR1":
            yield load_delimited(database, as_plain_text(copy, magic.startswith(b"\x1f\x8b"), name), name)
            database.connection.execute("DROP TABLE cells")
            return
        source = f"read_parquet({literal(str(copy))}, hive_partitioning = false)"
        try:
            columns = columns_of(database, source)
            database.connection.execute(f"""
                CREATE VIEW cells AS SELECT row_number() OVER () - 1 AS record, *
                FROM {source} t({", ".join(column.sql for column in columns)})""")
            yield Table(name, columns, database, row_in_file=lambda record: record + 1)
        except (duckdb.IOException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error:
            raise DataError("the Parquet file is cut short or damaged", place=name) from None
        database.connection.execute("DROP VIEW cells")


def columns_of(database: Database, source: str) -> tuple[Column, ...]:
    described = database.connection.execute(f"DESCRIBE FROM {source}").fetchall()
    return tuple(Column(name, f"c{i}", kind) for i, (name, kind, *_) in enumerate(described))


def _within(copy: Path, path: str) -> Path:
    """The database can reach only its scratch folder. A hard link gets a file there without copying it."""
    if path == STANDARD_INPUT:
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return copy
    try:
        os.link(os.path.realpath(path), copy)
    except OSError:
        shutil.copyfile(path, copy)
    return copy


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)
