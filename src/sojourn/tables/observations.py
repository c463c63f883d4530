"""`Observations`: what a command needs of its data, whether they came from a table or from a FASTA file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.column import Column, Symbol
from sojourn.errors import DataError
from sojourn.tables.numbers import CLASHES
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table
from sojourn.tables.write import Labels


class ColumnKind(IntEnum):
    """What a column holds. Its kind over several partitions is the greatest of its kinds in each."""

    BINARY = 0
    NUMBERS = 1
    SYMBOLS = 2
    BASES = 3


class Coverage(NamedTuple):
    """What `require_coverage` checks of a whole table, since one of its partitions may fall short."""

    empty_columns: frozenset[str] = frozenset()
    longest: int = 0
    """The rows in the longest sequence, before they are cut into windows."""
    spellings: frozenset[tuple[str, str]] = frozenset()
    """Each column of numbers, paired with each way in which they were written."""


@dataclass(frozen=True)
class Observations(ABC):
    """Stacked sequences that know where in a file they came from: a `Series` or a `Genome`.

    A step is what the model sees as one row. Step t came from row `rows[t]` of `table`. If the recipe has
    weights, `weights[t]` is that row's.
    """

    table: Table
    recipe: Recipe
    values: dict[str, Array]
    lengths: Array
    rows: Array
    times: Array | None
    coverage: Coverage = field(default=Coverage(), kw_only=True)
    weights: Array | None = field(default=None, kw_only=True)

    @abstractmethod
    def count_missing(self) -> int:
        """The number of missing values."""

    @abstractmethod
    def kinds(self) -> dict[str, ColumnKind]:
        """The kind of each modelled column."""

    @abstractmethod
    def columns(self, symbols: Sequence[Symbol] | None) -> Mapping[str, Array | Column]:
        """The columns for `Sequences`, given the `symbols` of the model, or None if it is yet to be made."""

    @abstractmethod
    def place(self, step: int) -> str:
        """Where a step is in the file, for a message."""

    @abstractmethod
    def positions(self, steps: Array) -> Array:
        """The steps' data rows in their file, or bases in their record, counted from 1."""

    @abstractmethod
    def sequence_names(self) -> list[str] | None:
        """Each sequence's name, if they have names."""

    @abstractmethod
    def curves(self) -> dict[str, Array]:
        """What to plot, by axis title, with a value for each step of `by_row`."""

    @abstractmethod
    def write_rows(self, added: Mapping[str, Array | Labels], path: Path | None) -> None:
        """Write the file's rows or bases, and `added` columns that have a value for each step of `by_row`."""

    @property
    def by_row(self) -> "Observations":
        """The same data with a step for each row or base that gets a result."""
        return self

    def for_rows(self, by_step: Array) -> Array:
        """A result for each step, as one for each step of `by_row`."""
        return by_step

    @property
    def modelled(self) -> dict[str, Array]:
        """The values without the covariates."""
        return {name: values for name, values in self.values.items() if name not in self.recipe.covariates}

    @property
    def starts(self) -> Array:
        """Each sequence's first step."""
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Make a DataError about a step name its place in the file instead."""
        try:
            yield
        except DataError as error:
            if error.row is None and error.place:
                raise
            place = self.table.name if error.row is None else self.place(error.row)
            raise type(error)(error.cause, error.row, place) from None


def spellings_by_column(by_partition: Sequence[Coverage]) -> dict[str, set[str]]:
    """The ways in which each column's numbers were written, in any partition."""
    found: dict[str, set[str]] = {}
    for column, spelling in sorted(pair for coverage in by_partition for pair in coverage.spellings):
        found.setdefault(column, set()).add(spelling)
    return found


def require_coverage(by_partition: Sequence[Coverage], recipe: Recipe, name: str) -> None:
    """Refuse the input `name` if it has an empty column, spellings that clash, or no sequence long enough."""
    if empty := frozenset.intersection(*(coverage.empty_columns for coverage in by_partition)):
        raise DataError(f"the column {min(empty)!r} has no values", place=name)
    for column, spellings in spellings_by_column(by_partition).items():
        for pair, clash in CLASHES.items():
            if spellings.issuperset(pair):
                raise DataError(f"the column {column!r} mixes {clash}", place=name)
    longest = max(coverage.longest for coverage in by_partition)
    if not longest and recipe.transform:
        raise DataError(f"a {recipe.transform} needs two rows in a sequence", place=name)
    if recipe.window and recipe.window > longest and not recipe.filtered:
        cause = f"a window has {recipe.window:,} rows, but the longest sequence has only {longest:,}"
        raise DataError(cause, place=name)
