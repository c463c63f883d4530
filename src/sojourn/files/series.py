"""Follow a recipe: a table becomes stacked sequences that still know their rows in the file."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.errors import DataError
from sojourn.files.numbers import read_numbers
from sojourn.files.ordering import Rows, order_rows
from sojourn.files.recipe import Recipe
from sojourn.files.symbols import read_symbols
from sojourn.files.table import Column, Table
from sojourn.files.times import read_times


@dataclass(frozen=True)
class Series:
    """Observations in sequence order. Step t came from row `rows[t]` of the table."""

    table: Table
    recipe: Recipe
    values: dict[str, NDArray[Any]]
    lengths: Rows
    rows: Rows
    times: NDArray[Any] | None

    @property
    def starts(self) -> Rows:
        """Each sequence's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def n_missing(self) -> int:
        return sum(int(_is_missing(values).sum()) for values in self.values.values())

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Make a DataError about a step name the file and its row instead."""
        try:
            yield
        except DataError as error:
            if error.row is None and error.place:
                raise
            place = self.table.name if error.row is None else self.table.place(int(self.rows[error.row]))
            raise type(error)(error.cause, error.row, place) from None


def read_series(table: Table, recipe: Recipe, symbolic: Collection[str] = ()) -> Series:
    """Follow a completed recipe. Columns named in `symbolic` are read as text, the others as numbers."""
    by = table.column(recipe.by) if recipe.by else None
    time = table.column(recipe.time) if recipe.time else None
    times = read_times(table, time, recipe.dates, recipe.decimal) if time else None
    rows, lengths = order_rows(table, by, time, times)
    values = {
        name: _read(table, table.column(name), recipe, name in symbolic)[rows] for name in recipe.columns
    }
    series = Series(table, recipe, values, lengths, rows, None if times is None else times[rows])
    return _differenced(series) if recipe.transform in ("diff", "log-return") else series


def _read(table: Table, column: Column, recipe: Recipe, is_symbolic: bool) -> NDArray[Any]:
    if is_symbolic and recipe.transform:
        raise DataError(f"{column.name!r} holds symbols, which have no {recipe.transform}", place=table.name)
    values = read_symbols(table, column) if is_symbolic else read_numbers(table, column, recipe.decimal)
    if _is_missing(values).all():
        raise DataError(f"the column {column.name!r} has no values", place=table.name)
    if not is_symbolic:
        _warn_of_total(table, column, values)
    if recipe.transform in ("log", "log-return"):
        table.reject_any(values <= 0, column, f"is not positive, so it has no {recipe.transform}")
        return np.log(values)
    return values


def _is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values))


def _warn_of_total(table: Table, column: Column, values: NDArray[np.float64]) -> None:
    others, last = values[:-1], values[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        is_sum = len(others) >= 5 and np.isclose(np.nansum(others), last, rtol=1e-6, atol=0)
    if is_sum and not (np.abs(others) >= abs(last)).any():
        place = table.place(len(others), column)
        warnings.warn(f"{place} is the sum of the rows above; delete it if it is a total", stacklevel=2)


def _differenced(series: Series) -> Series:
    """Each sequence loses its first step, which has nothing to differ from."""
    steps = np.delete(np.arange(len(series.rows)), series.starts)
    if len(steps) == 0:
        raise DataError(f"a {series.recipe.transform} needs two rows in a sequence", place=series.table.name)
    return replace(
        series,
        values={name: values[steps] - values[steps - 1] for name, values in series.values.items()},
        lengths=series.lengths[series.lengths > 1] - 1,
        rows=series.rows[steps],
        times=None if series.times is None else series.times[steps],
    )
