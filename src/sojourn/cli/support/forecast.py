"""A forecast's files: the future covariates that it reads, and the table or JSON that it writes."""

from pathlib import Path
from typing import Any

import numpy as np

from sojourn.analysis.forecast.result import Forecast
from sojourn.analysis.predictive import needed_covariates
from sojourn.cli.messages import as_records
from sojourn.common.arrays import Array, ranges
from sojourn.errors import DataError, SojournError
from sojourn.model import HMM
from sojourn.tables.observations import Observations
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series
from sojourn.tables.write import Labels, write_columns


def read_future(
    path: Path | None, model: HMM, past: Observations, steps: int | None
) -> tuple[dict[str, Array] | None, int | None]:
    """The covariates for each step of each sequence of `past`, and the steps: by default, all there are.

    Without the column that names the sequences, the same rows serve them all.
    """
    names = needed_covariates(model)
    if bool(names) != (path is not None):
        needing = f"the model depends on {', '.join(names)}: give a row for each step with --future FILE"
        raise SojournError(needing if names else "the model has no covariates, so it takes no --future")
    if path is None:
        return None, steps
    with open_table(path, past.recipe) as table:
        known = past.recipe
        by = known.by if known.by and table.find(known.by) else None
        time = known.time if all(map(table.find, known.time)) else ()
        recipe = Recipe(names, by=by, time=time, decimal=known.decimal, dates=known.dates)
        future = read_series(table, recipe.completed(table))
        chosen = [0]
        if by:
            numbers = {name: number for number, name in enumerate(future.sequence_names() or ())}
            wanted = past.sequence_names() or []
            if absent := [name for name in wanted if name not in numbers]:
                raise DataError(f"there are no rows for {by} {absent[0]!r}", place=table.name)
            chosen = [numbers[name] for name in wanted]
        fewest = int(future.lengths[chosen].min())
        steps = steps or fewest
        if steps > fewest:
            raise DataError(f"{steps} steps need as many rows, but there are {fewest}", place=table.name)
        taken = ranges(future.starts[chosen], np.full(len(chosen), steps))
        for name, cells in future.values.items():
            bad = taken[~np.isfinite(cells[taken])]
            if bad.size:
                table.reject(int(future.rows[bad[0]]), table.column(name), "is no value for a covariate")
        return {name: cells[taken] for name, cells in zip(names, future.values.values(), strict=True)}, steps


def _columns(result: Forecast, series: Observations) -> dict[str, Array | Labels]:
    table, sequences = result.table(), (result.steps == 1).cumsum() - 1
    if names := series.sequence_names():
        title = "sequence" if series.recipe.by in table else str(series.recipe.by)
        return {title: Labels(sequences, names), **table}
    return {"sequence": sequences + 1, **table} if sequences.any() else {**table}


def write_forecast(result: Forecast, series: Observations, path: Path | None) -> None:
    write_columns(series.table.database, _columns(result, series), path)


def as_json(result: Forecast, series: Observations) -> dict[str, Any]:
    columns = {
        title: [cells.names[code] for code in cells.codes] if isinstance(cells, Labels) else cells
        for title, cells in _columns(result, series).items()
    }
    return {
        "states": list(result.states),
        "columns": list(result.columns),
        "transform": series.recipe.transform,
        "forecast": as_records(columns),
        "exact": bool(result.exact.all()),
        "stationary": result.stationary,
        "expected_durations": result.expected_durations,
    }
