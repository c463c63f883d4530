"""A part as a `Series`. It may lack what only the whole table must have: a value in every column."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sojourn.errors import DataError
from sojourn.tables.numbers import read_numbers
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import Series, is_missing, read_series, windowed
from sojourn.tables.symbols import read_symbols
from sojourn.tables.table import Table


def read_part(table: Table, recipe: Recipe, symbolic: Collection[str]) -> Series:
    names = *recipe.columns, *recipe.covariates
    try:
        return read_series(table, recipe, symbolic)
    except DataError as error:
        if error.place != table.name:
            raise
        columns = {name: table.column(name) for name in names}
        cells = {
            name: read_symbols(table, column)
            if name in symbolic
            else read_numbers(table, column, recipe.decimal)
            for name, column in columns.items()
        }
        if not (empty := {name: own for name, own in cells.items() if is_missing(own).all()}):
            raise
    modelled, covariates = (
        tuple(n for n in own if n not in empty) for own in (recipe.columns, recipe.covariates)
    )
    series = read_series(
        table, replace(recipe, columns=modelled, covariates=covariates, window=None), symbolic
    )
    values = {name: empty[name][series.rows] if name in empty else series.values[name] for name in names}
    series = replace(series, recipe=recipe, values=values)
    return windowed(series, recipe.window) if recipe.window else series


class Size(NamedTuple):
    n_rows: int
    n_sequences: int
    n_missing: int
    empty: frozenset[str] = frozenset()

    @classmethod
    def of(cls, series: Series) -> "Size":
        empty = frozenset(name for name, cells in series.by_row.values.items() if is_missing(cells).all())
        return cls(len(series.rows), len(series.lengths), series.n_missing, empty)

    @classmethod
    def total(cls, sizes: Sequence["Size"]) -> "Size":
        """That of all the parts, among which every column must have a value."""
        n_rows, n_sequences, n_missing, empty = zip(*sizes, strict=True)
        if never := frozenset.intersection(*empty):
            raise DataError(f"the column {min(never)!r} has no values")
        return cls(sum(n_rows), sum(n_sequences), sum(n_missing))
