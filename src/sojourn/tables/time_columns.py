"""Choose the columns that order a table's rows, where the user names none."""

import warnings

from sojourn.tables.dates import date_columns
from sojourn.tables.default_columns import has_values
from sojourn.tables.numbers import holds_numbers
from sojourn.tables.table import Table, TableColumn, list_names

_NUMERIC_TIME_NAMES = ("date", "year", "timestamp")  # not `time`, which is as often a measurement


def default_time(table: Table, taken: list[TableColumn], by: TableColumn | None) -> list[TableColumn]:
    """The table's only date column. Years and serial numbers count if they never repeat in a sequence."""
    free = [column for column in table.columns if column not in taken and column != by]
    dated = date_columns(table, free)
    if len(dated) > 1:
        warnings.warn(
            f"{table.name}: {list_names(dated)} all hold dates, so the rows stay in file order; "
            "pass --time to order them by one",
            stacklevel=2,
        )
        return []
    if dated:
        return dated
    for column in free:
        if column.name.casefold() in _NUMERIC_TIME_NAMES:
            if not holds_numbers(table, column) and has_values(table, column):
                return [column]  # dates in a spelling that is not known: reading them will say so
            if _is_unique_key(table, column, by):
                return [column]
    return []


def _is_unique_key(table: Table, column: TableColumn, by: TableColumn | None) -> bool:
    """Whether the column has values, of which none repeats within a sequence."""
    key = f"({column.sql}, {by.sql})" if by else column.sql
    cells, distinct = table.one(
        f"count({column.text}), count(DISTINCT {key}) FILTER ({column.text} NOT NULL)"
    )
    return bool(0 < cells == distinct)
