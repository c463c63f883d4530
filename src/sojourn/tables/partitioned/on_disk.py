"""Divide a table's rows into partitions in a scratch folder, to be read one at a time."""

import math
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.partitions.base import Locator, Partitions, Selector, catching
from sojourn.partitions.dask_shuffle import ROW_BITS
from sojourn.tables.database import Database, connect, literal
from sojourn.tables.partitioned.file_set import FILE, File, FileSet, distinct_hashes, numbered, sequence_key
from sojourn.tables.partitioned.glob import loaded
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn

_PARTITION_CELLS = 4_000_000
_GROUP_ROWS = 16_384  # every partition has a group of rows in memory while all are written
_BYTES_PER_ROW, _BYTES_PER_CELL = 40, 24  # while a partition is read and put in order
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")


class OnDisk:
    """Files, copied as Parquet into the database's scratch folder."""

    def __init__(self, name: str, paths: list[str], asked: Recipe, database: Database) -> None:
        self.database, self._staged = database, database.scratch / "files"
        self._staged.mkdir()
        staged = [self._stage(number, path, asked) for number, path in enumerate(paths)]
        self.files = FileSet.of(name, staged, database)

    def _stage(self, number: int, path: str, asked: Recipe) -> File:
        name = input_name(path)
        with loaded(self.database, path, name, asked) as table:
            query = f"COPY ({numbered(number, table)}) TO {self._file(number)} (FORMAT parquet)"
            n_rows = self.database.connection.execute(query).fetchall()[0][0]
        return File(path, name, table.columns, table.separator, n_rows, asked)

    def _file(self, number: int) -> str:
        return literal(str(self._staged / f"{number}.parquet"))

    def _rows(self, numbers: Collection[int], kept: Collection[TableColumn]) -> str:
        """SQL for the rows of these files. Those that are alike are read as one, to keep it short."""
        alike: dict[tuple[str, str], list[str]] = {}
        for number in numbers:
            if (file := self.files.files[number]).n_rows:
                kinds = str([column.type for column in file.columns])
                alike.setdefault((self.files.selecting(file, kept), kinds), []).append(self._file(number))
        return " UNION ALL ".join(
            f"{select} FROM read_parquet([{', '.join(files)}])" for (select, _), files in alike.items()
        )

    def head(self) -> Table:
        """The first rows, whose cells last until `partitions` is called."""
        counts, columns = self.files.head(), self.files.columns
        stop = (max(counts) << ROW_BITS) + counts[max(counts)]
        self.database.connection.execute(f"""CREATE OR REPLACE TABLE cells AS
            FROM ({self._rows(counts, columns)}) WHERE record < {stop} ORDER BY record""")
        return self.files.table(self.database, columns)

    def hashes(self, columns: Sequence[TableColumn]) -> Iterator[Array]:
        """For each file that has rows, its `distinct_hashes`."""
        for number, file in enumerate(self.files.files):
            if file.n_rows:
                query = distinct_hashes(columns, self._rows([number], columns))
                yield np.asarray(self.database.connection.execute(query).fetchnumpy()["key"])

    def partitions(
        self,
        by: Sequence[TableColumn],
        kept: Collection[TableColumn],
        part_rows: int | None,
        read: Callable[[Table], Any],
    ) -> Partitions:
        """Divide the rows into whole sequences, in order of first appearance. This can be done once.

        A partition is what `read` makes of the table of its rows and the `kept` columns.
        """
        execute, folder = self.database.connection.execute, self.database.scratch / "parts"
        rows = self._rows(range(len(self.files.files)), kept)
        key = sequence_key(by) if by else "0"
        count = math.ceil(self.files.n_rows / (part_rows or max(_PARTITION_CELLS // len(kept), 1)))
        rows_in_each = math.ceil(self.files.n_rows / count)
        execute(f"""
            DROP TABLE IF EXISTS cells;
            SET preserve_insertion_order = false;
            CREATE TABLE sizes AS SELECT {key} AS key, min(record) AS first, count(*) AS n
                FROM ({rows}) GROUP BY ALL
        """)
        _require_room(self.files.name, execute("SELECT max(n) FROM sizes").fetchall()[0][0], len(kept), by)
        # Rows without a key join the first partition, whose reader says whether they may be left out.
        execute(f"""
            CREATE TABLE assigned AS SELECT key,
                (sum(n) OVER (ORDER BY first ROWS UNBOUNDED PRECEDING) - n)::BIGINT
                    // {rows_in_each} AS part
                FROM sizes WHERE key NOT NULL;
            DROP TABLE sizes;
            COPY (SELECT cells.*, coalesce(part, 0) AS part
                    FROM ({rows}) cells LEFT JOIN assigned ON {key} = key)
                TO {literal(str(folder))} (FORMAT parquet, PARTITION_BY (part), ROW_GROUP_SIZE {_GROUP_ROWS});
            DROP TABLE assigned;
            SET preserve_insertion_order = true
        """)
        shutil.rmtree(self._staged)
        folders = sorted(folder.iterdir(), key=lambda path: int(path.name.removeprefix("part=")))
        return _Stored([partial(self._load, path, kept, read) for path in folders], self.database.scratch)

    def _load(self, folder: Path, kept: Collection[TableColumn], read: Callable[[Table], Any]) -> Any:
        files = ", ".join(literal(str(file)) for file in folder.iterdir())
        self.database.connection.execute(f"""CREATE OR REPLACE TABLE cells AS
            FROM read_parquet([{files}], hive_partitioning = false) ORDER BY record""")
        return read(self.files.table(self.database, kept))


class _Stored(Partitions):
    """Each partition is loaded when its turn comes. Mapped ones are pickled in the private scratch folder."""

    def __init__(
        self, loaders: list[Callable[[], Any]], scratch: Path, locator: Locator | None = None
    ) -> None:
        super().__init__(locator)
        self._loaders, self._scratch = loaders, scratch

    def count(self) -> int:
        return len(self._loaders)

    def _results(self, function: Callable[..., Any], only: Selector) -> Iterator[Any]:
        if only is None:
            return (catching(function, load()) for load in self._loaders)
        return (catching(function, self._loaders[number](), argument) for number, argument in only.items())

    def mapped(self, function: Callable[[Any], Any]) -> Partitions:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        other = _Stored([], self._scratch, self.locator)
        weakref.finalize(other, shutil.rmtree, folder, ignore_errors=True)
        for number, partition in enumerate(self.map(function)):
            path = folder / str(number)
            with path.open("wb") as file:
                pickle.dump(partition, file, protocol=5)
            other._loaders.append(partial(_unpickle, path))
        return other


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _require_room(name: str, n_rows: int, n_columns: int, by: Sequence[TableColumn]) -> None:
    """A sequence is never divided, so the longest must fit."""
    needed, room = n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * n_columns), memory()
    if needed > room:
        what = (
            f"one {'file' if by[-1] == FILE else repr(by[-1].name)} has {n_rows:,} rows"
            if by
            else f"without --by, all {n_rows:,} rows are one sequence"
        )
        raise DataError(
            f"{what}, and a sequence is held whole: that takes about {needed / 1e6:,.0f} MB, but there are "
            f"{room / 1e6:,.0f} MB; pass --by a column that makes shorter sequences, or use more memory",
            place=name,
        )


def memory() -> float:
    """The bytes that a job may use: DuckDB's default limit, 80% of the machine's or container's memory."""
    with connect() as connection:
        amount, unit = connection.execute("SELECT current_setting('memory_limit')").fetchall()[0][0].split()
    return float(amount) * 1024.0 ** _UNITS.index(unit)
