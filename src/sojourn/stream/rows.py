"""Rows that arrive a few at a time, prepared as if they had come together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.data import frames
from sojourn.data.cells import as_cells
from sojourn.data.column import Column, is_missing
from sojourn.data.labels import state_codes
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError
from sojourn.inference.problem import Rows
from sojourn.model import HMM
from sojourn.parameters.component import Component

Tail = list[list[Any]]
"""The latest cells of each column, as plain values with None for missing ones."""


class RowReader:
    """Reads rows for a model. `depth` is how many earlier rows it takes to prepare one."""

    def __init__(self, model: HMM) -> None:
        self.model, inputs, covariates = model, model.emission.inputs(), model.transitions.covariate_names()
        self.names = model.columns or (inputs and tuple(dict.fromkeys(inputs + covariates)))
        self.width = len(self.names) if self.names else (model.emission.n_columns or 1) + len(covariates)
        symbols = (symbol for part in _parts(model.emission) for symbol in vars(part).get("symbols") or ())
        self._has_words = any(isinstance(symbol, str) and len(symbol) > 1 for symbol in symbols)
        # With a row before it, a row's covariates are checked as those of a move.
        sources = model.emission.sources(list(inputs or map(str, range(self.width - len(covariates)))))
        self.depth = max(int(bool(covariates)), *(lag for _, lag in sources))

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

    def prepare(self, data: Sequences, tail: Tail) -> tuple[Rows, Tail]:
        """The rows for the engine, given the tail of those before; and the new tail."""
        if not self.depth:
            return self.model.prepare(data), tail
        if self.names and data.names and not (data.is_series and self.width == 1):
            data = data.select(self.names)
        if data.n_columns != self.width:
            raise DataError(f"the model expects {self.width} columns, but the data have {data.n_columns}")
        tail = tail or [[] for _ in range(self.width)]
        pairs = zip(tail, data.columns, strict=True)
        held, columns = (
            len(tail[0]),
            [own.behind(_column(before)) if before else own for before, own in pairs],
        )
        joined = Sequences(dict(zip(self.names or data.names or range(self.width), columns, strict=True)))
        try:
            rows = self.model.prepare(joined)
        except DataError as error:
            raise type(error)(error.cause, None if error.row is None else error.row - held) from None
        rows = rows.pieces(np.array([held]), np.array([data.n_rows]))
        if data.labels is not None:
            rows = replace(rows, labels=state_codes(data.labels, self.model.states))
        latest = [map(own.cell, range(joined.n_rows)[-self.depth :]) for own in columns]
        return rows, [[None if is_missing(cell) else cell for cell in own] for own in latest]


def _parts(component: Component) -> Iterator[Component]:
    yield component
    for part in component.children().values():
        yield from _parts(part)


def _is_cell(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _column(cells: list[Any]) -> Column:
    return Column(as_cells([np.nan if cell is None else cell for cell in cells]), "the rows before")
