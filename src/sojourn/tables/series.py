"""Follow a recipe: a table becomes stacked sequences that still know their rows in the file."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.common.arrays import ranges
from sojourn.errors import DataError
from sojourn.tables.dates import read_times
from sojourn.tables.numbers import read_numbers
from sojourn.tables.ordering import Rows, order_rows
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import read_symbols
from sojourn.tables.table import Column, Table
from sojourn.tables.windows import Windows


@dataclass(frozen=True)
class Series:
    """Observations in sequence order. Step t came from row `rows[t]` of the table; a window, from its first.

    Sequences may begin in an `earlier` table, whose row r counts as -1 - r.

    With windows or earlier rows, steps are not the table's rows. Then `raw` has a step for each row of the
    table that gets a result, and `step_of_row` says which step's result that is.
    """

    table: Table
    recipe: Recipe
    values: dict[str, NDArray[Any]]
    lengths: Rows
    rows: Rows
    times: NDArray[Any] | None
    raw: "Series | None" = None
    step_of_row: Rows | None = None
    windows: Windows | None = None
    earlier: Table | None = None

    @property
    def by_row(self) -> "Series":
        """The series that has a step for each row."""
        return self.raw or self

    def for_rows(self, by_step: NDArray[Any]) -> NDArray[Any]:
        """A result for each step as one for each step of `by_row`."""
        return by_step if self.step_of_row is None else by_step[self.step_of_row]

    @property
    def modelled(self) -> dict[str, NDArray[Any]]:
        """The values without the covariates."""
        return {name: values for name, values in self.values.items() if name not in self.recipe.covariates}

    @property
    def starts(self) -> Rows:
        """Each sequence's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def offsets(self) -> Rows:
        """Each step's place in its sequence, from 0."""
        return ranges(np.zeros_like(self.lengths), self.lengths)

    def only(self, is_kept: NDArray[np.bool_]) -> "Series":
        """Some of the steps. A sequence with none is left out."""
        lengths = np.add.reduceat(is_kept, self.starts, dtype=np.int64) if len(is_kept) else self.lengths
        return Series(
            self.table,
            self.recipe,
            {name: values[is_kept] for name, values in self.values.items()},
            lengths[lengths > 0],
            self.rows[is_kept],
            None if self.times is None else self.times[is_kept],
            earlier=self.earlier,
        )

    def sequence_names(self) -> list[str] | None:
        """Each sequence's value of the recipe's `by` column, if there is one."""
        if not self.recipe.by:
            return None
        cells = self.table.array(self.table.column(self.recipe.by).text)
        return list(cells[self.by_row.rows[self.by_row.starts]].tolist())

    @property
    def n_missing(self) -> int:
        return sum(int(is_missing(values).sum()) for values in self.by_row.values.values())

    def place(self, step: int) -> str:
        """Where a step is in the file, for a message."""
        row = int(self.rows[step])
        return self.earlier.place(-1 - row) if row < 0 and self.earlier is not None else self.table.place(row)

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
    return as_steps(read_rows(table, recipe, symbolic))


def read_rows(table: Table, recipe: Recipe, symbolic: Collection[str]) -> Series:
    """The first half of `read_series`: a step for each row, without differences or windows."""
    by = table.column(recipe.by) if recipe.by else None
    time = table.column(recipe.time) if recipe.time else None
    times = read_times(table, time, recipe.dates, recipe.decimal) if time else None
    rows, lengths = order_rows(table, by, time, times)
    values = {
        name: _read(table, table.column(name), recipe, name in symbolic)[rows] for name in recipe.columns
    }
    as_given = replace(recipe, transform=None)
    values |= {name: _read(table, table.column(name), as_given, False)[rows] for name in recipe.covariates}
    return Series(table, recipe, values, lengths, rows, None if times is None else times[rows])


def as_steps(series: Series) -> Series:
    """The second half of `read_series`, in which a step may depend on several rows."""
    recipe = series.recipe
    for name, values in series.values.items():
        if is_missing(values).all():
            raise DataError(f"the column {name!r} has no values", place=series.table.name)
    if recipe.transform in ("diff", "log-return"):
        series = _differenced(series)
    return windowed(series, recipe.window) if recipe.window else series


def _read(table: Table, column: Column, recipe: Recipe, is_symbolic: bool) -> NDArray[Any]:
    if is_symbolic and (recipe.transform or recipe.window):
        lacking = recipe.transform or "mean over a window"
        raise DataError(f"{column.name!r} holds symbols, which have no {lacking}", place=table.name)
    values = read_symbols(table, column) if is_symbolic else read_numbers(table, column, recipe.decimal)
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
    """Each value less the last one known. A sequence loses its first step, which has none to differ from."""
    is_first = np.zeros(len(series.rows), bool)
    is_first[series.starts] = True
    if is_first.all():
        raise DataError(f"a {series.recipe.transform} needs two rows in a sequence", place=series.table.name)

    def differences(values: NDArray[np.float64]) -> NDArray[np.float64]:
        last_known = np.maximum.accumulate(np.where(is_first | ~np.isnan(values), np.arange(len(values)), 0))
        return np.append(np.nan, values[1:] - values[last_known[:-1]])

    changes = {name: differences(values) for name, values in series.modelled.items()}
    return replace(series, values=series.values | changes).only(~is_first)


def windowed(series: Series, size: int) -> Series:
    """A step for each window. A row's result is that of its own window.

    If the recipe is `filtered`, it is that of the last window to have ended, if one has.
    """
    summed, raw = series, series
    if series.recipe.filtered:
        # Rows left over must not join the window before them. A sequence shorter than a window keeps a step.
        in_windows = np.maximum(series.lengths // size, 1) * size
        summed = series.only(series.offsets < np.repeat(in_windows, series.lengths))
    elif size > (longest := int(series.lengths.max())):
        cause = f"a window has {size:,} rows, but the longest sequence has only {longest:,}"
        raise DataError(cause, place=series.table.name)
    windows = Windows(summed.lengths, size)
    if series.recipe.filtered:
        n_ended = (series.offsets + 1) // size
        steps = np.repeat(np.cumsum(windows.counts) - windows.counts, series.lengths) + n_ended - 1
        raw, steps = series.only(n_ended > 0), steps[n_ended > 0]
    else:
        steps = np.repeat(np.arange(len(windows.sizes)), windows.sizes)
    return replace(
        series,
        values=windows.features(summed.modelled)
        | {name: windows.mean(summed.values[name]) for name in series.recipe.covariates},
        lengths=windows.counts,
        rows=summed.rows[windows.firsts],
        times=None if summed.times is None else summed.times[windows.firsts],
        raw=raw,
        step_of_row=steps,
        windows=windows,
    )
