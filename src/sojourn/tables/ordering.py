"""Put a table's rows into sequences: grouped, ordered by time, and in a genomic track broken at gaps."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.bins import Bins
from sojourn.tables.calendars import shown_times
from sojourn.tables.dates import Times, read_times
from sojourn.tables.direction import Timeline, group_numbers
from sojourn.tables.recipe import Recipe
from sojourn.tables.symbols import warn_of_lookalikes
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.time_columns import refuse_falling

Rows = NDArray[np.int64]

_FEW_BINS = 20  # too few to tell that a track is mostly gaps


def order_rows(table: Table, recipe: Recipe) -> tuple[Rows, Rows, NDArray[Any] | None]:
    """The table's rows in sequence order, each sequence's length, and any times to plot them by.

    Sequences come as they first appear.
    """
    if recipe.each_row:
        rows = np.flatnonzero(table.array(table.is_filled).filled())
        return rows, np.ones_like(rows), None
    grouping = recipe.grouping(table)
    groups = group_numbers(table, grouping)
    for by in (column for column in grouping if column != table.file_column):
        warn_of_lookalikes(table, by, "sequences")
        if (groups < 0).any():
            is_empty = table.array(f"{by.text} IS NULL").filled()
            _require_key(table, is_empty, by, "cannot name a sequence; fill it in")
    if recipe.bins:
        return _order_bins(table, recipe, recipe.bins, groups)

    keys = read_keys(table, recipe)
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
        if not recipe.by:
            fixes.append("pass --by if the table holds several sequences")
        if table.file_column and not recipe.by_file:
            fixes.append("pass --files apart if each file has its own")
        if not in_file.n_falls:
            fixes.append("pass --file-order to keep the rows as they are")
        complaint = f"is also the time of {table.row_name(first)}; {', '.join(fixes[:-1])}, or {fixes[-1]}"
        table.reject(second, table.column(recipe.time[-1]), complaint)
    if keys and not grouping and not recipe.files:
        _warn_if_files_interleave(table, line.rows)
    lengths = _lengths(line.groups[1:] != line.groups[:-1])
    return line.rows, lengths, shown_times(recipe.time, line.keys) if keys else None


def _order_bins(table: Table, recipe: Recipe, bins: Bins, groups: Rows) -> tuple[Rows, Rows, Rows]:
    """As `order_rows`, for a track. The times are the bins' starts."""
    starts, ends = bins.read(table, recipe.decimal)
    line = Timeline.of(groups, [np.ma.asarray(starts)]).sorted()
    rows = line.rows
    is_same_group, gaps = line.groups[1:] == line.groups[:-1], starts[rows[1:]] - ends[rows[:-1]]
    if (overlaps := np.flatnonzero(is_same_group & (gaps < 0))).size:
        first, second = map(int, rows[overlaps[0] : overlaps[0] + 2])
        samples = "--files apart" if len(table.file_names) > 1 and not recipe.by_file else "--by"
        complaint = (
            f"is inside the bin of {table.row_name(first)}, which ends at {ends[first]}; bins must not "
            f"overlap, so pass {samples} for several samples, or --file-order for sliding windows"
        )
        table.reject(second, table.column(bins.start), complaint)
    is_gap = is_same_group & (gaps > (recipe.max_gap or 0))
    if len(rows) > _FEW_BINS and is_gap.mean() > 0.5:
        cause = "most bins have a gap after them, which ends their sequence"
        warnings.warn(f"{table.name}: {cause}; pass --max-gap BASES to go on across gaps", stacklevel=2)
    return rows, _lengths(~is_same_group | is_gap), starts[rows]


def _lengths(is_break: NDArray[np.bool_]) -> Rows:
    """The lengths of the sequences, given for each row but the last whether one ends with it."""
    return np.diff(np.flatnonzero(np.r_[True, is_break, True]))


def _warn_if_files_interleave(table: Table, rows: Rows) -> None:
    """Files whose times differ but cover the same period may be one shuffled table, or several subjects."""
    if table.file_column is None:
        return
    files = table.array(table.file_column.sql).data[rows]
    if np.count_nonzero(np.diff(files)) >= len(table.file_names):
        warnings.warn(
            f"{table.name}: the files' times interleave, and are read as one sequence; "
            "pass --files apart for a sequence each, or --files joined if this is meant",
            stacklevel=2,
        )


def read_keys(table: Table, recipe: Recipe) -> list[Times]:
    """The columns that make up each row's time, the most significant first."""
    return [read_times(table, table.column(name), recipe.dates, recipe.decimal) for name in recipe.time]


def _require_key(table: Table, lacks_key: NDArray[np.bool_], column: TableColumn, complaint: str) -> None:
    """A row without a time or a sequence name is an error, unless it is empty."""
    if lacks_key.any():
        table.reject_any(lacks_key & table.array(table.is_filled).filled(), column, complaint)
