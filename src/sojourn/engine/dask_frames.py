"""A Dask frame as `Sequences` on the workers, and decoded states as a Dask frame."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sojourn import row_order
from sojourn.arrays import Array
from sojourn.cells import as_cells
from sojourn.column import Column, plain
from sojourn.engine.cluster import OnWorkers, slots
from sojourn.engine.parts import placed
from sojourn.engine.regrouping import FIRST, RECORD, ROW_BITS, origin, regrouped
from sojourn.errors import DataError
from sojourn.extras import require
from sojourn.sequences import LazySequences, Sequences

_INDEX = "sojourn index"


@dataclass(frozen=True)
class _Roles:
    """What the workers need to know of the frame."""

    by: str | None
    time: str | None
    columns: tuple[str, ...]
    labels: str | None
    index_name: Any

    @property
    def used(self) -> list[str]:
        names = self.by, self.time, *self.columns, self.labels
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
            raise error if error.row is None else placed(error, self.place(rows, error.row)) from None
        rows = rows if order is None else rows.take(order)
        return rows.set_index(_INDEX).rename_axis(self.index_name)

    def as_sequences(self, rows: Any) -> Sequences:
        lengths = np.diff(np.flatnonzero(np.diff(rows[FIRST].to_numpy(), prepend=-1, append=-1)))
        labels = (
            None if self.labels is None else Column(as_cells(rows[self.labels]), f"column {self.labels!r}")
        )
        return Sequences(rows[list(self.columns)], lengths, labels, sort=False)

    def place(self, rows: Any, row: int) -> str:
        partition, number = origin(rows[RECORD].iloc[row])
        cells = {name: plain(rows[name].iloc[row]) for name in (self.by, self.time) if name is not None}
        known = ", ".join(f"{name} {cell}" for name, cell in cells.items())
        return f"row {number} of partition {partition}" + f" ({known})" * bool(known)


class FrameOnWorkers(OnWorkers):
    """The frame's parts as `Sequences`. `rows` are the same parts as frames, in stacked order."""

    def __init__(self, data: LazySequences, client: Any) -> None:
        self._roles = roles = _Roles(data.by, data.time, data.names, data.label_name, data.frame.index.name)
        self._frame = frame = data.frame.rename(columns=str)[roles.used]

        def place() -> list[Any]:
            slots(client)
            numbered = frame.map_partitions(_numbered, meta=_numbered(frame._meta, {"number": 0}))
            return regrouped(client, numbered.clear_divisions(), roles.by)

        def blame(error: DataError, number: int, row: int) -> DataError:
            return placed(error, rows.one(number, roles.place, row))

        shuffled = OnWorkers(client, place, blame)
        self.rows = rows = shuffled.converted(roles.in_order)
        super().__init__(client, partial(rows.submit, roles.as_sequences), blame, rows)
        shuffled.release_for(rows)

    def gather_order(self) -> Array | None:
        """As `Sequences.order`, for all the parts. It brings a number for each row to this machine."""
        return row_order.order_of(np.concatenate(list(self.rows.map(_records))))

    def with_states(self, paths: OnWorkers, names: tuple[Any, ...]) -> Any:
        """A Dask frame of the columns that were used, and `state`."""
        dask, kind = require("dask", "dask"), np.array(names)
        join = dask.delayed(partial(_with_states, self._roles.used, kind))
        pieces = [join(*pair) for pair in zip(self.rows.futures, paths.futures, strict=True)]
        meta = _with_column(self._frame._meta, kind[:0])
        return require("dask.dataframe", "dask").from_delayed(pieces, meta=meta, verify_meta=False)


def _numbered(partition: Any, partition_info: Any = None) -> Any:
    records = (partition_info["number"] << ROW_BITS) + np.arange(len(partition), dtype=np.int64)
    return partition.assign(**{RECORD: records, _INDEX: partition.index}).reset_index(drop=True)


def _records(rows: Any) -> Any:
    return rows[RECORD].to_numpy()


def _with_states(columns: list[str], names: Any, rows: Any, path: Any) -> Any:
    return _with_column(rows[columns], names[path.states])


def _with_column(rows: Any, states: Any) -> Any:
    return rows.assign(**{"state_2" if "state" in rows.columns else "state": states})
