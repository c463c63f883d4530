"""What a template must know of data in parts before any are prepared: columns, symbols and labels."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sojourn import limits
from sojourn.arrays import Array
from sojourn.column import Column
from sojourn.engine.parts import Parts
from sojourn.errors import DataError, ModelError
from sojourn.sequences import Sequences

_MOST_SYMBOLS = 2_000_000


class _Shape(NamedTuple):
    columns: tuple[str, ...] | int
    is_series: bool
    has_labels: bool
    n_rows: int
    longest: int


def outline(parts: Parts) -> Sequences:
    """A stand-in for all the parts. Its columns hold each value once, and its one length is the longest."""
    shapes = list(parts.map(_shape))
    columns = shapes[0].columns
    for number, shape in enumerate(shapes):
        if _unordered(shape.columns) != _unordered(columns):
            raise DataError(f"part {number} has columns {shape.columns}, but part 0 has {columns}")
    keys = range(columns) if isinstance(columns, int) else columns
    data = Sequences({key: [0] for key in keys})
    data.columns[:] = [_Distinct(parts, key, own.title) for key, own in zip(keys, data.columns, strict=True)]
    data.labels = _Distinct(parts, None, "the labels") if any(shape.has_labels for shape in shapes) else None
    data.is_series, data.n_rows = shapes[0].is_series, sum(shape.n_rows for shape in shapes)
    data.lengths = data.stops = np.array([max(shape.longest for shape in shapes)])
    return data


class _Distinct(Column):
    """The values of a column, or with no `key` of the labels. They cost a pass, so are found on demand."""

    def __init__(self, parts: Parts, key: str | int | None, title: str) -> None:
        self.title, self._levels, self._parts, self._key = title, None, parts, key

    @cached_property
    def cells(self) -> Array:  # type: ignore[override]
        seen: dict[Any, None] = {}
        for values in self._parts.map(partial(_distinct, self._key)):
            seen |= dict.fromkeys(values)
            limits.require(len(seen), _MOST_SYMBOLS, f"different values in {self.title}")
        return np.array([*seen, None], dtype=object)

    def numbers(self) -> Array:
        raise ModelError(
            "with data in parts, an emission's `bind` can ask for a column's `distinct` values only"
        )

    def fault(self, row: int, why: str) -> DataError:
        return DataError(super().fault(row, why).cause)


def _shape(part: Sequences) -> _Shape:
    has_labels = part.labels is not None
    return _Shape(part.names or part.n_columns, part.is_series, has_labels, part.n_rows, part.lengths.max())


def _unordered(columns: tuple[str, ...] | int) -> object:
    return columns if isinstance(columns, int) else set(columns)


def _distinct(key: str | int | None, part: Sequences) -> list[Any]:
    column = part.labels if key is None else part.columns[key] if isinstance(key, int) else part.column(key)
    return [] if column is None else column.distinct()
