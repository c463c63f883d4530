"""Rows that arrive a few at a time, prepared as if they had come together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data import frames
from sojourn.data.cells import as_cells
from sojourn.data.column import Column, is_missing, plain
from sojourn.data.labels import state_codes
from sojourn.data.sequences import Sequences
from sojourn.emissions.schema import default_names
from sojourn.errors import DataError
from sojourn.inference.forward_tables import rows_in
from sojourn.inference.problem import Rows
from sojourn.model import HMM
from sojourn.stream.plain_rows import CELLS, History, PlainRows, follows_schema

Row: TypeAlias = float | str | np.generic | Array | Sequence[object] | Mapping[str, object] | None
"""One row: a number or a symbol, None if it is missing, or a cell for each column."""


class RowReader:
    """Reads rows of `width` columns for a model. It takes `depth` earlier rows to prepare one."""

    def __init__(self, model: HMM) -> None:
        emission, covariates = model.emission, model.chain_covariates
        self._model, schema = model, emission.column_schema
        known = model.columns or schema.inputs
        self._names = known and tuple(dict.fromkeys((*known, *covariates)))
        others = set(covariates) - set(schema.covariates)
        self.width = len(self._names) if self._names else (emission.n_columns or 1) + len(others)
        # With a row before it, a row's covariates are checked as those of a move, and not of a start.
        # And where the model has no names for its responses, that row remembers them.
        needs_row = covariates or (schema.regressors and not known)
        self.depth = max(1 if needs_row else 0, schema.max_lag, model.transitions.max_lag)
        self._order: tuple[str, ...] = ()  # of the columns in a history, if the model has no names for them
        symbols = (symbol for support in schema.supports if isinstance(support, tuple) for symbol in support)
        self._has_words = any(isinstance(symbol, str) and len(symbol) > 1 for symbol in symbols)

        # Cells without names are taken in the model's order, where the model itself would take them so.
        takes_unnamed = model.columns or (self.depth and self._names) or not (self._names or covariates)
        self._plain_names = self._names or tuple(default_names(self.width))
        self._for_named = self._plain_rows(self._plain_names)
        self._for_unnamed = self._for_named if takes_unnamed else None

    def _plain_rows(self, names: tuple[str, ...]) -> PlainRows | None:
        emission, covariates = self._model.emission, self._model.chain_covariates
        schema = emission.column_schema
        if not (schema.is_linear and self._model.transitions.has_plain_covariates) or (
            schema.regressors and not schema.inputs
        ):
            return None
        n_read = len(schema.inputs or set(names) - set(covariates))
        fits = len(names) == self.width and {*schema.inputs, *covariates} <= set(names)
        if fits and emission.n_columns in (None, n_read) and follows_schema(emission):
            return PlainRows(self._model, names, self.depth)
        return None

    def score_plain_row(self, x: Any, history: History) -> tuple[Array, Array | None, History] | None:
        """`PlainRows.score`, if `x` is one row in a plain form; else None, and `read` must take it."""
        kind, rows = type(x), self._for_unnamed
        if kind in CELLS:
            is_chunk = isinstance(x, str) and len(x) != 1 and not self._has_words
            cells = () if is_chunk else (x,)
        elif kind is dict:
            if not self._names and (names := tuple(x)) != self._plain_names:
                self._plain_names, self._for_named = names, self._plain_rows(names)
            cells, rows = tuple([x[name] for name in self._plain_names if name in x]), self._for_named
        elif self.width == 1:
            return None
        elif kind is list or kind is tuple:
            cells = tuple(x) if len(x) == self.width else ()
        elif kind is np.ndarray and x.shape == (self.width,) and x.dtype.kind in "iuf":
            cells = tuple(x.tolist())
        else:
            return None
        try:
            return rows.score(cells, history) if rows and len(cells) == self.width else None
        except OverflowError:  # a whole number beyond any float
            return None

    def read(self, x: Any) -> tuple[Sequences, bool]:
        """The data, and whether they were one bare row and not a chunk."""
        row = self._as_row(x)
        data = Sequences.of(x if row is None else row)
        if len(data) > 1:
            raise DataError(f"a stream is one sequence, but these are {len(data)}: use a Filter for each")
        return data, row is not None

    def _as_row(self, x: Any) -> Any:
        """A bare row as data of one row; None for anything else."""
        if isinstance(x, str):
            return [x] if len(x) == 1 or self._has_words else None
        if is_missing(x):
            return [None]
        if isinstance(x, np.void):
            return np.array([x])
        if isinstance(x, tuple) and hasattr(x, "_asdict"):
            x = x._asdict()
        elif self.width > 1 and frames.is_frame(x) and frames.is_series(x):
            is_named = hasattr(x, "keys") and all(isinstance(name, str) for name in x.keys())  # noqa: SIM118
            x = x.to_dict() if is_named else x.to_list()
        if isinstance(x, Mapping):
            return {name: [cell] for name, cell in x.items()} if all(map(_is_cell, x.values())) else None
        if isinstance(x, np.ndarray):
            is_row = x.ndim == 0 or (x.ndim == 1 and self.width > 1 and not x.dtype.names)
            return x[None] if is_row else None
        if isinstance(x, list | tuple):
            return [x] if self.width > 1 and all(map(_is_cell, x)) else None
        return [x] if _is_cell(x) else None

    def prepare(self, data: Sequences, history: History) -> tuple[Rows, History]:
        """The data as numbers, given the history of the rows before; and the history after them."""
        if not self.depth:
            return self._model.prepare(data), history
        if self._model.transitions.in_continuous_time:
            data = self._model.columns_read(data)
        if not self._names and data.names:
            self._order = self._order or data.names
            data = data.select(self._order)
        if self._names and data.names and not (data.is_series and self.width == 1):
            data = data.select(self._names)
        if data.n_columns != self.width:
            raise DataError(f"the model expects {self.width} columns, but the data have {data.n_columns}")
        columns, n_earlier = list(data.columns), len(history) // self.width
        if n_earlier:
            earlier = (_column(cells) for cells in self.by_column(history))
            columns = [column.behind(before) for before, column in zip(earlier, columns, strict=True)]
        joined = Sequences(dict(zip(self._names or data.names or range(self.width), columns, strict=True)))
        try:
            rows = self._model.prepare(joined)
        except DataError as error:
            raise type(error)(error.cause, None if error.row is None else error.row - n_earlier) from None
        rows = rows_in(rows, slice(n_earlier, joined.n_rows))
        if data.labels is not None:
            rows = replace(rows, labels=state_codes(data.labels, self._model.states))
        latest = range(joined.n_rows)[-self.depth :]
        return rows, as_history([list(map(column.cell, latest)) for column in columns])

    def as_sequences(self, history: History) -> Sequences:
        """The rows of a history, or one missing row if it has none."""
        columns = map(_column, self.by_column(history) or [[None]] * self.width)
        return Sequences(dict(zip(self._order or self._plain_names, columns, strict=True)))

    def by_column(self, history: History) -> list[list[Any]]:
        """The cells of each column, oldest first, as plain values with None for missing ones."""
        cells = [None if is_missing(cell) else plain(cell) for cell in history]
        return [cells[column :: self.width][::-1] for column in range(self.width if cells else 0)]


def as_history(columns: list[list[Any]]) -> History:
    """The reverse of `RowReader.by_column`."""
    rows = list(zip(*columns, strict=True))
    return tuple(np.nan if is_missing(cell) else cell for row in reversed(rows) for cell in row)


def _is_cell(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _column(cells: list[Any]) -> Column:
    return Column(as_cells([np.nan if cell is None else cell for cell in cells]), "the rows before")
