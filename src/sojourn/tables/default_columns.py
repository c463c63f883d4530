"""Choose the time column and the column to model, where the user names neither and one is obvious."""

import warnings

import numpy as np

from sojourn.errors import DataError
from sojourn.tables.dates import date_columns
from sojourn.tables.numbers import holds_numbers
from sojourn.tables.table import Table, TableColumn, list_names

_NUMERIC_TIME_NAMES = ("date", "year", "timestamp")  # not `time`, which is as often a measurement


def default_time(table: Table, taken: list[TableColumn], by: TableColumn | None) -> TableColumn | None:
    """The table's only date column. Years and serial numbers count if they never repeat in a sequence."""
    free = [column for column in table.columns if column not in taken and column != by]
    dated = date_columns(table, free)
    if len(dated) > 1:
        warnings.warn(
            f"{table.name}: {list_names(dated)} all hold dates, so the rows stay in file order; "
            "pass --time to order them by one",
            stacklevel=2,
        )
        return None
    if dated:
        return dated[0]
    for column in free:
        if column.name.casefold() in _NUMERIC_TIME_NAMES:
            if not holds_numbers(table, column) and _has_values(table, column):
                return column  # dates in a spelling that is not known: reading them will say so
            if _is_unique_key(table, column, by):
                return column
    return None


def default_column(table: Table, taken: list[TableColumn]) -> TableColumn:
    """The only column of numbers, or failing that of text, apart from times and row counters."""
    free = [column for column in table.columns if column not in taken]
    dated = date_columns(table, free)
    filled = [column for column in free if column not in dated and _has_values(table, column)]
    if len(filled) > 1:
        filled = [column for column in filled if not counts_rows(table, column)]
    candidates = [column for column in filled if holds_numbers(table, column)] or filled
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise DataError(f"choose what to model with --column: {list_names(filled)}", place=table.name)
    raise DataError(
        f"no column has values to model; the columns are {list_names(table.columns)}", place=table.name
    )


def _has_values(table: Table, column: TableColumn) -> bool:
    return table.shares(column, ["true"])[0] > 0


def _is_unique_key(table: Table, column: TableColumn, by: TableColumn | None) -> bool:
    """Whether the column has values, of which none repeats within a sequence."""
    key = f"({column.sql}, {by.sql})" if by else column.sql
    cells, distinct = table.one(
        f"count({column.text}), count(DISTINCT {key}) FILTER ({column.text} NOT NULL)"
    )
    return bool(0 < cells == distinct)


def counts_rows(table: Table, column: TableColumn) -> bool:
    """Whether the column is a row counter, which goes up or down in steps of 1."""
    values = table.array(f"try_cast({column.text} AS DOUBLE)").compressed()
    return len(values) > 2 and bool((np.diff(values) == 1).all() or (np.diff(values) == -1).all())
