"""Files read by a cluster's workers, and their rows divided into partitions that stay there."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from operator import attrgetter, call
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.extras import require
from sojourn.errors import DataError
from sojourn.partitions.base import Partitions, Selector, catching
from sojourn.partitions.dask_cluster import OnWorkers, slots
from sojourn.partitions.dask_shuffle import RECORD, regrouped
from sojourn.tables.database import Database
from sojourn.tables.partitioned.file_set import File, FileSet, distinct_hashes, numbered, sequence_key
from sojourn.tables.partitioned.glob import loaded, open_bounded
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn

_KEY = "key"
_FLAT = re.compile(r"VARCHAR|BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DATE|TIMESTAMP[\w ]*")


class OnCluster:
    """Each worker must find the files under the same paths as this machine does."""

    def __init__(self, name: str, paths: list[str], asked: Recipe, database: Database, client: Any) -> None:
        self.database, self.client = database, client
        slots(client)
        jobs = [
            partial(_load, number, os.path.abspath(path), path, asked) for number, path in enumerate(paths)
        ]
        self._loaded = OnWorkers(client, lambda: client.map(partial(catching, call), jobs, pure=False))
        self.files = FileSet.of(name, list(self._loaded.map(attrgetter("file"))), database)

    def head(self) -> Table:
        """The first rows, whose cells last until `partitions` is called."""
        heads = list(self._loaded.map(partial(_select, self.files, self.files.columns), self.files.head()))
        _create_cells(self.database, require("pyarrow", "dask").concat_tables(heads), self.files.columns)
        return self.files.table(self.database, self.files.columns)

    def hashes(self, columns: Sequence[TableColumn]) -> Iterator[Array]:
        """As `OnDisk.hashes`."""
        filled = {number: columns for number, file in enumerate(self.files.files) if file.n_rows}
        return self._loaded.map(partial(_hashes, self.files), filled)

    def partitions(
        self,
        by: Sequence[TableColumn],
        kept: Collection[TableColumn],
        part_rows: int | None,
        read: Callable[[Table], Any],
    ) -> Partitions:
        """As `OnDisk.partitions`, by a shuffle among the workers."""
        as_frame = partial(_as_frame, self.files, kept, by)
        all_rows = {number: None for number, file in enumerate(self.files.files) if file.n_rows}
        meta = self._loaded.one(next(iter(all_rows)), as_frame, 0)
        frames = self._loaded.submit(as_frame, all_rows)
        frame = require("dask.dataframe", "dask").from_delayed(frames, meta=meta)
        shuffled = regrouped(self.client, frame, _KEY if by else None, part_rows)
        del self._loaded  # so that the workers can drop the files
        return _ReadFrames(self.client, shuffled, partial(_on_frame, self.files, kept, read))


class _LoadedFile(NamedTuple):
    file: File
    rows: Any  # an Arrow table


class _ReadFrames(OnWorkers):
    """Frames on the workers. A job runs as `wrapper(function, frame, ...)`, which reads the frame for it."""

    def __init__(self, client: Any, frames: list[Any], wrapper: Callable[..., Any]) -> None:
        super().__init__(client, frames.copy)
        self._wrapper = wrapper

    def submit(self, function: Callable[..., Any], only: Selector = None) -> list[Any]:
        return super().submit(partial(self._wrapper, function), only)


def _load(number: int, path: str, name: str, asked: Recipe) -> _LoadedFile:
    if not os.path.exists(path):
        raise DataError("a worker has no such file; all must see the data under the same path", place=path)
    with open_bounded([path]) as database, loaded(database, path, name, asked) as table:
        rows = _arrow(database, numbered(number, table))
    return _LoadedFile(File(path, name, table.columns, table.separator, len(rows), asked), rows)


def _arrow(database: Database, query: str) -> Any:
    return require("pyarrow", "dask").table(database.connection.sql(query))


def _select(
    files: FileSet,
    kept: Collection[TableColumn],
    source: _LoadedFile,
    count: int | None,
    selection: str = "*",
) -> Any:
    """The SQL `selection` from a file's first `count` rows, or all, once they have the common types."""
    with open_bounded() as database:
        database.connection.register("given", source.rows.slice(0, count))
        return _arrow(database, f"SELECT {selection} FROM ({files.selecting(source.file, kept)} FROM given)")


def _hashes(files: FileSet, source: _LoadedFile, columns: Sequence[TableColumn]) -> Array:
    with open_bounded() as database:
        database.connection.register("given", source.rows)
        query = distinct_hashes(columns, f"{files.selecting(source.file, columns)} FROM given")
        return np.asarray(database.connection.execute(query).fetchnumpy()["key"])


def _as_frame(
    files: FileSet,
    kept: Collection[TableColumn],
    by: Sequence[TableColumn],
    source: _LoadedFile,
    count: int | None,
) -> Any:
    """A file as a pandas frame of Arrow types, which the shuffle leaves as they are."""
    selection = "*"
    # The shuffle takes lists and the like only as text.
    if nested := [column.sql for column in kept if not _FLAT.fullmatch(column.type)]:
        selection += f" REPLACE ({', '.join(f'{sql}::VARCHAR AS {sql}' for sql in nested)})"
    if by:
        selection += f", {sequence_key(by)} AS {_KEY}"
    rows = _select(files, kept, source, count, selection)
    frame = rows.to_pandas(types_mapper=require("pandas", "dask").ArrowDtype)
    return frame.rename(columns={"record": RECORD}).astype({RECORD: "int64"})


def _on_frame(
    files: FileSet,
    kept: Collection[TableColumn],
    read: Callable[[Table], Any],
    function: Callable[..., Any],
    frame: Any,
    *arguments: Any,
) -> Any:
    """`function` of what `read` makes of a frame, as a table that lasts only for this call."""
    rows = require("pyarrow", "dask").Table.from_pandas(
        frame.rename(columns={RECORD: "record"}), preserve_index=False
    )
    with open_bounded() as database:
        table = files.table(database, kept)
        _create_cells(database, rows, table.columns)
        return function(read(table), *arguments)


def _create_cells(database: Database, rows: Any, columns: Collection[TableColumn]) -> None:
    database.connection.register("given", rows)
    cells = ", ".join(f"{column.sql}::{column.type} AS {column.sql}" for column in columns)
    database.connection.execute(f"CREATE TABLE cells AS SELECT record, {cells} FROM given ORDER BY record")
