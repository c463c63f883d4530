"""The schema of data in several partitions, from passes over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.column import Column, sketch_of, sorted_symbols
from sojourn.data.schema import column_title, position_of
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError

_MOST_SYMBOLS = 2_000_000

Pass: TypeAlias = Callable[[Callable[[Sequences], Any]], Iterator[Any]]
"""Gives a function's result for each partition."""


@dataclass(frozen=True)
class _Column:
    """A column by name or number; or with no `key`, the labels. Its values cost a pass, made on demand."""

    each: Pass
    key: str | int | None
    title: str

    @cached_property
    def _values(self) -> list[Any]:
        seen: set[Any] = set()
        for values in self.each(partial(_distinct, self.key)):
            seen.update(values)
            limits.require(len(seen), _MOST_SYMBOLS, f"different values in {self.title}")
        return sorted_symbols(seen)

    @cached_property
    def _kinds(self) -> list[tuple[bool, Sequence[Any] | None]]:
        return list(self.each(partial(_kind, self.key)))

    @property
    def is_categorical(self) -> bool:
        return any(is_categorical for is_categorical, _ in self._kinds)

    @property
    def categories(self) -> Sequence[Any] | None:
        listed = [level for _, own in self._kinds for level in own or ()]
        return list(dict.fromkeys(listed)) or None

    def sketch(self) -> Array:
        return sketch_of(np.concatenate(list(self.each(partial(_sketch, self.key)))))

    def distinct(self) -> list[Any]:
        return list(self._values)

    def fault_of(self, value: Any, why: str) -> DataError:
        return DataError(f"{self.title} has {value!r}, {why}")


@dataclass(frozen=True)
class PartitionedSchema:
    """A `Schema` that holds no rows."""

    names: tuple[str, ...] | None
    columns: list[_Column]
    labels: _Column | None
    is_series: bool
    n_rows: int
    longest: int

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    def select(self, names: Sequence[str]) -> Self:
        if not names:
            raise DataError("no columns are left to model")
        columns = [self.columns[position_of(name, self.names)] for name in names]
        return replace(self, names=tuple(names), columns=columns)

    def named(self, names: Sequence[str]) -> Self:
        return replace(self, names=tuple(names))


class _Shape(NamedTuple):
    names: tuple[str, ...] | None
    n_columns: int
    is_series: bool
    has_labels: bool
    n_rows: int
    longest: int


def survey(each: Pass) -> PartitionedSchema:
    """The schema, from one pass. Every partition must have the same columns, in any order."""
    shapes = list(each(_shape))
    first = shapes[0]
    for number, shape in enumerate(shapes):
        if (set(shape.names or ()), shape.n_columns) != (set(first.names or ()), first.n_columns):
            theirs, ours = shape.names or shape.n_columns, first.names or first.n_columns
            raise DataError(f"part {number} has columns {theirs}, but part 0 has {ours}")
    keys: Sequence[str | int] = first.names or range(first.n_columns)
    return PartitionedSchema(
        first.names,
        [_Column(each, key, column_title(position, first.names)) for position, key in enumerate(keys)],
        _Column(each, None, "the labels") if any(shape.has_labels for shape in shapes) else None,
        first.is_series,
        sum(shape.n_rows for shape in shapes),
        max(shape.longest for shape in shapes),
    )


def _shape(data: Sequences) -> _Shape:
    return _Shape(
        data.names, data.n_columns, data.is_series, data.labels is not None, data.n_rows, data.longest
    )


def _distinct(key: str | int | None, data: Sequences) -> list[Any]:
    if key is None:
        return [] if data.labels is None else data.labels.distinct()
    return _column(key, data).distinct()


def _kind(key: Any, data: Sequences) -> tuple[bool, Sequence[Any] | None]:
    return _column(key, data).is_categorical, _column(key, data).categories


def _sketch(key: Any, data: Sequences) -> Array:
    return _column(key, data).sketch()


def _column(key: str | int, data: Sequences) -> Column:
    return data.columns[key] if isinstance(key, int) else data.column(key)
