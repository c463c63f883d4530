"""A forecast's files: the future covariates that it reads, and the table or JSON that it writes."""

from pathlib import Path
from typing import Any

import numpy as np

from sojourn.analysis import figures
from sojourn.analysis.forecast.origin import future_columns
from sojourn.analysis.forecast.result import Forecast
from sojourn.analysis.forecast.sums import SumForecast
from sojourn.analysis.predictive import named_schema
from sojourn.cli.messages import as_records
from sojourn.cli.models import as_model_names, as_sequences, text_factors, visit_times, without_time
from sojourn.common.arrays import Array, ranges
from sojourn.data.sequences import Sequences
from sojourn.errors import DataError, SojournError
from sojourn.model import HMM
from sojourn.tables.observations import Observations
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import is_missing, read_series
from sojourn.tables.write import Labels, write_columns
from sojourn.transitions.base import TIME

_DEFAULT_STEPS = 10


def read_future(
    path: Path | None, model: HMM, known: Recipe, wanted: list[str] | None, steps: int | None
) -> tuple[dict[str, Array] | None, int]:
    """The covariates for each step of each `wanted` sequence, and the steps: by default, all there are.

    `known` is how the past was read. Without the column that names the sequences, the same rows serve all.
    In continuous time the rows may have times; without them, each step is one unit of time.
    """
    if known.each_row:
        raise SojournError("for this model each row is a sequence, so no row follows another")
    names = without_time(model, future_columns(model, model.emission.column_schema))
    has_rates = model.transitions.in_continuous_time
    if path is None and not names:
        return None, steps or _DEFAULT_STEPS
    if path is None:
        raise SojournError(
            f"the model depends on {', '.join(names)}: give a row for each step with --future FILE"
        )
    if not (names or has_rates):
        raise SojournError("the model has no covariates, so it takes no --future")
    with open_table(path, known) as table:
        by = known.by if wanted and known.by and table.find(known.by) else None
        time = known.time if all(map(table.find, known.time)) else ()
        recipe = Recipe(covariates=names, by=by, time=time, decimal=known.decimal, dates=known.dates)
        recipe = recipe.completed(table, needs_columns=False)
        future = read_series(table, recipe, text_factors(model, recipe.covariates))
        chosen = [0]
        if by and wanted:
            numbers = {name: number for number, name in enumerate(future.sequence_names() or ())}
            if absent := [name for name in wanted if name not in numbers]:
                raise DataError(f"there are no rows for {by} {absent[0]!r}", place=table.name)
            chosen = [numbers[name] for name in wanted]
        fewest = int(future.lengths[chosen].min())
        steps = steps or fewest
        if steps > fewest:
            raise DataError(f"{steps} steps need as many rows, but there are {fewest}", place=table.name)
        taken = ranges(future.starts[chosen], np.full(len(chosen), steps))
        for name, cells in future.values.items():
            bad = taken[is_missing(cells[taken])]
            if bad.size:
                table.reject(int(future.rows[bad[0]]), table.column(name), "is no value for a covariate")
        given = {name: cells[taken] for name, cells in zip(names, future.values.values(), strict=True)}
        if has_rates and (future.times is not None or not names):
            given[TIME] = visit_times(future)[taken]
        return given, steps


def dated_sequences(series: Observations, model: HMM) -> Sequences:
    """With the times from which to date the coming rows. A window of rows has no single time."""
    return as_sequences(series, model).with_times(None if series.recipe.window else series.times)


def read_weights(given: list[str] | None, series: Observations, model: HMM) -> dict[str, float] | None:
    """Each COL=WEIGHT, by the model's name for the column."""
    if not given:
        return None
    weights: dict[str, float] = {}
    known = as_model_names(series.modelled, named_schema(model, as_sequences(series, model)).modelled)
    for text in given:
        name, _, number = text.rpartition("=")
        name = name if name in known or not series.table.find(name) else series.table.column(name).name
        if name not in known or known[name] in weights:
            raise SojournError(f"--weight {text} must be COL=NUMBER, once for any of {', '.join(known)}")
        try:
            weights[known[name]] = float(number)
        except ValueError:
            raise SojournError(f"--weight {text}: {number!r} is not a number such as 0.6") from None
    return weights


def time_title(recipe: Recipe, otherwise: str = "time") -> str:
    return recipe.time[0] if len(recipe.time) == 1 else "time" if recipe.time else otherwise


def as_written(times: Array, rows: Array) -> Array | Labels:
    """These rows of some times. Dates become text, which leaves out a time of day that none has."""
    if times.dtype.kind != "M":
        return np.asarray(times[rows])
    distinct, codes = np.unique(times, return_inverse=True)
    return Labels(codes[rows], figures.as_cells(distinct))


def _columns(result: Forecast | SumForecast, series: Observations) -> dict[str, Array | Labels]:
    table, sequences, columns = result.table(), (result.steps == 1).cumsum() - 1, dict[str, Array | Labels]()
    if names := series.sequence_names():
        columns["sequence" if series.recipe.by in table else str(series.recipe.by)] = Labels(sequences, names)
    elif sequences.any():
        columns["sequence"] = sequences + 1
    for title, cells in table.items():
        if title == "time":
            own = time_title(series.recipe)
            columns["time" if own in table else own] = as_written(cells, np.arange(len(cells)))
        else:
            columns[title] = cells
    return columns


def write_forecast(result: Forecast | SumForecast, series: Observations, path: Path | None) -> None:
    write_columns(series.table.database, _columns(result, series), path)


def as_json(result: Forecast | SumForecast, series: Observations) -> dict[str, Any]:
    columns = {
        title: [cells.names[code] for code in cells.codes] if isinstance(cells, Labels) else cells
        for title, cells in _columns(result, series).items()
    }
    found = {"columns": result.columns, "transform": series.recipe.transform, "forecast": as_records(columns)}
    if isinstance(result, SumForecast):
        return found
    return {
        "states": list(result.states),
        **found,
        "exact": bool(result.exact.all()),
        "stationary": result.stationary,
        "expected_durations": result.expected_durations,
    }
