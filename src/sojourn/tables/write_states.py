"""Write decoded states back in the input's terms: beside its rows, or as segments between its times."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.errors import SojournError
from sojourn.files.bed import Interval, write_bed
from sojourn.files.fasta import BASES
from sojourn.tables.genome import BASE, Genome
from sojourn.tables.series import Series
from sojourn.tables.write import Cells, Labels, write_columns, write_rows


def write_states(
    series: Series,
    states: NDArray[np.integer],
    names: Sequence[str],
    probabilities: NDArray[np.float64] | None,
    path: Path | None,
) -> None:
    """The input's rows with `state`, and with `p_NAME` for each state if there are probabilities."""
    columns: dict[str, NDArray[Any] | Labels] = {"state": Labels(states, names)}
    if probabilities is not None:
        columns |= {f"p_{name}": probabilities[:, k] for k, name in enumerate(names)}
    write_steps(series, columns, path)


def write_steps(series: Series, by_step: Mapping[str, NDArray[Any] | Labels], path: Path | None) -> None:
    """The input's rows, or bases, with columns that have a value for each step of the series."""
    columns = {
        name: Labels(series.for_rows(cells.codes), cells.names)
        if isinstance(cells, Labels)
        else series.for_rows(cells)
        for name, cells in by_step.items()
    }
    if isinstance(series, Genome):
        bases: dict[str, NDArray[Any] | Labels | Cells] = {
            "record": Cells(series.table.columns[0], series.rows.astype(np.int32)),
            "position": series.positions(np.arange(len(series.rows))) + 1,
            BASE: Labels(series.values[BASE], [*BASES, "N"]),
        }
        write_columns(series.table.database, {**bases, **columns}, path)
    else:
        write_rows(series.table, series.by_row.rows, columns, path)


def write_segments(
    series: Series, states: NDArray[np.integer], names: Sequence[str], path: Path | None
) -> None:
    """One row for each stay. `first` and `last` are its times, or else data rows or bases from 1."""
    states, series = series.for_rows(states), series.by_row
    firsts, lengths = _stays(series, states)
    table, recipe = series.table, series.recipe

    def place(steps: NDArray[np.integer]) -> Cells | NDArray[Any]:
        if isinstance(series, Genome):
            return series.positions(steps) + 1
        rows = series.rows[steps]
        return Cells(table.column(recipe.time), rows) if recipe.time else rows + 1

    columns: dict[str, NDArray[Any] | Labels | Cells] = {
        "state": Labels(states[firsts], names),
        "first": place(firsts),
        "last": place(firsts + lengths - 1),
        "length": lengths,
    }
    if recipe.by:
        name = "sequence" if recipe.by in columns else recipe.by
        columns = {name: Cells(table.column(recipe.by), series.rows[firsts].astype(np.int64)), **columns}
    write_columns(table.database, columns, path)


def is_bed(path: Path | None) -> bool:
    return path is not None and path.name.lower().endswith((".bed", ".bed.gz"))


def write_intervals(
    series: Series, states: NDArray[np.integer], names: Sequence[str], path: Path | None
) -> None:
    """The stays as BED, named by their states."""
    if not isinstance(series, Genome):
        raise SojournError(f"{path}: BED is for the bases of a FASTA file; for a table, pass --segments")
    firsts, lengths = _stays(series, states)
    begins, words = series.positions(firsts), ["_".join(name.split()) or "." for name in names]
    stays = zip(series.rows[firsts], begins, begins + lengths, states[firsts], strict=True)
    write_bed((Interval(series.names[row], begin, stop, words[k]) for row, begin, stop, k in stays), path)


def _stays(series: Series, states: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first step of each stay, and its length."""
    is_first = np.ones(len(states), bool)
    is_first[1:] = states[1:] != states[:-1]
    is_first[series.starts] = True
    firsts = np.flatnonzero(is_first)
    return firsts, np.diff(firsts, append=len(states))
