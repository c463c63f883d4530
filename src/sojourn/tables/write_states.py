"""Write decoded states back in the input's terms: beside its rows, or as segments between its times."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.bed import Interval, is_bed, write_bed
from sojourn.tables.observations import Observations
from sojourn.tables.table import Table, TableColumn
from sojourn.tables.write import CopiedColumn, Labels, distinctly_named, write_columns


def write_states(
    series: Observations, states: Array, names: Sequence[str], probabilities: Array | None, path: Path | None
) -> None:
    """The input's rows with `state`, and with `p_NAME` for each state if there are probabilities."""
    columns: dict[str, Array | Labels] = {"state": Labels(states, names)}
    if probabilities is not None:
        columns |= {f"p_{name}": probabilities[:, k] for k, name in enumerate(names)}
    write_steps(series, columns, path)


def write_steps(series: Observations, by_step: Mapping[str, Array | Labels], path: Path | None) -> None:
    """The input's rows, or bases, with added columns that have a value for each step."""

    def for_rows(cells: Array | Labels) -> Array | Labels:
        if isinstance(cells, Labels):
            return Labels(series.for_rows(cells.codes), cells.names)
        return series.for_rows(cells)

    series.write_rows({name: for_rows(cells) for name, cells in by_step.items()}, path)


def write_segments(series: Observations, states: Array, names: Sequence[str], path: Path | None) -> None:
    """One row for each stay. `first` and `last` are its times, or else data rows or bases from 1.

    In a track they are the start of its first bin and the end of its last.
    """
    states, series = series.for_rows(states), series.by_row
    firsts, lengths = _stays(series, states)
    columns: dict[str, Array | Labels | CopiedColumn] = {
        "state": Labels(states[firsts], names),
        "first": times_of(series, firsts),
        "last": times_of(series, firsts + lengths - 1),
        "length": lengths,
    }
    table, recipe, rows = series.table, series.recipe, series.rows[firsts].astype(np.int64)
    if recipe.bins:
        columns["last"] = CopiedColumn(table.column(recipe.bins.end), series.rows[firsts + lengths - 1])
    keys = [
        (
            "sequence" if key.name in columns else key.name,
            _as_labels(_cells(table, key, rows)) if key == table.file_column else CopiedColumn(key, rows),
        )
        for key in recipe.grouping(table)
    ]
    write_columns(table.database, distinctly_named([*keys, *columns.items()]), path)


def times_of(series: Observations, steps: Array) -> CopiedColumn | Array:
    """The steps' times as the file has them; or else their data rows or bases, from 1."""
    time = [series.table.column(name) for name in series.recipe.time]
    if len(time) > 1:
        time = [TableColumn("time", f"concat_ws(' ', {', '.join(column.text for column in time)})")]
    return CopiedColumn(time[0], series.rows[steps]) if time else series.positions(steps)


def keys_of(series: Observations, steps: Array) -> CopiedColumn:
    """The names of the steps' sequences, if the recipe has a column of them."""
    return CopiedColumn(series.table.column(str(series.recipe.by)), series.rows[steps].astype(np.int64))


def write_intervals(series: Observations, states: Array, names: Sequence[str], path: Path | None) -> None:
    """The stays in a FASTA file's records or a track's bins as BED intervals, named by their states.

    Where there are several samples, each name has its sample in front, as in `liver:2`. A path that is not
    named as BED, as a partition's is not, gets the same four columns as a table.
    """
    states, series = series.for_rows(states), series.by_row
    firsts, lengths = _stays(series, states)
    table, recipe, rows = series.table, series.recipe, series.rows[firsts]
    records = _cells(table, table.column(recipe.bins.chromosome if recipe.bins else str(recipe.by)), rows)
    if recipe.bins:
        starts, ends = recipe.bins.read(table, recipe.decimal)
        begins, stops = starts[rows], ends[series.rows[firsts + lengths - 1]]
    else:
        begins = series.positions(firsts) - 1
        stops = begins + lengths
    samples = [_cells(table, column, rows) for column in recipe.grouping(table)[:-1]]
    words = map(":".join, zip(*samples, (names[k] for k in states[firsts]), strict=True))
    columns = (list(map(_one_word, records)), begins, stops, list(map(_one_word, words)))
    if is_bed(path):
        write_bed(map(Interval, *columns), path)
    else:
        cells = (_as_labels(columns[0]), begins, stops, _as_labels(columns[3]))
        write_columns(table.database, dict(zip(Interval._fields, cells, strict=True)), path)


def _cells(table: Table, column: TableColumn, rows: Array) -> list[str]:
    """The text of a column in these rows. That of the `file_column` is the file's name."""
    if column == table.file_column:
        return list(map(table.file_names.__getitem__, table.array(column.sql).data[rows]))
    return list(table.array(column.text).data[rows])


def _one_word(name: str) -> str:
    return "_".join(name.split()) or "."


def _as_labels(texts: list[str]) -> Labels:
    codes = {text: code for code, text in enumerate(dict.fromkeys([".", *texts]))}  # never none, to be typed
    return Labels(np.array([codes[text] for text in texts], np.int64), list(codes))


def _stays(series: Observations, states: Array) -> tuple[Array, Array]:
    """The first step of each stay, and its length."""
    is_first = np.ones(len(states), bool)
    is_first[1:] = states[1:] != states[:-1]
    is_first[series.starts] = True
    firsts = np.flatnonzero(is_first)
    return firsts, np.diff(firsts, append=len(states))
