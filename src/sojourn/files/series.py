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
from sojourn.files.windows import Windows


@dataclass(frozen=True)
class Series:
    """Observations in sequence order. Step t came from row `rows[t]` of the table.

    With a window, that is the first of its rows, and `raw` is the series that the windows sum up.
    """

    table: Table
    recipe: Recipe
    values: dict[str, NDArray[Any]]
    lengths: Rows
    rows: Rows
    times: NDArray[Any] | None
    raw: "Series | None" = None
    windows: Windows | None = None

    @property
    def by_row(self) -> "Series":
        """The series that has a step for each row."""
        return self.raw or self

    def for_rows(self, by_step: NDArray[Any]) -> NDArray[Any]:
        """A result for each step as one for each step of `by_row`."""
        return np.repeat(by_step, self.windows.sizes, axis=0) if self.windows else by_step

    @property
    def modelled(self) -> dict[str, NDArray[Any]]:
        """The values without the covariates."""
        return {name: values for name, values in self.values.items() if name not in self.recipe.covariates}

    @property
    def starts(self) -> Rows:
        """Each sequence's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def n_missing(self) -> int:
        return sum(int(is_missing(values).sum()) for values in self.by_row.values.values())

    def place(self, step: int) -> str:
        """Where a step is in the file, for a message."""
        return self.table.place(int(self.rows[step]))

    def as_drawn(self) -> "Series":
        """The values to show in a picture, with a step for each row."""
        return self.by_row

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Make a DataError about a step name the file and its row instead."""
        try:
            yield
        except DataError as error:
            if error.row is None and error.place:
                raise
            place = self.table.name if error.row is None else self.place(error.row)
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
    as_given = replace(recipe, transform=None)
    values |= {name: _read(table, table.column(name), as_given, False)[rows] for name in recipe.covariates}
    series = Series(table, recipe, values, lengths, rows, None if times is None else times[rows])
    if recipe.transform in ("diff", "log-return"):
        series = _differenced(series)
    return windowed(series, recipe.window) if recipe.window else series


def _read(table: Table, column: Column, recipe: Recipe, is_symbolic: bool) -> NDArray[Any]:
    if is_symbolic and (recipe.transform or recipe.window):
        lacking = recipe.transform or "mean over a window"
        raise DataError(f"{column.name!r} holds symbols, which have no {lacking}", place=table.name)
    values = read_symbols(table, column) if is_symbolic else read_numbers(table, column, recipe.decimal)
    if is_missing(values).all():
        raise DataError(f"the column {column.name!r} has no values", place=table.name)
    if not is_symbolic:
        _warn_of_total(table, column, values)
    if recipe.transform in ("log", "log-return"):
        table.reject_any(values <= 0, column, f"is not positive, so it has no {recipe.transform}")
        return np.log(values)
    return values


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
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
        values={name: values[steps] - values[steps - 1] for name, values in series.modelled.items()}
        | {name: series.values[name][steps] for name in series.recipe.covariates},
        lengths=series.lengths[series.lengths > 1] - 1,
        rows=series.rows[steps],
        times=None if series.times is None else series.times[steps],
    )


def windowed(series: Series, size: int) -> Series:
    if size > (longest := int(series.lengths.max())):
        cause = f"a window has {size:,} rows, but the longest sequence has only {longest:,}"
        raise DataError(cause, place=series.table.name)
    windows = Windows(series.lengths, size)
    return replace(
        series,
        values=windows.features(series.modelled)
        | {name: windows.mean(series.values[name]) for name in series.recipe.covariates},
        lengths=windows.counts,
        rows=series.rows[windows.firsts],
        times=None if series.times is None else series.times[windows.firsts],
        raw=series,
        windows=windows,
    )
