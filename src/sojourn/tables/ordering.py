"""Put a table's rows into sequences: grouped by one column, and ordered by time within each group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.calendars import shown_times
from sojourn.tables.dates import Times, read_times
from sojourn.tables.direction import Timeline, group_numbers
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import warn_of_lookalikes
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.time_columns import refuse_falling

Rows = NDArray[np.int64]


def order_rows(table: Table, recipe: Recipe) -> tuple[Rows, Rows, NDArray[Any] | None]:
    """The table's rows in sequence order, each sequence's length, and any times to plot them by.

    Sequences come as they first appear.
    """
    by = table.column(recipe.by) if recipe.by else None
    groups, keys = group_numbers(table, by), read_keys(table, recipe)
    if by is not None:
        warn_of_lookalikes(table, by, "sequences")
        _require_key(table, groups < 0, by, "cannot name a sequence; fill it in")
    for name, key in zip(recipe.time, keys, strict=True):
        complaint = "gives the row no time; fill it in or delete the row"
        _require_key(table, np.ma.getmaskarray(key), table.column(name), complaint)
    if not recipe.time:
        for name in recipe.suspects:
            refuse_falling(table, table.column(name), groups, recipe.dates)

    in_file = Timeline.of(groups, keys)
    line = in_file.sorted()
    if not line.steps.all():
        first, second = line.first_step(0)
        fixes = ["delete one", "name more columns with --time"]
        if by is None:
            fixes.append("pass --by if the table holds several sequences")
        if not in_file.n_falls:
            fixes.append("pass --file-order to keep the rows as they are")
        complaint = f"is also the time of {table.row_name(first)}; {', '.join(fixes[:-1])}, or {fixes[-1]}"
        table.reject(second, table.column(recipe.time[-1]), complaint)
    lengths = np.diff(np.flatnonzero(np.r_[True, line.groups[1:] != line.groups[:-1], True]))
    return line.rows, lengths, shown_times(recipe.time, line.keys) if keys else None


def read_keys(table: Table, recipe: Recipe) -> list[Times]:
    """The columns that make up each row's time, the most significant first."""
    return [read_times(table, table.column(name), recipe.dates, recipe.decimal) for name in recipe.time]


def _require_key(table: Table, lacks_key: NDArray[np.bool_], column: TableColumn, complaint: str) -> None:
    """A row without a time or a sequence name is an error, unless it is empty."""
    if lacks_key.any():
        table.reject_any(lacks_key & table.array(table.is_filled).filled(), column, complaint)
