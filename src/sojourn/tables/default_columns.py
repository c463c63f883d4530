"""Choose the columns to model, where the user names none and the choice is obvious."""

from sojourn.errors import DataError
from sojourn.tables.dates import date_columns
from sojourn.tables.numbers import survey
from sojourn.tables.table import Table, TableColumn, list_names
from sojourn.tables.track_files import CELL_TYPE

_FIRST_COLUMNS = 100
_ABOUT_BINS = ("width", "strand", "name", CELL_TYPE)


def track_columns(table: Table, taken: list[TableColumn]) -> list[TableColumn]:
    """All a track's columns of numbers, apart from row counters and those that describe the bins."""
    excluded = set(taken)
    free = [c for c in table.columns if c not in excluded and c.name.lower() not in _ABOUT_BINS]
    return _candidates(table, free)[1] or [default_column(table, taken)]


def default_column(table: Table, taken: list[TableColumn]) -> TableColumn:
    """The only column of numbers, or failing that of text, apart from times and row counters."""
    excluded = set(taken)
    free = [column for column in table.columns if column not in excluded]
    filled, numeric = _candidates(table, free[:_FIRST_COLUMNS])
    if len(numeric) > 1:  # the other columns of a wide table cannot settle it
        filled += free[_FIRST_COLUMNS:]
    elif len(free) > _FIRST_COLUMNS:
        filled, numeric = _candidates(table, free)
    if len(numeric or filled) == 1:
        return (numeric or filled)[0]
    if filled:
        raise DataError(f"choose what to model with --column: {list_names(filled)}", place=table.name)
    raise DataError(
        f"no column has values to model; the columns are {list_names(table.columns)}", place=table.name
    )


def _candidates(table: Table, columns: list[TableColumn]) -> tuple[list[TableColumn], list[TableColumn]]:
    """Those of the columns that could be modelled, and those of them that hold numbers."""
    surveys = {column: found for column, found in survey(table, columns).items() if found.has_values}
    dated = set(date_columns(table, [column for column, found in surveys.items() if not found.is_plain]))
    filled = [column for column in surveys if column not in dated]
    if len(filled) > 1:
        filled = [column for column in filled if not surveys[column].counts_rows]
    return filled, [column for column in filled if surveys[column].holds_numbers]
