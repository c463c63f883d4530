"""The files that a name or a pattern stands for, and each as a table that does not need to fit in memory."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import duckdb

from sojourn.errors import DataError
from sojourn.tables.database import Database, connect, open_database
from sojourn.tables.open import file_format, open_file
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table

_MEMORY, _THREADS = "400MB", 2  # DuckDB's share; past it, DuckDB spills to the scratch folder
_MANY_CELLS, _MANY_BYTES = 30_000_000, 200_000_000
_COMPRESSION_RATIO = 4


def is_pattern(data: str) -> bool:
    """Whether a name is a glob. One that names an existing file is not."""
    return any(mark in data for mark in "*?[") and not os.path.exists(data)


def files_of(data: str) -> list[str]:
    """The files of a name or a glob, in natural order, so that part-9 comes before part-10."""
    if not is_pattern(data):
        return [data]
    found = {os.path.realpath(path): path for path in glob.glob(data, recursive=True) if os.path.isfile(path)}
    if not found:
        raise DataError("no file matches this pattern", place=data)
    return sorted(found.values(), key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(30), path), path))


def is_large(data: str) -> bool:
    """Whether one file is better read in partitions. What is wrong with it is left for the reader to say."""
    if not os.path.isfile(data):
        return False
    found = file_format(Path(data))
    if found != "parquet":
        ratio = _COMPRESSION_RATIO if found == "compressed text" else 1
        return os.path.getsize(data) * ratio > _MANY_BYTES
    try:
        with connect() as connection:
            query = "SELECT coalesce(sum(num_values), 0) FROM parquet_metadata(?)"
            cells = connection.execute(query, [glob.escape(os.path.abspath(data))]).fetchall()[0][0]
    except duckdb.Error:
        return False
    return bool(cells > _MANY_CELLS)


@contextmanager
def open_bounded(files: Iterable[str] = ()) -> Iterator[Database]:
    """A database with little memory and few threads, which reads `files` without copying them."""
    with open_database(_THREADS, files) as database:
        database.connection.execute(f"SET memory_limit = '{_MEMORY}'")
        yield database


def loaded(database: Database, path: str, name: str, asked: Recipe) -> AbstractContextManager[Table]:
    """The file as `cells`, which may have no rows. Parquet is read where it lies."""
    return open_file(database, path, name, asked, in_memory=False)
