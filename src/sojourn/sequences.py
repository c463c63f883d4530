"""`Sequences`: the one form that all data take, rows stacked with the length of each sequence."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import numpy as np

from sojourn import frames
from sojourn.arrays import Array, ArrayLike, ranges
from sojourn.column import Column
from sojourn.errors import DataError, SojournError


class Sequences:
    """One or more sequences, stacked.

    `data` is an array, a string, a list of rows, a list of arrays or frames (one for each sequence), a frame,
    a series, or a mapping from column names to arrays. `labels` gives the known states, by name or number,
    with -1 or None where unknown: one for each row, or one list (or None) for each sequence.
    """

    keys: Array | None = None
    """Each sequence's value of `by`, if they came from a table."""

    def __init__(self, data: Any, lengths: ArrayLike | None = None, labels: Any = None) -> None:
        self.names: tuple[str, ...] | None = None
        self.index: Any = None
        self.is_series = False
        self._matrix: Array | None = None
        self._columns: list[Column] | None = None
        own_lengths = self._read(data)
        if own_lengths is not None and lengths is not None:
            raise DataError("lengths go with stacked rows, but these data are already separate sequences")
        self.n_rows = len(self._matrix if self._matrix is not None else self.columns[0].cells)
        if self.n_rows == 0:
            raise DataError("the data are empty: there are no rows")
        self.lengths = _read_lengths(own_lengths if lengths is None else lengths, self.n_rows)
        self.stops = self.lengths.cumsum()
        self.labels = None if labels is None else _read_labels(labels, self.lengths)

    @classmethod
    def of(cls, data: Any) -> "Sequences":
        if isinstance(data, Sequences):
            return data
        return cls.from_table(data) if frames.is_dask_frame(data) else cls(data)

    @classmethod
    def from_table(
        cls,
        frame: Any,
        by: str | None = None,
        time: str | None = None,
        columns: Sequence[str] | str | None = None,
        labels: str | None = None,
    ) -> "Sequences":
        """One sequence for each value of `by`, in order of first appearance, with rows sorted by `time`.

        `columns` defaults to all the others. A Dask frame is not read until a cluster needs it.
        """
        if frames.is_dask_frame(frame):
            return LazySequences(frame, by, time, columns, labels)
        table = cls(frame)
        if columns is None:
            columns = [name for name in table.names or () if name not in (by, time, labels)]
        group, order = np.zeros(table.n_rows, int), np.arange(table.n_rows)
        if by is not None:
            _, first, group = np.unique(_sort_key(table.column(by)), return_index=True, return_inverse=True)
            group = first.argsort().argsort()[group]
        if time is not None:
            order = _time_key(table.column(time)).argsort(kind="stable")
        table.labels = None if labels is None else table.column(labels)
        chosen = table.select([columns] if isinstance(columns, str) else columns)
        data = chosen.take(order[group[order].argsort(kind="stable")], np.bincount(group))
        data.keys = None if by is None else table.column(by).cells[np.sort(first)]
        return data

    def _read(self, data: Any) -> Any:
        """Take in the cells; return the lengths if the form of `data` gives them."""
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
        elif isinstance(data, np.ndarray) and data.dtype.names:
            self._read_columns({name: data[name] for name in data.dtype.names})
        elif frames.is_frame(data) or (several and frames.is_frame(data[0])):
            columns, self.index = frames.read(data if several else [data])
            self._read_columns(columns)
            self.is_series = frames.is_series(data[0] if several else data)
            return list(map(len, data)) if several else None
        elif several and isinstance(data[0], np.ndarray) and data[0].ndim > 0:
            self._read(_stack(data))
            return np.fromiter(map(len, data), int, len(data))
        elif (cells := _as_cells(data)).ndim == 3 and cells.size:
            self._read_array(cells.reshape(-1, cells.shape[2]))
            return [cells.shape[1]] * len(cells)
        else:
            self._read_array(cells)
        return None

    def _read_columns(self, columns: Mapping[Any, Any]) -> None:
        if not columns:
            raise DataError("the data are empty: there are no columns")
        if list(columns) not in ([None], list(range(len(columns)))):
            self.names = tuple(map(str, columns))
        self._columns = [Column(_as_cells(cells), self._title(i)) for i, cells in enumerate(columns.values())]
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

    def _title(self, position: int) -> str:
        return f"column {self.names[position]!r}" if self.names else f"column {position}"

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
    def n_columns(self) -> int:
        return len(self.columns) if self._matrix is None else int(self._matrix.shape[1])

    @property
    def columns(self) -> list[Column]:
        if self._columns is None:
            assert self._matrix is not None
            self._columns = [Column(cells, self._title(i)) for i, cells in enumerate(self._matrix.T)]
        return self._columns

    def column(self, name: str) -> Column:
        if name not in (self.names or ()):
            present = ", ".join(map(repr, self.names)) if self.names else "no column names"
            raise DataError(f"there is no column {name!r}; the data have {present}")
        return self.columns[(self.names or ()).index(name)]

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

    def take(self, rows: Array, lengths: Array) -> Self:
        """These rows, as sequences of these lengths."""
        other = copy.copy(self)
        other.n_rows, other.lengths, other.stops = len(rows), lengths, lengths.cumsum()
        if self._matrix is None:
            other._columns = [column.take(rows) for column in self.columns]
        else:
            other._matrix, other._columns = self._matrix[rows], None
        other.labels, other.keys = self.labels and self.labels.take(rows), None
        other.index = None if self.index is None else self.index[rows]
        return other

    def subset(self, chosen: Array) -> Self:
        """The sequences with these numbers."""
        return self.take(ranges(self.begins[chosen], self.lengths[chosen]), self.lengths[chosen])

    def place(self, row: int) -> str:
        """A row for a message, with its sequence and its index label."""
        place = f"row {row}"
        if len(self) > 1:
            sequence = self.stops.searchsorted(row, side="right")
            place += f" (row {row - self.begins[sequence]} of sequence {sequence})"
        if self.index is not None and str(self.index[row]) != str(row):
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


class LazySequences(Sequences):
    """Sequences in a Dask frame, of which only the columns' names are known here."""

    names: tuple[str, ...]

    def __init__(
        self,
        frame: Any,
        by: str | None,
        time: str | None,
        columns: Sequence[str] | str | None,
        labels: str | None,
    ) -> None:
        self.frame = frame.to_frame() if frame.ndim == 1 else frame
        self.by, self.time, self.label_name = by, time, labels
        header = Sequences({str(name): [0] for name in self.frame.columns})
        roles = [name for name in (by, time, labels) if name is not None and header.column(name)]
        if columns is None:
            columns = [name for name in header.names or () if name not in roles]
        self.names = header.select([columns] if isinstance(columns, str) else columns).names or ()
        self.placed: Any = None

    def __repr__(self) -> str:
        return f"<Sequences in a Dask frame of {self.frame.npartitions:,} partitions, columns {self.names}>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__") or name.endswith("_"):
            raise AttributeError(name)
        raise SojournError(
            "these sequences are in a Dask frame, which only fit, select, log_likelihood, log_likelihoods "
            "and decode can read, given engine=client; for anything else, held-out rows included, call the "
            "frame's compute() first"
        )


def side_by_side(columns: Sequence[Array]) -> Array:
    """1-D or 2-D arrays as the columns of one; a single array is not copied."""
    return columns[0].reshape(len(columns[0]), -1) if len(columns) == 1 else np.column_stack(columns)


def _as_cells(data: Any) -> Array:
    """An array of integers, floats or anything else, which then stays as the objects given."""
    if frames.is_frame(data):
        return next(iter(frames.read([data])[0].values()))
    if isinstance(data, np.ma.MaskedArray):
        numeric = data.dtype.kind in "biuf"
        return np.where(np.ma.getmaskarray(data), np.nan if numeric else np.array(None), data.data)
    try:
        cells = np.asarray(data)
    except ValueError:
        raise DataError("the rows differ in length; give several sequences as a list of arrays") from None
    if cells.dtype.kind in "SUT":
        return cells.astype(str) if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if cells.dtype.kind == "b":
        return cells.view(np.uint8)
    if cells.dtype.kind in "iuf" and (not cells.dtype.isnative or cells.dtype.char in "eg"):
        return cells.astype(float)
    return cells


def _stack(arrays: Sequence[Array]) -> Array:
    masked = np.ma.MaskedArray in set(map(type, arrays))
    try:
        return _as_cells((np.ma.concatenate if masked else np.concatenate)(arrays))
    except (TypeError, ValueError):
        shapes = [np.shape(array) for array in arrays]
        odd = next((i for i, shape in enumerate(shapes) if not shape or shape[1:] != shapes[0][1:]), 0)
        raise DataError(
            f"sequence {odd} has shape {shapes[odd]}, unlike sequence 0 with {shapes[0]}"
        ) from None


def _read_lengths(given: ArrayLike | None, n_rows: int) -> Array:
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


def _read_labels(labels: Any, lengths: Array) -> Column:
    listed = isinstance(labels, list | tuple) and len(labels) == len(lengths)
    if listed and (len(labels) != lengths.sum() or any(map(np.ndim, labels))):
        for sequence, (own, length) in enumerate(zip(labels, lengths, strict=True)):
            if np.ndim(own) and len(own) != length:
                raise DataError(f"sequence {sequence} has {length} rows but {len(own)} labels")
        each = (_as_cells(own) if np.ndim(own) else [own] * n for own, n in zip(labels, lengths, strict=True))
        labels = np.concatenate([np.asarray(own, dtype=object) for own in each])
    column = (
        Column.of_text(labels) if isinstance(labels, str) else Column(_as_cells(labels), "the label column")
    )
    if column.cells.shape != (lengths.sum(),):
        raise DataError(f"the labels have shape {column.cells.shape}, but the data have {lengths.sum()} rows")
    return column


def _sort_key(column: Column) -> Array:
    cells = column.cells
    key = cells if cells.dtype.kind in "iufmM" else column.encode(column.distinct(), missing=-1)
    if (empty := key != key if key is cells else key < 0).any():
        raise DataError(f"{column.title} is empty, so the row cannot be placed", int(empty.argmax()))
    return key


def _time_key(column: Column) -> Array:
    """Times as something to sort. Text is only trusted if the year comes first."""
    texts = [] if column.cells.dtype.kind in "iufmM" else column.distinct()
    texts = [cell for cell in texts if isinstance(cell, str)]
    if odd := next((text for text in texts if not text[:4].isdigit() or len(text) != len(texts[0])), None):
        raise DataError(
            f"{column.title} has text such as {odd!r}, which may not sort in time: parse it first"
        )
    return _sort_key(column)
