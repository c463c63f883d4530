"""The one place that tells a table file's format and opens it, whole or as a source of partitions."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Literal, cast

import duckdb
from xopen import xopen

from sojourn.common.atomic import PathLike
from sojourn.common.decoding import decode
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import DataError, SojournError
from sojourn.tables import workbook
from sojourn.tables.csv_load import open_csv
from sojourn.tables.database import Database, literal, open_database
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.track_files import CHROMHMM_BIN_SIZE, Binarised, without_comments

FileFormat = Literal["parquet", "workbook", "compressed text", "text"]
_FIRST_BYTES: dict[FileFormat, tuple[bytes, ...]] = {
    "parquet": (b"PAR1",),
    "workbook": (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
    "compressed text": (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"),
}
_DAMAGED_PARQUET = "the Parquet file is cut short or damaged"
_NO_OPTIONS = Recipe()


@contextmanager
def open_table(path: PathLike, asked: Recipe = _NO_OPTIONS) -> Iterator[Table]:
    """A file, or standard input for `-`, as a table in memory that has at least one row.

    Of `asked`, only the sheet, the encoding and the bin size count.
    """
    path = os.fspath(path)
    name = input_name(path)
    with (
        open_database(files=[path]) as database,
        open_file(database, path, name, asked, in_memory=True) as table,
    ):
        if len(table) == 0:
            raise DataError("the table has no data rows; give each observation a row of its own", place=name)
        yield table


@contextmanager
def open_file(database: Database, path: str, name: str, asked: Recipe, *, in_memory: bool) -> Iterator[Table]:
    """A file as the database's `cells`, which may have no rows. `name` is the file's in messages.

    Unless `in_memory`, a Parquet file is not loaded, and each query reads what it needs.
    """
    with tempfile.TemporaryDirectory(dir=database.scratch) as folder:
        file = _readable(database, path, copy=Path(folder, "input"))
        found, text = file_format(file), Path(folder, "text")
        if found == "parquet":
            opened = _open_parquet(database, file, name, in_memory)
        elif found == "workbook":
            opened = open_csv(
                database, _sheet_as_text(file, name, asked.sheet, text), name, Path(folder), ","
            )
        else:
            text = _as_plain_text(file, name, asked.encoding, text)
            if binarised := Binarised.of(text, name):
                opened = binarised.open(
                    database, text, name, Path(folder), asked.bin_size or CHROMHMM_BIN_SIZE
                )
            else:
                opened = open_csv(database, without_comments(text, Path(folder, "track")), name, Path(folder))
        with opened as table:
            yield table


def file_format(file: Path) -> FileFormat:
    """The format that the first bytes show. The suffix is not used, since a pipe has none."""
    with file.open("rb") as source:
        start = source.read(8)
    return next((found for found, marks in _FIRST_BYTES.items() if start.startswith(marks)), "text")


def columns_of(database: Database, source: str) -> tuple[TableColumn, ...]:
    """The names and types of the columns of an SQL source."""
    described = database.connection.execute(f"DESCRIBE FROM {source}").fetchall()
    return tuple(TableColumn(name, f"c{i}", kind) for i, (name, kind, *_) in enumerate(described))


def _readable(database: Database, path: str, copy: Path) -> Path:
    """The file itself if the database may read it. Anything else, such as a pipe, is saved as `copy`."""
    if path != STANDARD_INPUT and (file := os.path.realpath(path)) in database.files:
        return Path(file)
    with (
        nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb") as source,
        copy.open("wb") as target,
    ):
        shutil.copyfileobj(source, target)
    return copy


def _sheet_as_text(file: Path, name: str, sheet: str | None, copy: Path) -> Path:
    """A workbook's sheet, saved as the CSV file `copy`."""
    command = [sys.executable, "-P", workbook.__file__, str(file), str(copy), *([sheet] if sheet else [])]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or done.stdout:
        unreadable = (
            "this is a zip archive, or a workbook that is damaged, has a password or expands beyond "
            f"{workbook.MAX_GIGABYTES} GB; save the table as CSV"
        )
        raise DataError(done.stdout.decode() or unreadable, place=name)
    return copy


def _as_plain_text(file: Path, name: str, encoding: str | None, copy: Path) -> Path:
    """The text as uncompressed UTF-8 with Unix line ends: the file itself if it is so, or else `copy`."""
    with file.open("rb") as source, closing(_decoded(file, name, encoding)) as pieces:
        if all(source.read(len(piece)) == piece for piece in map(str.encode, pieces)) and not source.read(1):
            return file
    with copy.open("w", encoding="utf-8", newline="") as target:
        target.writelines(_decoded(file, name, encoding))
    return copy


def _decoded(file: Path, name: str, encoding: str | None) -> Generator[str, None, None]:
    """A file's text in pieces, decompressed."""
    # Opened by descriptor, the file has no name, so xopen goes by its contents and not by a suffix.
    with file.open("rb") as named, open(named.fileno(), "rb", closefd=False) as source:
        try:
            with xopen(source, "rb", threads=0) as stream:
                yield from decode(cast(io.BufferedIOBase, stream), name, encoding)
        except (SojournError, MemoryError):
            raise
        except Exception as error:  # the decompressors' exceptions have no other base in common
            raise DataError(f"the file is cut short or damaged: {error}", place=name) from None


@contextmanager
def _open_parquet(database: Database, file: Path, name: str, in_memory: bool) -> Iterator[Table]:
    source = f"read_parquet({literal(str(file))}, hive_partitioning = false)"
    kind = "TABLE" if in_memory else "VIEW"
    try:
        columns = columns_of(database, source)
        database.connection.execute(f"""
            CREATE {kind} cells AS SELECT row_number() OVER () - 1 AS record, *
            FROM {source} t({", ".join(column.sql for column in columns)})""")
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error:
        raise DataError(_DAMAGED_PARQUET, place=name) from None
    try:
        yield Table(name, columns, database, row_in_file=lambda record: record + 1)
    except duckdb.Error as error:
        # Through a view, damage shows only when a query reaches it.
        if in_memory or isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException):
            raise
        raise DataError(_DAMAGED_PARQUET, place=name) from None
    database.connection.execute(f"DROP {kind} cells")
