"""Rows that arrive a few at a time, prepared as if they had come together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data import frames
from sojourn.data.cells import as_cells
from sojourn.data.column import Column, is_missing
from sojourn.data.labels import state_codes
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.inference.fixed_lag import block_for_one_row
from sojourn.inference.problem import Rows
from sojourn.model import HMM

Row: TypeAlias = float | str | np.generic | Array | Sequence[object] | Mapping[str, object] | None
"""One row: a number or a symbol, None if it is missing, or a cell for each column."""

History: TypeAlias = list[list[Any]]
"""The latest cells of each column, as plain values with None for missing ones."""

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_MOST_REMEMBERED = 1 << 14  # log-densities of discrete values


class RowReader:
    """Reads rows of `width` columns for a model. It takes `depth` earlier rows to prepare one."""

    def __init__(self, model: HMM) -> None:
        emission, covariates = model.emission, model.transitions.covariate_names()
        self._model, self._n_states, schema = model, model.n_states, emission.column_schema
        self._names = model.columns or (schema.inputs and tuple(dict.fromkeys(schema.inputs + covariates)))
        self.width = len(self._names) if self._names else (emission.n_columns or 1) + len(covariates)
        # With a row before it, a row's covariates are checked as those of a move.
        self.depth = max(1 if covariates else 0, schema.max_lag)
        symbols = (symbol for support in schema.supports if isinstance(support, tuple) for symbol in support)
        self._has_words = any(isinstance(symbol, str) and len(symbol) > 1 for symbol in symbols)

        # For `quick_log_densities`, which serves only rows that need no earlier ones.
        self.remembers = not self.depth and emission.is_discrete
        self._remembered: dict[object, Array] = {}
        takes_numbers = not self.depth and schema.is_plain and emission.n_columns == self.width
        self._block = block_for_one_row(self.width) if takes_numbers else None

    def quick_log_densities(self, x: Any) -> Array | None:
        """(1, K) in very few calls, if `x` is a remembered value or a row of plain numbers; else None."""
        kind, block = type(x), self._block
        if kind in _NUMBERS or kind is str or kind is np.str_:
            if self.remembers:
                return self._remembered.get(x)
            if block is None or self.width != 1 or kind not in _NUMBERS:
                return None
        elif block is None or self.width == 1:
            return None
        elif kind is np.ndarray:
            if x.shape != (self.width,) or x.dtype.kind not in "iuf":
                return None
        elif not (kind in (list, tuple) and len(x) == self.width and _NUMBERS.issuperset(map(type, x))):
            return None
        block[0] = x
        log_densities = np.array(self._model.emission.log_density(block)[:1], float, order="C")
        return log_densities if log_densities.shape == (1, self._n_states) else None

    def remember(self, x: object, prepared: Rows) -> None:
        """Keep the log-densities of the row `x` for next time, if it is one value. Only if `remembers`."""
        is_value = (type(x) in _NUMBERS or isinstance(x, str)) and x == x  # NaN could never be found again
        if is_value and len(self._remembered) * self._n_states < _MOST_REMEMBERED:
            self._remembered[x] = self._model.problem(prepared).log_densities(slice(1))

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
        if self._names and data.names and not (data.is_series and self.width == 1):
            data = data.select(self._names)
        if data.n_columns != self.width:
            raise DataError(f"the model expects {self.width} columns, but the data have {data.n_columns}")
        columns, n_earlier = list(data.columns), len(history[0]) if history else 0
        if n_earlier:
            columns = [column.behind(_column(cells)) for cells, column in zip(history, columns, strict=True)]
        joined = Sequences(dict(zip(self._names or data.names or range(self.width), columns, strict=True)))
        try:
            rows = self._model.prepare(joined)
        except DataError as error:
            raise type(error)(error.cause, None if error.row is None else error.row - n_earlier) from None
        rows = rows.pieces(np.array([n_earlier]), np.array([data.n_rows]))
        if data.labels is not None:
            rows = replace(rows, labels=state_codes(data.labels, self._model.states))
        latest = [map(column.cell, range(joined.n_rows)[-self.depth :]) for column in columns]
        return rows, [[None if is_missing(cell) else cell for cell in cells] for cells in latest]


def _is_cell(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _column(cells: list[Any]) -> Column:
    return Column(as_cells([np.nan if cell is None else cell for cell in cells]), "the rows before")
