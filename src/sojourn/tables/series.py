"""Follow a recipe: a table becomes stacked sequences that still know their rows in the file."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sojourn.common.arrays import Array, ranges
from sojourn.data.column import Symbol
from sojourn.errors import DataError
from sojourn.tables.numbers import read_number_columns
from sojourn.tables.observations import ColumnKind, Coverage, Observations, require_coverage
from sojourn.tables.ordering import order_rows
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import read_symbols
from sojourn.tables.table import SAMPLE_CELLS, Table, TableColumn
from sojourn.tables.transforms import last_known
from sojourn.tables.windows import Windows
from sojourn.tables.write import Labels, write_rows


@dataclass(frozen=True)
class Series(Observations):
    """The observations in a table. A window counts as coming from its first row.

    Sequences may begin in an `earlier` table, whose row r counts as -1 - r.

    With windows or earlier rows, steps are not the table's rows. Then `row_series` has a step for each row
    that gets a result, and `step_of_row` says which step's result that is.
    """

    row_series: "Series | None" = None
    step_of_row: Array | None = None
    earlier: Table | None = None

    @property
    def by_row(self) -> "Series":
        return self.row_series or self

    def for_rows(self, by_step: Array) -> Array:
        return by_step if self.step_of_row is None else by_step[self.step_of_row]

    def count_missing(self) -> int:
        return sum(int(is_missing(values).sum()) for values in self.by_row.values.values())

    def kinds(self) -> dict[str, ColumnKind]:
        return {name: _kind_of(values) for name, values in self.modelled.items()}

    def columns(self, symbols: Sequence[Symbol] | None) -> dict[str, Array]:
        return self.values

    def place(self, step: int) -> str:
        row = int(self.rows[step])
        return self.earlier.place(-1 - row) if row < 0 and self.earlier is not None else self.table.place(row)

    def positions(self, steps: Array) -> Array:
        return self.table.data_rows(self.rows[steps])

    def sequence_names(self) -> list[str] | None:
        if not self.recipe.by:
            return None
        cells = self.table.array(self.table.column(self.recipe.by).text)
        return list(cells[self.by_row.rows[self.by_row.starts]].tolist())

    def curves(self) -> dict[str, Array]:
        return {self.recipe.title_of(name): values for name, values in self.by_row.values.items()}

    def write_rows(self, added: Mapping[str, Array | Labels], path: Path | None) -> None:
        write_rows(self.table, self.by_row.rows, added, path)

    def only(self, is_kept: Array) -> "Series":
        """The steps that a mask keeps. A sequence with none is left out."""
        lengths = np.add.reduceat(is_kept, self.starts, dtype=np.int64) if len(is_kept) else self.lengths
        return Series(
            self.table,
            self.recipe,
            {name: values[is_kept] for name, values in self.values.items()},
            lengths[lengths > 0],
            self.rows[is_kept],
            None if self.times is None else self.times[is_kept],
            earlier=self.earlier,
            weights=None if self.weights is None else self.weights[is_kept],
        )


def read_series(table: Table, recipe: Recipe, symbolic: Collection[str] = ()) -> Series:
    """Read a whole table by a completed recipe: the `symbolic` columns as text, the others as numbers."""
    series = as_steps(read_rows(table, recipe, symbolic))
    require_coverage([series.coverage], recipe, table.name)
    return series


def read_rows(table: Table, recipe: Recipe, symbolic: Collection[str]) -> Series:
    """A step for each row, grouped and ordered, with logarithms taken but no differences or windows.

    If `symbolic` is a mapping, it gives the symbols that a model has for each of those columns.
    """
    rows, lengths, times = order_rows(table, recipe)
    columns = {name: table.column(name) for name in (*recipe.columns, *recipe.covariates)}
    textual = {name for name in columns if name in symbolic}
    for name in sorted(textual):
        transform = recipe.transform if name in recipe.columns else None
        if transform or recipe.window:
            lacking = transform or "mean over a window"
            raise DataError(f"{name!r} holds symbols, which have no {lacking}", place=table.name)
    numeric = [column for name, column in columns.items() if name not in textual]
    numbers = read_number_columns(table, numeric, recipe.decimal)

    is_in_order = len(rows) == len(table) and (rows[1:] > rows[:-1]).all()
    values = {}
    for name, column in columns.items():
        if name in textual:
            cells = read_symbols(table, column, symbolic[name] if isinstance(symbolic, Mapping) else ())
        else:
            cells = numbers[column].values
            _warn_of_total(table, column, cells)
            if recipe.transform in ("log", "log-return") and name not in recipe.covariates:
                table.reject_any(cells <= 0, column, f"is not positive, so it has no {recipe.transform}")
                cells = np.log(cells)
        values[name] = cells if is_in_order else cells[rows]
    spellings = frozenset((column.name, way) for column in numeric for way in numbers[column].spellings)
    coverage, weights = Coverage(spellings=spellings), _read_weights(table, recipe, rows)
    return Series(table, recipe, values, lengths, rows, times, coverage=coverage, weights=weights)


def _read_weights(table: Table, recipe: Recipe, rows: Array) -> Array | None:
    if not recipe.weights:
        return None
    (found,) = read_number_columns(table, [table.column(recipe.weights)], recipe.decimal).values()
    return np.asarray(found.values[rows])


def as_steps(series: Series) -> Series:
    """Take the differences and windows of what `read_rows` gave, and note its coverage."""
    recipe, spellings = series.recipe, series.coverage.spellings
    empty = frozenset(name for name, values in series.values.items() if is_missing(values).all())
    if recipe.transform in ("diff", "log-return"):
        series = _differenced(series)
    coverage = Coverage(empty, int(series.lengths.max(initial=0)), spellings)
    return replace(_windowed(series, recipe.window) if recipe.window else series, coverage=coverage)


def is_missing(values: Array) -> Array:
    """For each cell of a column of numbers or of symbols."""
    return np.asarray(np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values))


def _kind_of(values: Array) -> ColumnKind:
    if values.dtype == object:
        return ColumnKind.SYMBOLS
    is_binary = ((values == 0) | (values == 1) | np.isnan(values)).all()
    return ColumnKind.BINARY if is_binary else ColumnKind.NUMBERS


def _warn_of_total(table: Table, column: TableColumn, values: Array) -> None:
    others, last = values[:-1], values[-1]
    if (np.abs(others[:SAMPLE_CELLS]) >= abs(last)).any():  # which spares most columns the sum
        return
    with np.errstate(over="ignore", invalid="ignore"):
        is_sum = len(others) >= 5 and np.isclose(np.nansum(others), last, rtol=1e-6, atol=0)
    if is_sum and not (np.abs(others) >= abs(last)).any():
        place = table.place(len(others), column)
        warnings.warn(f"{place} is the sum of the rows above; delete it if it is a total", stacklevel=2)


def _differenced(series: Series) -> Series:
    """Each value less the last one known. A sequence loses its first step, which has none to differ from."""
    is_first = np.zeros(len(series.rows), bool)
    is_first[series.starts] = True

    def differences(values: Array) -> Array:
        return np.append(np.nan, values[1:] - last_known(values, is_first)[:-1])

    changes = {name: differences(values) for name, values in series.modelled.items()}
    return replace(series, values=series.values | changes).only(~is_first)


def _windowed(series: Series, size: int) -> Series:
    """A step for each window of `size` rows. A row's result is that of its own window.

    If the recipe is `filtered`, it is that of the last window to have ended, if one has.
    """
    windows = Windows(series.lengths, size)
    if not series.recipe.filtered:
        step_of_row = np.repeat(np.arange(len(windows.sizes)), windows.sizes)
        return replace(_summarised(series, windows), row_series=series, step_of_row=step_of_row)

    # Rows left over must not join the window before them. A sequence shorter than a window keeps a step.
    offsets = ranges(np.zeros_like(series.lengths), series.lengths)
    trimmed = series.only(offsets < np.repeat(windows.counts * size, series.lengths))
    steps = _summarised(trimmed, Windows(trimmed.lengths, size))
    n_ended = (offsets + 1) // size
    last_ended = np.repeat(steps.starts, series.lengths) + n_ended - 1
    return replace(steps, row_series=series.only(n_ended > 0), step_of_row=last_ended[n_ended > 0])


def _summarised(series: Series, windows: Windows) -> Series:
    """The features of the modelled columns in each window, and the means of the covariates."""
    covariates = {name: windows.mean(series.values[name]) for name in series.recipe.covariates}
    return replace(
        series,
        values=windows.features(series.modelled) | covariates,
        lengths=windows.counts,
        rows=series.rows[windows.firsts],
        times=None if series.times is None else series.times[windows.firsts],
        weights=None if series.weights is None else series.weights[windows.firsts],
    )
