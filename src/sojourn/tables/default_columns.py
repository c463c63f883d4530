"""Choose the column to model, where the user names none and one is obvious."""

import numpy as np

from sojourn.errors import DataError
from sojourn.tables.dates import date_columns
from sojourn.tables.numbers import holds_numbers
from sojourn.tables.table import Table, TableColumn, list_names


def default_column(table: Table, taken: list[TableColumn]) -> TableColumn:
    """The only column of numbers, or failing that of text, apart from times and row counters."""
    free = [column for column in table.columns if column not in taken]
    dated = date_columns(table, free)
    filled = [column for column in free if column not in dated and has_values(table, column)]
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


def has_values(table: Table, column: TableColumn) -> bool:
    return table.shares(column, ["true"])[0] > 0


def counts_rows(table: Table, column: TableColumn) -> bool:
    """Whether the column is a row counter, which goes up or down in steps of 1."""
    values = table.array(f"try_cast({column.text} AS DOUBLE)").compressed()
    return len(values) > 2 and bool((np.diff(values) == 1).all() or (np.diff(values) == -1).all())
