"""A Dask frame as `Sequences` on the workers, and decoded states as a Dask frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from sojourn.common.extras import require
from sojourn.data import row_order
from sojourn.data.cells import as_cells
from sojourn.data.column import Column, plain
from sojourn.data.frames import DaskTable
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.partitions.base import located
from sojourn.partitions.dask_cluster import OnWorkers, slots
from sojourn.partitions.dask_shuffle import FIRST, RECORD, ROW_BITS, origin, regrouped
from sojourn.path import Path, StoredPath

_INDEX = "sojourn index"


@dataclass(frozen=True)
class _Roles:
    """What the workers need to know of the frame."""

    by: str | None
    time: str | None
    columns: tuple[str, ...]
    labels: str | None
    weights: str | None
    index_name: Any

    @property
    def used(self) -> list[str]:
        names = self.by, self.time, *self.columns, self.labels, self.weights
        return [name for name in dict.fromkeys(names) if name is not None]

    def in_order(self, partition: Any) -> Any:
        """The rows as they are stacked, with their own index again."""
        rows = partition.reset_index().sort_values(RECORD, ignore_index=True)
        try:
            if self.by is not None and (empty := rows[self.by].isna().to_numpy()).any():
                cause = f"column {self.by!r} is empty, so the row cannot be placed"
                raise DataError(cause, int(empty.argmax()))
            keys = rows[[FIRST, RECORD] if self.time is None else [FIRST, RECORD, self.time]]
            order = Sequences.from_table(keys.set_axis(rows[_INDEX]), FIRST, self.time, RECORD).order
        except DataError as error:
            if error.row is None:
                raise
            raise located(error, self.place(rows, error.row)) from None
        rows = rows if order is None else rows.take(order)
        return rows.set_index(_INDEX).rename_axis(self.index_name)

    def as_sequences(self, rows: Any) -> Sequences:
        lengths = np.diff(np.flatnonzero(np.diff(rows[FIRST].to_numpy(), prepend=-1, append=-1)))
        labels = (
            None if self.labels is None else Column(as_cells(rows[self.labels]), f"column {self.labels!r}")
        )
        data = Sequences(rows[list(self.columns)], lengths, labels, sort=False)
        if self.weights is not None:
            data = data.with_weights(Column(as_cells(rows[self.weights]), f"column {self.weights!r}"))
        return data if self.time is None else data.with_times(as_cells(rows[self.time]))

    def place(self, rows: Any, row: int) -> str:
        partition, number = origin(rows[RECORD].iloc[row])
        cells = {name: plain(rows[name].iloc[row]) for name in (self.by, self.time) if name is not None}
        known = ", ".join(f"{name} {cell}" for name, cell in cells.items())
        return f"row {number} of partition {partition}" + (f" ({known})" if known else "")


class FrameOnWorkers(OnWorkers):
    """The frame's partitions as `Sequences`. `rows` holds the same partitions as frames, in stacked order."""

    def __init__(self, data: DaskTable, client: Any) -> None:
        self._roles = roles = _Roles(
            data.by, data.time, data.names, data.labels, data.weights, data.frame.index.name
        )
        self._frame = frame = data.frame.rename(columns=str)[roles.used]

        def place() -> list[Any]:
            slots(client)
            numbered = frame.map_partitions(_numbered, meta=_numbered(frame._meta, {"number": 0}))
            return regrouped(client, numbered.clear_divisions(), roles.by)

        def locator(error: DataError, number: int, row: int) -> DataError:
            return located(error, rows.one(number, roles.place, row))

        grouped = OnWorkers(client, place, locator)
        self.rows = rows = grouped.mapped(roles.in_order)
        super().__init__(client, partial(rows.submit, roles.as_sequences), locator, rows)
        grouped.release_for(rows)

    def path(self, decode: Callable[[Any], Path]) -> StoredPath:
        paths = self.mapped(decode)
        scores, names = zip(*paths.map(attrgetter("log_probability", "state_names")), strict=True)

        def gather() -> Path:
            order = row_order.order_of(np.concatenate(list(self.rows.map(_records))))
            return Path.joined(list(paths.map(lambda path: path))).put_back(order)

        return StoredPath(math.fsum(scores), names[0], self._with_states(paths, names[0]), gather)

    def _with_states(self, paths: OnWorkers, names: tuple[Any, ...]) -> Any:
        """A Dask frame of the columns that were used, and `state`."""
        dask, kind = require("dask", "dask"), np.array(names)
        join = dask.delayed(partial(_with_states, self._roles.used, kind))
        pieces = [join(*pair) for pair in zip(self.rows.futures, paths.futures, strict=True)]
        meta = _with_column(self._frame._meta, kind[:0])
        return require("dask.dataframe", "dask").from_delayed(pieces, meta=meta, verify_meta=False)


def shuffled(table: DaskTable, client: Any) -> FrameOnWorkers:
    """The table's partitions, shuffled once for each client."""
    if table.on_workers is None or table.on_workers.client is not client:
        table.on_workers = FrameOnWorkers(table, client)
    partitions: FrameOnWorkers = table.on_workers
    return partitions


def _numbered(partition: Any, partition_info: Any = None) -> Any:
    records = (partition_info["number"] << ROW_BITS) + np.arange(len(partition), dtype=np.int64)
    return partition.assign(**{RECORD: records, _INDEX: partition.index}).reset_index(drop=True)


def _records(rows: Any) -> Any:
    return rows[RECORD].to_numpy()


def _with_states(columns: list[str], names: Any, rows: Any, path: Any) -> Any:
    return _with_column(rows[columns], names[path.states])


def _with_column(rows: Any, states: Any) -> Any:
    return rows.assign(**{"state_2" if "state" in rows.columns else "state": states})
