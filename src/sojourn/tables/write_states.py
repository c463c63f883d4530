"""Write decoded states back in the input's terms: beside its rows, or as segments between its times."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.bed import Interval, write_bed
from sojourn.tables.observations import Observations
from sojourn.tables.table import TableColumn
from sojourn.tables.write import CopiedColumn, Labels, write_columns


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
    """One row for each stay. `first` and `last` are its times, or else data rows or bases from 1."""
    states, series = series.for_rows(states), series.by_row
    firsts, lengths = _stays(series, states)
    columns: dict[str, Array | Labels | CopiedColumn] = {
        "state": Labels(states[firsts], names),
        "first": times_of(series, firsts),
        "last": times_of(series, firsts + lengths - 1),
        "length": lengths,
    }
    if by := series.recipe.by:
        columns = {"sequence" if by in columns else by: keys_of(series, firsts), **columns}
    write_columns(series.table.database, columns, path)


def times_of(series: Observations, steps: Array) -> CopiedColumn | Array:
    """The steps' times as the file has them; or else their data rows or bases, from 1."""
    time = [series.table.column(name) for name in series.recipe.time]
    if len(time) > 1:
        time = [TableColumn("time", f"concat_ws(' ', {', '.join(column.text for column in time)})")]
    return CopiedColumn(time[0], series.rows[steps]) if time else series.positions(steps)


def keys_of(series: Observations, steps: Array) -> CopiedColumn:
    """The names of the steps' sequences, if the recipe has a column of them."""
    return CopiedColumn(series.table.column(str(series.recipe.by)), series.rows[steps].astype(np.int64))


def is_bed(path: Path | None) -> bool:
    return path is not None and path.name.lower().endswith((".bed", ".bed.gz"))


def write_intervals(genome: Observations, states: Array, names: Sequence[str], path: Path | None) -> None:
    """The stays in a FASTA file's records as BED intervals, named by their states."""
    firsts, lengths = _stays(genome, states)
    begins, records = genome.positions(firsts) - 1, genome.sequence_names() or []
    words = ["_".join(name.split()) or "." for name in names]
    stays = zip(genome.rows[firsts], begins, begins + lengths, states[firsts], strict=True)
    write_bed((Interval(records[row], begin, stop, words[k]) for row, begin, stop, k in stays), path)


def _stays(series: Observations, states: Array) -> tuple[Array, Array]:
    """The first step of each stay, and its length."""
    is_first = np.ones(len(states), bool)
    is_first[1:] = states[1:] != states[:-1]
    is_first[series.starts] = True
    firsts = np.flatnonzero(is_first)
    return firsts, np.diff(firsts, append=len(states))
