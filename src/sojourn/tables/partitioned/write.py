"""A table that is written a partition at a time, wherever they are, and appears whole or not at all."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, starmap
from pathlib import Path

from sojourn.errors import SojournError
from sojourn.files.bed import Interval, is_bed, write_bed
from sojourn.partitions.dask_shuffle import RECORD
from sojourn.tables.database import Database, literal
from sojourn.tables.observations import Observations
from sojourn.tables.open import columns_of
from sojourn.tables.table import TableColumn
from sojourn.tables.write import export

Writer = Callable[[Observations, Path | None], None]
"""Writes the results for some observations to a path, or to standard output."""

_RECORD = TableColumn(RECORD, "record", "BIGINT")
_FETCHED_ROWS = 10_000


def write_partition(write: Writer, with_records: bool, series: Observations, path: Path) -> None:
    """Write one partition's results. `with_records` adds the column by which `merge` orders the rows."""
    if not path.parent.is_dir():
        raise SojournError(
            f"a worker has no folder {path.parent.parent}; all must see the output under the same path"
        )
    if with_records:
        series = replace(series, table=replace(series.table, columns=(*series.table.columns, _RECORD)))
    write(series, path)


@contextmanager
def paths_beside(path: Path, count: int) -> Iterator[list[Path]]:
    """Names for `count` Parquet files, in a temporary folder on the file system of `path`."""
    folder = path.resolve().with_name(f".{secrets.token_hex(6)}")
    try:
        folder.mkdir()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield [folder / f"part-{number:05}.parquet" for number in range(count)]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def keep_as_folder(written: list[Path], path: Path) -> None:
    """Make the temporary folder of these files the output `path`."""
    folder = written[0].parent
    for stray in set(folder.iterdir()) - set(written):  # from a worker that died while writing
        stray.unlink()
    folder.replace(path.resolve())


def merge(database: Database, written: list[Path], path: Path | None, separator: str) -> None:
    """Write Parquet files as one table: rows in the order of their records, or segments as they come.

    For a BED file, their columns are those of an `Interval`.
    """
    files = [shutil.move(file, database.scratch / file.name) for file in written]
    source = f"read_parquet([{', '.join(literal(str(file)) for file in files)}], hive_partitioning = false)"
    if is_bed(path):
        fetch = partial(database.connection.execute(f"FROM {source}").fetchmany, _FETCHED_ROWS)
        write_bed(starmap(Interval, chain.from_iterable(iter(fetch, []))), path)
        return
    columns = columns_of(database, source)
    rows = f"FROM {source} t({', '.join(column.sql for column in columns)})"
    if record := next((column for column in columns if column.name == RECORD), None):
        rows += f" ORDER BY {record.sql}"
    kept = [column for column in columns if column != record]
    export(database, kept, {}, f"(SELECT * {rows})", path, separator)
