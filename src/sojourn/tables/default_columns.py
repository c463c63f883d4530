"""Choose the column to model, where the user names none and one is obvious."""

from sojourn.errors import DataError
from sojourn.tables.dates import date_columns
from sojourn.tables.numbers import survey
from sojourn.tables.table import Table, TableColumn, list_names


def default_column(table: Table, taken: list[TableColumn]) -> TableColumn:
    """The only column of numbers, or failing that of text, apart from times and row counters."""
    excluded = set(taken)
    free = [column for column in table.columns if column not in excluded]
    dated = set(date_columns(table, free))
    surveys = survey(table, [column for column in free if column not in dated])
    filled = [column for column, found in surveys.items() if found.has_values]
    if len(filled) > 1:
        filled = [column for column in filled if not surveys[column].counts_rows]
    candidates = [column for column in filled if surveys[column].holds_numbers] or filled
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise DataError(f"choose what to model with --column: {list_names(filled)}", place=table.name)
    raise DataError(
        f"no column has values to model; the columns are {list_names(table.columns)}", place=table.name
    )


def has_values(table: Table, column: TableColumn) -> bool:
    return survey(table, [column])[column].has_values


def counts_rows(table: Table, column: TableColumn) -> bool:
    """Whether the column is a row counter, which goes up or down in steps of 1."""
    return survey(table, [column])[column].counts_rows
