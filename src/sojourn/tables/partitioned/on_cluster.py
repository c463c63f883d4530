"""Files read by a cluster's workers, and their rows shared out into parts that stay there."""

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from operator import call, itemgetter
from typing import Any

from sojourn.common.extras import require
from sojourn.errors import DataError
from sojourn.partitions.base import Partitions, Selector, catching
from sojourn.partitions.dask_cluster import OnWorkers, slots
from sojourn.partitions.dask_shuffle import RECORD, regrouped
from sojourn.tables.database import Database
from sojourn.tables.partitioned.glob import loaded, open_bounded
from sojourn.tables.partitioned.union import File, Union, numbered, sequence_key
from sojourn.tables.table import Column, Table

_KEY = "key"
_FLAT = re.compile(r"VARCHAR|BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DATE|TIMESTAMP[\w ]*")


class OnCluster:
    """Each worker must find the files under the same paths as this machine does."""

    def __init__(self, name: str, paths: list[str], database: Database, client: Any) -> None:
        self.database, self.client = database, client
        slots(client)
        jobs = [partial(_read, number, os.path.abspath(path), path) for number, path in enumerate(paths)]
        self._files = OnWorkers(client, lambda: client.map(partial(catching, call), jobs, pure=False))
        self.union = Union.of(name, list(self._files.map(itemgetter(0))), database)

    def head(self) -> Table:
        """The first rows, whose cells last until `tables` is called."""
        heads = list(self._files.map(partial(_head, self.union), self.union.head()))
        _create(self.database, require("pyarrow", "dask").concat_tables(heads), self.union.columns)
        return self.union.table(self.database, self.union.columns)

    def tables(self, by: Column | None, kept: Collection[Column], part_rows: int | None) -> Partitions:
        """Parts of whole sequences, in order of first appearance. This can be done once."""
        common = partial(_as_frame, self.union, kept, by)
        filled = {number: None for number, file in enumerate(self.union.files) if file.n_rows}
        meta = self._files.one(next(iter(filled)), common, 0)
        frame = require("dask.dataframe", "dask").from_delayed(self._files.submit(common, filled), meta=meta)
        parts = regrouped(self.client, frame, _KEY if by else None, part_rows)
        del self._files
        return _Tables(self.client, parts, self.union, kept)


class _Tables(OnWorkers):
    """Frames on the workers, which each function sees as tables."""

    def __init__(self, client: Any, frames: list[Any], union: Union, kept: Collection[Column]) -> None:
        super().__init__(client, frames.copy)
        self._as_table = partial(_on_table, union, kept)

    def submit(self, function: Callable[..., Any], only: Selector = None) -> list[Any]:
        return super().submit(partial(self._as_table, function), only)


def _read(number: int, path: str, name: str) -> tuple[File, Any]:
    if not os.path.exists(path):
        raise DataError("a worker has no such file; all must see the data under the same path", place=path)
    with open_bounded([path]) as database, loaded(database, path, name) as table:
        rows = _arrow(database, numbered(number, table))
    return File(path, name, table.columns, table.separator, len(rows)), rows


def _arrow(database: Database, query: str) -> Any:
    return require("pyarrow", "dask").table(database.connection.sql(query))


def _selected(union: Union, kept: Collection[Column], more: str, read: tuple[File, Any], count: Any) -> Any:
    file, rows = read
    with open_bounded() as database:
        database.connection.register("given", rows.slice(0, count))
        return _arrow(database, f"SELECT *{more} FROM ({union.selecting(file, kept)} FROM given)")


def _head(union: Union, read: tuple[File, Any], count: int) -> Any:
    return _selected(union, union.columns, "", read, count)


def _as_frame(union: Union, kept: Collection[Column], by: Column | None, read: Any, count: Any) -> Any:
    """Arrow's types carry cells through the shuffle as they are. It takes lists and the like only as text."""
    others = (column.sql for column in kept if not _FLAT.fullmatch(column.type))
    texts = ", ".join(f"{sql}::VARCHAR AS {sql}" for sql in others)
    key = f", {sequence_key(by)} AS {_KEY}" if by else ""
    frame = _selected(union, kept, f" REPLACE ({texts})" * bool(texts) + key, read, count).to_pandas(
        types_mapper=require("pandas", "dask").ArrowDtype
    )
    return frame.rename(columns={"record": RECORD}).astype({RECORD: "int64"})


def _on_table(union: Union, kept: Collection[Column], function: Any, frame: Any, *arguments: Any) -> Any:
    rows = require("pyarrow", "dask").Table.from_pandas(
        frame.rename(columns={RECORD: "record"}), preserve_index=False
    )
    with open_bounded() as database:
        table = union.table(database, kept)
        _create(database, rows, table.columns)
        return function(table, *arguments)


def _create(database: Database, rows: Any, columns: Collection[Column]) -> None:
    database.connection.register("given", rows)
    cells = ", ".join(f"{column.sql}::{column.type} AS {column.sql}" for column in columns)
    database.connection.execute(f"CREATE TABLE cells AS SELECT record, {cells} FROM given ORDER BY record")
