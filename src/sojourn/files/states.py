"""Write decoded states back in the input's terms: beside its rows, or as segments between its times."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.files.series import Series
from sojourn.files.writing import Cells, Labels, write_columns, write_rows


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
    write_rows(series.table, series.rows, columns, path)


def write_segments(
    series: Series, states: NDArray[np.integer], names: Sequence[str], path: Path | None
) -> None:
    """One row for each stay. `first` and `last` are its times, or else the table's data rows from 1."""
    is_first = np.r_[True, states[1:] != states[:-1]]
    is_first[series.starts] = True
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=len(states))
    table, recipe = series.table, series.recipe

    def place(steps: NDArray[np.integer]) -> Cells | NDArray[Any]:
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
        columns = {name: Cells(table.column(recipe.by), series.rows[firsts]), **columns}
    write_columns(table.database, columns, path)
