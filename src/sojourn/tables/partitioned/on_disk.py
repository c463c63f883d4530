"""Sharing out a table's rows into parts in a scratch folder, to be read one at a time."""

import math
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sojourn.errors import DataError
from sojourn.partitions.base import Locator, Partitions, Selector, catching
from sojourn.partitions.dask_shuffle import ROW_BITS
from sojourn.tables.database import Database, literal
from sojourn.tables.open import STANDARD_INPUT
from sojourn.tables.partitioned.glob import loaded
from sojourn.tables.partitioned.union import File, Union, numbered, sequence_key
from sojourn.tables.table import Column, Table

_PART_CELLS = 4_000_000
_GROUP_ROWS = 16_384  # every part has a group of rows in memory while all are written
_BYTES_PER_ROW, _BYTES_PER_CELL = 40, 24  # while a part is read and put in order


class OnDisk:
    """Files, copied as Parquet into the database's scratch folder."""

    def __init__(self, name: str, paths: list[str], database: Database) -> None:
        self.database, self._staged = database, database.scratch / "files"
        self._staged.mkdir()
        self.union = Union.of(name, list(map(self._stage, range(len(paths)), paths)), database)

    def _stage(self, number: int, path: str) -> File:
        name = "standard input" if path == STANDARD_INPUT else path
        with loaded(self.database, path, name) as table:
            query = f"COPY ({numbered(number, table)}) TO {self._file(number)} (FORMAT parquet)"
            n_rows = self.database.connection.execute(query).fetchall()[0][0]
        return File(path, name, table.columns, table.separator, n_rows)

    def _file(self, number: int) -> str:
        return literal(str(self._staged / f"{number}.parquet"))

    def _rows(self, numbers: Collection[int], kept: Collection[Column]) -> str:
        """Files that are alike are read as one, which keeps the query short."""
        alike: dict[tuple[str, str], list[str]] = {}
        for number in numbers:
            if (file := self.union.files[number]).n_rows:
                kinds = str([column.type for column in file.columns])
                alike.setdefault((self.union.selecting(file, kept), kinds), []).append(self._file(number))
        return " UNION ALL ".join(
            f"{select} FROM read_parquet([{', '.join(files)}])" for (select, _), files in alike.items()
        )

    def head(self) -> Table:
        """The first rows, whose cells last until `tables` is called."""
        counts, columns = self.union.head(), self.union.columns
        stop = (max(counts) << ROW_BITS) + counts[max(counts)]
        self.database.connection.execute(f"""CREATE OR REPLACE TABLE cells AS
            FROM ({self._rows(counts, columns)}) WHERE record < {stop} ORDER BY record""")
        return self.union.table(self.database, columns)

    def tables(self, by: Column | None, kept: Collection[Column], part_rows: int | None) -> Partitions:
        """Parts of whole sequences, in order of first appearance. This can be done once."""
        execute, folder = self.database.connection.execute, self.database.scratch / "parts"
        rows, key = self._rows(range(len(self.union.files)), kept), sequence_key(by) if by else "0"
        n_parts = -(-self.union.n_rows // (part_rows or max(_PART_CELLS // len(kept), 1)))
        execute(f"""
            DROP TABLE IF EXISTS cells;
            SET preserve_insertion_order = false;
            CREATE TABLE sizes AS SELECT {key} AS key, min(record) AS first, count(*) AS n
                FROM ({rows}) GROUP BY ALL
        """)
        _require_room(self.union.name, execute("SELECT max(n) FROM sizes").fetchall()[0][0], len(kept), by)
        # Rows without a key join the first part, whose reader says whether they may be left out.
        execute(f"""
            CREATE TABLE places AS SELECT key,
                (sum(n) OVER (ORDER BY first ROWS UNBOUNDED PRECEDING) - n)::BIGINT
                    // {-(-self.union.n_rows // n_parts)} AS part
                FROM sizes WHERE key NOT NULL;
            DROP TABLE sizes;
            COPY (SELECT cells.*, coalesce(part, 0) AS part
                    FROM ({rows}) cells LEFT JOIN places ON {key} = key)
                TO {literal(str(folder))} (FORMAT parquet, PARTITION_BY (part), ROW_GROUP_SIZE {_GROUP_ROWS});
            DROP TABLE places;
            SET preserve_insertion_order = true
        """)
        shutil.rmtree(self._staged)
        folders = sorted(folder.iterdir(), key=lambda own: int(own.name.partition("=")[2]))
        return _Stored([partial(self._load, own, kept) for own in folders], self.database.scratch)

    def _load(self, folder: Path, kept: Collection[Column]) -> Table:
        files = ", ".join(literal(str(file)) for file in folder.iterdir())
        self.database.connection.execute(f"""CREATE OR REPLACE TABLE cells AS
            FROM read_parquet([{files}], hive_partitioning = false) ORDER BY record""")
        return self.union.table(self.database, kept)


class _Stored(Partitions):
    """Each part is loaded when its turn comes. Converted parts are kept in files of this process's own."""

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
        return (catching(function, self._loaders[number](), own) for number, own in only.items())

    def mapped(self, function: Callable[[Any], Any]) -> Partitions:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        other = _Stored([], self._scratch, self.locator)
        weakref.finalize(other, shutil.rmtree, folder, ignore_errors=True)
        for number, part in enumerate(self.map(function)):
            with (path := folder / str(number)).open("wb") as file:
                pickle.dump(part, file, protocol=5)
            other._loaders.append(partial(_unpickle, path))
        return other


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _require_room(name: str, n_rows: int, n_columns: int, by: Column | None) -> None:
    """A sequence is never divided, so the longest must fit."""
    needed, room = n_rows * (_BYTES_PER_ROW + _BYTES_PER_CELL * n_columns), memory()
    if needed > room:
        what = (
            f"one {by.name!r} has {n_rows:,} rows"
            if by
            else f"without --by, all {n_rows:,} rows are one sequence"
        )
        raise DataError(
            f"{what}, and a sequence is held whole: that takes about {needed / 1e6:,.0f} MB, but there are "
            f"{room / 1e6:,.0f} MB; pass --by a column that makes shorter sequences, or use more memory",
            place=name,
        )


def memory() -> float:
    """The bytes that this process may use, where the system says."""
    limits = [math.inf]
    with suppress(ImportError):
        import resource

        limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))  # a container's
    return min(limit for limit in limits if limit > 0)
