"""Put a table's rows into sequences: grouped by one column, and ordered by time within each group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.dates import read_times
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import warn_of_lookalikes
from sojourn.tables.table import Table, TableColumn

Rows = NDArray[np.int64]


def order_rows(table: Table, recipe: Recipe) -> tuple[Rows, Rows, NDArray[Any] | None]:
    """The table's rows in sequence order, each sequence's length, and any times in that order.

    Sequences come as they first appear.
    """
    by = table.column(recipe.by) if recipe.by else None
    time = table.column(recipe.time[0]) if recipe.time else None
    times = read_times(table, time, recipe.dates, recipe.decimal) if time else None
    rows = np.arange(len(table))
    groups = np.zeros_like(rows) if by is None else _group_numbers(table, by)
    if by is not None:
        warn_of_lookalikes(table, by, "sequences")
        rows = _drop_empty_rows(table, rows, groups < 0, by, "cannot name a sequence; fill it in")
    if time is not None and times is not None:
        rows = _drop_empty_rows(
            table, rows, np.isnan(times), time, "gives the row no time; fill it in or delete the row"
        )
        rows = rows[np.argsort(times[rows], kind="stable")]
    if by is not None:
        rows = rows[np.argsort(groups[rows], kind="stable")]

    same_sequence = np.diff(groups[rows]) == 0
    if time is not None and times is not None:
        repeats = np.flatnonzero(same_sequence & (times[rows[1:]] == times[rows[:-1]]))
        if len(repeats):
            first, second = (int(row) for row in rows[repeats[0] : repeats[0] + 2])
            several = "" if by else "pass --by if the table holds several sequences, "
            fix = f"delete one, {several}or pass --file-order to keep the rows as they are"
            table.reject(second, time, f"is also the time of {table.row_name(first)}; {fix}")
    lengths = np.diff(np.flatnonzero(np.r_[True, ~same_sequence, True]))
    return rows, lengths, None if times is None else times[rows]


def _group_numbers(table: Table, by: TableColumn) -> Rows:
    """For each row, the record in which its group first appears; -1 for an empty cell."""
    query = f"""
        WITH named AS (SELECT record, nfc_normalize({by.text}) AS name FROM cells),
             groups AS (SELECT name, min(record) AS first FROM named GROUP BY name)
        SELECT coalesce(first, -1) AS first FROM named LEFT JOIN groups USING (name) ORDER BY record"""
    return np.asarray(table.database.connection.execute(query).fetchnumpy()["first"], dtype=np.int64)


def _drop_empty_rows(
    table: Table, rows: Rows, lacks_key: NDArray[np.bool_], column: TableColumn, complaint: str
) -> Rows:
    """Leave out the rows that lack a time or a sequence name, which is an error unless they are empty."""
    if not lacks_key.any():
        return rows
    filled = table.array(table.is_filled).filled()
    table.reject_any(lacks_key & filled, column, complaint)
    return rows[~lacks_key[rows]]
