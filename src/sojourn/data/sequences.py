"""`Sequences`: the one form that all data take, rows stacked with the length of each sequence."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, overload

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, ranges
from sojourn.data import frames, row_order
from sojourn.data.cells import as_cells, holds_sequences, stack
from sojourn.data.column import Column
from sojourn.data.labels import read_labels
from sojourn.data.schema import column_title, position_of
from sojourn.errors import DataError, SojournError


class Sequences:
    """One or more sequences, stacked. Every function that takes data reads them through this class.

    The attributes here are in stacked order. A model's results come back in the order of the given rows.

    Args:
        data: One sequence: a (T,) or (T, D) array, a string, a list of rows, a frame, a series, or a mapping
            from column names to arrays. Or several: an (N, T, D) array, or a list of arrays, of frames or of
            lists that differ in length. NaN, None and masked cells are missing.
        lengths: (N,) the rows in each sequence, if `data` has several one after another.
        labels: The known states, by name or number: one for each row, or one list (or None) for each
            sequence. None is unknown, and so is -1, unless the model has a state of that name.
        weights: (N,): how many times each sequence counts in a fit or a likelihood, from 0.
        sort: Whether to sort each sequence by its pandas time index, if it has one.

    Examples:
        >>> sj.Sequences([0.1, 0.3, 5.2, 4.9, 0.2], lengths=[2, 3])
        <2 Sequences, 5 rows, columns 1>
    """

    keys: Array | None = None
    """Each sequence's value of `by`, if they came from a table."""
    order: Array | None = None
    """For each stacked row, its number among the rows as they were given; None if that is the same."""
    weights: Array | None = None
    _times: Any = None

    def __init__(
        self,
        data: ArrayLike | Sequence[object] | Mapping[Any, Any],
        lengths: ArrayLike | None = None,
        labels: ArrayLike | Sequence[object] | Column | None = None,
        *,
        weights: ArrayLike | None = None,
        sort: bool = True,
    ) -> None:
        self.names: tuple[str, ...] | None = None
        self.index: Any = None
        self.is_series = False
        self._matrix: Array | None = None
        self._columns: list[Column] | None = None
        own_lengths, indexes = self._read(data)
        if own_lengths is not None and lengths is not None:
            raise DataError("lengths go with stacked rows, but these data are already separate sequences")
        self.n_rows = len(self._matrix if self._matrix is not None else self.columns[0].cells)
        if self.n_rows == 0:
            raise DataError("the data are empty: there are no rows")
        self.lengths = read_lengths(own_lengths if lengths is None else lengths, self.n_rows)
        self.stops = self.lengths.cumsum() if len(self.lengths) > 1 else self.lengths.copy()
        self.labels = None if labels is None else read_labels(labels, self.lengths)
        self.weights = None if weights is None else _read_weights(weights, len(self.lengths))
        if sort and indexes:
            self._sort_by(indexes)

    @classmethod
    def of(cls, data: Any) -> "Sequences":
        """The data as `Sequences`, which they may be already."""
        if isinstance(data, Sequences):
            return data
        if isinstance(data, frames.DaskTable) or frames.is_dask_frame(data):
            raise SojournError(
                "these sequences are in a Dask frame, which only fit, select, log_likelihood, "
                "log_likelihoods and decode can read, given engine=client; for anything else, held-out rows "
                "included, call the frame's compute() first"
            )
        return cls(data)

    @overload
    @classmethod
    def from_table(
        cls,
        frame: frames.Frame | Mapping[str, Any],
        by: str | None = None,
        time: str | None = None,
        columns: Sequence[str] | str | None = None,
        labels: str | None = None,
        weights: str | None = None,
    ) -> "Sequences": ...

    @overload
    @classmethod
    def from_table(
        cls,
        frame: frames.DaskFrame,
        by: str | None = None,
        time: str | None = None,
        columns: Sequence[str] | str | None = None,
        labels: str | None = None,
        weights: str | None = None,
    ) -> frames.DaskTable: ...

    @classmethod
    def from_table(
        cls,
        frame: Any,
        by: str | None = None,
        time: str | None = None,
        columns: Sequence[str] | str | None = None,
        labels: str | None = None,
        weights: str | None = None,
    ) -> "Sequences | frames.DaskTable":
        """The sequences in a long table. Results come back in the order of the table's rows.

        Args:
            frame: A pandas, Polars, Arrow or Dask frame, or a mapping from names to columns. A Dask frame is
                not read until a cluster needs it.
            by: The column that tells sequences apart. They come in order of first appearance.
            time: The column by which each sequence is sorted. By default, a pandas time index.
            columns: Those to model. By default, all the others.
            labels: The column of known states, in which only a missing cell is unknown.
            weights: The column that says how many times a sequence counts. It is the same in all its rows.

        Examples:
            >>> table = {"id": ["a", "b", "a"], "day": [2, 1, 1], "level": [0.5, 7.0, 0.1]}
            >>> sj.Sequences.from_table(table, by="id", time="day")
            <2 Sequences, 3 rows, columns ('level',)>
        """
        if frames.is_dask_frame(frame):
            return _dask_table(frame, by, time, columns, labels, weights)
        table = cls(frame, sort=False)
        if columns is None:
            columns = [name for name in table.names or () if name not in (by, time, labels, weights)]
        group, keys = np.zeros(table.n_rows, int), None
        if by is not None:
            group, firsts = row_order.groups(table.column(by))
            keys = table.column(by).cells[firsts]
        if time is not None:
            order = row_order.by_column(group, table.column(time))
        else:
            index = frames.shared_index(frame.values()) if isinstance(frame, Mapping) else table.index
            with table.locating_errors():
                order = row_order.by_index(group, frames.time_ranks(index))
        table.labels = None if labels is None else table.column(labels)
        data = table.select([columns] if isinstance(columns, str) else columns)
        data.lengths, data.keys = np.bincount(group), keys
        data.stops = data.lengths.cumsum()
        data._times = None if time is None else table.column(time).cells
        data._rearrange(order)
        if weights is None:
            return data
        with data.locating_errors():
            return data.with_weights(
                table.column(weights).take(np.arange(table.n_rows) if order is None else order)
            )

    def with_weights(self, column: Column) -> Self:
        """The same sequences, weighted by a column that has a cell for each stacked row."""
        other, cells = copy.copy(self), column.numbers().astype(float)
        other.weights = cells[self.begins]
        if (bad := ~((cells >= 0) & (cells < np.inf))).any():
            raise column.fault(int(bad.argmax()), "but a weight must be a number from 0")
        if (bad := cells != other.weights.repeat(self.lengths)).any():
            raise column.fault(int(bad.argmax()), "but a weight must be the same in all of a sequence's rows")
        return other

    def _sort_by(self, indexes: list[Any]) -> None:
        """Put each sequence in order of time, given one index for all rows or one for each sequence."""
        each = [frames.time_ranks(index) for index in indexes]
        if all(ranks is None for ranks in each):
            return
        sizes = self.lengths if len(each) > 1 else [self.n_rows]
        ranks = [np.arange(size) if own is None else own for own, size in zip(each, sizes, strict=True)]
        with self.locating_errors():
            order = row_order.by_index(np.arange(len(self)).repeat(self.lengths), np.concatenate(ranks))
        self._rearrange(order)

    def _rearrange(self, order: Array | None) -> None:
        """Stack the rows, which are still as they were given, in this order."""
        if order is not None:
            self._keep(order)
            self.order = order

    def _keep(self, rows: Array) -> None:
        if self._matrix is None:
            self._columns = [column.take(rows) for column in self.columns]
        else:
            self._matrix, self._columns = self._matrix[rows], None
        self.labels = self.labels and self.labels.take(rows)
        self.index = None if self.index is None else self.index[rows]
        self._times = None if self._times is None else self._times[rows]

    def _read(self, data: Any) -> tuple[Any, list[Any]]:
        """Take in the cells. Return the lengths, if the form of `data` gives them, and any pandas indexes."""
        if type(data) is np.ndarray and data.dtype.char in "dl" and data.dtype.isnative and data.ndim < 3:
            self._read_array(data)  # the commonest form, which the tests below would delay
            return None, []
        several = isinstance(data, list | tuple) and len(data) > 0
        if (
            isinstance(data, Iterator)
            or frames.is_dask_frame(data)
            or (several and isinstance(data[0], Sequences))
        ):
            raise DataError(
                f"these data must be in memory as one whole, not as a {type(data).__name__} of parts; "
                "only fit, select, log_likelihood, log_likelihoods and decode take parts"
            )
        if isinstance(data, str):
            self._columns = [Column.of_text(data)]
        elif isinstance(data, Mapping):
            self._read_columns(data)
            return None, [frames.shared_index(data.values())]
        elif isinstance(data, np.ndarray) and data.dtype.names:
            self._read_columns({name: data[name] for name in data.dtype.names})
        elif frames.is_frame(data) or (several and frames.is_frame(data[0])):
            columns, indexes = frames.read(data if several else [data])
            self._read_columns(columns, frames.categories(data[0] if several else data))
            self.index = frames.stack_indexes(indexes)
            self.is_series = frames.is_series(data[0] if several else data)
            return list(map(len, data)) if several else None, indexes
        elif several and holds_sequences(data):
            self._read(stack(data))
            return np.fromiter(map(len, data), int, len(data)), []
        elif (cells := as_cells(data)).ndim == 3 and cells.size:
            self._read_array(cells.reshape(-1, cells.shape[2]))
            return [cells.shape[1]] * len(cells), []
        else:
            self._read_array(cells)
        return None, []

    def _read_columns(self, columns: Mapping[Any, Any], categories: Mapping[Any, Any] | None = None) -> None:
        if not columns:
            raise DataError("the data are empty: there are no columns")
        if list(columns) not in ([None], list(range(len(columns)))):
            self.names = tuple(map(str, columns))
        self._columns = [
            _as_column(cells, column_title(i, self.names), (categories or {}).get(name))
            for i, (name, cells) in enumerate(columns.items())
        ]
        for column in self._columns:
            if column.cells.ndim != 1 or len(column.cells) != len(self._columns[0].cells):
                raise DataError(
                    f"{column.title} has shape {column.cells.shape}; columns must be equally long"
                )

    def _read_array(self, cells: Array) -> None:
        if cells.ndim not in (1, 2):
            what = f"shape {cells.shape}" if cells.ndim else repr(cells.item())
            raise DataError(f"data must be rows, or rows by columns, but got {what}")
        self._matrix = cells[:, None] if cells.ndim == 1 else cells
        if self._matrix.shape[1] == 0:
            raise DataError("the data are empty: there are no columns")

    def __len__(self) -> int:
        return len(self.lengths)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to move or spill."""
        return sum(column.cells.nbytes for column in self.columns) + 2 * self.stops.nbytes

    def __repr__(self) -> str:
        return f"<{len(self):,} Sequences, {self.n_rows:,} rows, columns {self.names or self.n_columns}>"

    @property
    def begins(self) -> Array:
        return np.asarray(self.stops - self.lengths)

    @property
    def times(self) -> Any:
        """Each row's time: from the `time` column of a table, or else a pandas time index; or None."""
        return self.index if self._times is None and frames.holds_times(self.index) else self._times

    @property
    def longest(self) -> int:
        return int(self.lengths.max())

    @property
    def n_columns(self) -> int:
        return len(self.columns) if self._matrix is None else int(self._matrix.shape[1])

    @property
    def titles(self) -> list[str]:
        """What to call each column in a message."""
        if self._columns is None:
            return [column_title(i, self.names) for i in range(self.n_columns)]
        return [column.title for column in self._columns]

    @property
    def columns(self) -> list[Column]:
        if self._columns is None:
            assert self._matrix is not None
            self._columns = [
                Column(cells, column_title(i, self.names)) for i, cells in enumerate(self._matrix.T)
            ]
        return self._columns

    def column(self, name: str) -> Column:
        return self.columns[position_of(name, self.names)]

    def numbers(self) -> Array:
        """All cells as (rows, columns), NaN where missing. A numeric array is neither copied nor widened."""
        if self._matrix is not None and self._matrix.dtype.kind in "iuf":
            return self._matrix
        return side_by_side([column.numbers() for column in self.columns])

    def select(self, names: Sequence[str]) -> Self:
        """Only these columns, in this order."""
        if tuple(names) == self.names:
            return self
        if not names:
            raise DataError("no columns are left to model")
        other = copy.copy(self)
        other.names, other._matrix, other._columns = tuple(names), None, list(map(self.column, names))
        return other

    def named(self, names: Sequence[str]) -> Self:
        """The same columns under these names."""
        other = copy.copy(self)
        other.names = tuple(names)
        if self._matrix is not None:
            other._columns = None
        return other

    def with_column(self, name: str, column: Column) -> Self:
        """The same sequences with one more column, or with this in place of one. They must have names."""
        other, columns = (
            copy.copy(self),
            dict(zip(self.names or (), self.columns, strict=True)) | {name: column},
        )
        other.names, other._columns, other._matrix = tuple(columns), list(columns.values()), None
        other.is_series = False
        return other

    def with_times(self, times: Array | None) -> Self:
        """The same sequences, whose stacked rows have these times, which are already in order."""
        other = copy.copy(self)
        other._times = times
        return other

    def blanked(self, row: int, names: Sequence[str]) -> Self:
        """A copy in which a stacked row lacks these columns; or all, if the columns have no names."""
        other, columns = copy.copy(self), enumerate(self.columns)
        other._matrix = None
        other._columns = [
            column.blanked(row) if not self.names or self.is_series or self.names[d] in names else column
            for d, column in columns
        ]
        return other

    def take(self, rows: Array, lengths: Array) -> Self:
        """These rows, as sequences of these lengths."""
        other = copy.copy(self)
        other.n_rows, other.lengths, other.stops = len(rows), lengths, lengths.cumsum()
        other._keep(rows)
        if self.weights is not None:
            other.weights = self.weights[self.stops.searchsorted(rows[other.begins], "right")]
        other.keys, other.order = None, None if self.order is None else row_order.order_of(self.order[rows])
        return other

    def subset(self, chosen: Array) -> Self:
        """The sequences with these numbers."""
        return self.take(ranges(self.begins[chosen], self.lengths[chosen]), self.lengths[chosen])

    def as_stacked(self) -> Self:
        """The same sequences, with results that stay in stacked order."""
        other = copy.copy(self)
        other.order = None
        return other

    def put_back(self, values: Any) -> Any:
        """An array with an entry for each stacked row, in the order in which the rows were given."""
        return row_order.put_back(values, self.order)

    def tabulate(self, values: Array, names: Sequence[Any]) -> Any:
        """As `put_back`, but a pandas frame with these column names if the data had an index."""
        index = None if self.index is None else self.put_back(self.index)
        return frames.tabulate(self.put_back(values), index, names)

    def by_column(self, values: Array, names: Sequence[Any]) -> Any:
        """As `tabulate`, but a lone column comes as (T,), or as a pandas series."""
        table = self.tabulate(values, names)
        if len(names) > 1:
            return table
        return table[:, 0] if self.index is None else table.iloc[:, 0]

    def place(self, row: int) -> str:
        """A stacked row for a message: its number as it was given, its sequence and its index label."""
        given = row if self.order is None else self.order[row]
        place = f"row {given}"
        if len(self) > 1:
            sequence = self.stops.searchsorted(row, side="right")
            place += f" (row {row - self.begins[sequence]} of sequence {sequence})"
        if self.index is not None and str(self.index[row]) != str(given):
            place += f", at index {self.index[row]}"
        return place

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Give any error about a row its full place."""
        try:
            yield
        except DataError as error:
            if error.row is not None:
                error.place = self.place(error.row)
            raise


def _as_column(cells: Any, title: str, categories: Sequence[Any] | None) -> Column:
    if isinstance(cells, Column):
        return cells
    if frames.is_frame(cells):
        categories = next(iter(frames.categories(cells).values()), None)
    return Column(as_cells(cells), title, categories=categories)


def _read_weights(given: ArrayLike, count: int) -> Array:
    weights = as_cells(given)
    if weights.shape != (count,) or weights.dtype.kind not in "iuf":
        raise DataError(f"weights must be {count:,} numbers, one for each sequence, not {given!r:.60}")
    if (bad := ~((weights >= 0) & (weights < np.inf))).any():
        raise DataError(f"weights[{bad.argmax()}] is {weights[bad.argmax()]}, but must be a number from 0")
    return weights.astype(float)


def _dask_table(
    frame: Any,
    by: str | None,
    time: str | None,
    columns: Sequence[str] | str | None,
    labels: str | None,
    weights: str | None,
) -> frames.DaskTable:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    present = [str(name) for name in frame.columns]
    roles = [name for name in (by, time, labels, weights) if name is not None]
    if columns is None:
        columns = [name for name in present if name not in roles]
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    for name in (*roles, *names):
        position_of(name, present)
    if not names:
        raise DataError("no columns are left to model")
    return frames.DaskTable(frame, by, time, names, labels, weights)


def side_by_side(columns: Sequence[Array]) -> Array:
    """1-D or 2-D arrays as the columns of one; a single array is not copied."""
    return columns[0].reshape(len(columns[0]), -1) if len(columns) == 1 else np.column_stack(columns)


def read_lengths(given: ArrayLike | None, n_rows: int) -> Array:
    if given is None:
        return np.array([n_rows])
    lengths = np.asarray(given)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iuf":
        raise DataError(f"lengths must be a list of whole numbers, not {given!r}")
    if (bad := ~((lengths >= 1) & (lengths == np.floor(lengths)))).any():
        at = bad.argmax()
        raise DataError(
            f"lengths[{at}] is {lengths[at]}: sequence {at} is empty, or not a whole number of rows"
        )
    if (total := lengths.sum(dtype=float)) != n_rows:
        raise DataError(f"the lengths add up to {total:.0f}, but the data have {n_rows} rows")
    return lengths.astype(np.intp)
