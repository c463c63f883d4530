"""A table that is written a part at a time, wherever the parts are, and appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sojourn.errors import SojournError
from sojourn.partitions.dask_shuffle import RECORD, ROW_BITS
from sojourn.tables.database import Database, literal
from sojourn.tables.open import columns_of
from sojourn.tables.series import Series
from sojourn.tables.table import Column
from sojourn.tables.write import export

_RECORD = Column(RECORD, "record", "BIGINT")
_ROW = Column("sojourn row", f"(record & {(1 << ROW_BITS) - 1}) + 1", "BIGINT")


def with_records(series: Series) -> Series:
    """For writing rows that `merge` can put back in the order of the files."""
    return _with(series, _RECORD, series.recipe.time)


def with_places(series: Series) -> Series:
    """For writing segments. Without times, their ends are data rows of the file, not of the part."""
    return series if series.recipe.time else _with(series, _ROW, _ROW.name)


def _with(series: Series, column: Column, time: str | None) -> Series:
    table = replace(series.table, columns=(*series.table.columns, column))
    raw = series.raw and _with(series.raw, column, time)
    return replace(series, table=table, recipe=replace(series.recipe, time=time), raw=raw)


def check_folder(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not os.listdir(path)):
        raise SojournError(f"{path} is to be a folder of Parquet files, but is in use; choose another name")


@contextmanager
def folder_beside(path: Path) -> Iterator[Path]:
    """A temporary folder on the file system of `path`, which is the one that workers can reach."""
    folder = path.resolve().with_name(f".{secrets.token_hex(6)}")
    try:
        folder.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def merge(database: Database, parts: list[Path], path: Path | None, separator: str) -> None:
    """Write Parquet files as one table: rows in the order of their records, or segments as they come."""
    files = [shutil.move(part, database.scratch / part.name) for part in parts]
    source = f"read_parquet([{', '.join(literal(str(file)) for file in files)}], hive_partitioning = false)"
    columns = columns_of(database, source)
    rows = f"FROM {source} t({', '.join(column.sql for column in columns)})"
    if record := next((column for column in columns if column.name == RECORD), None):
        rows += f" ORDER BY {record.sql}"
    kept = [(column.name, column.sql) for column in columns if column != record]
    export(database, kept, {}, f"(SELECT * {rows})", path, separator)
