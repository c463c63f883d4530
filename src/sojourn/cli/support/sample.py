"""The sequences that `sojourn sample` draws, and the table in which it writes them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sojourn.cli.models import text_factors, visit_times
from sojourn.cli.support.forecast import as_written, time_title
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.calendar import as_dates, in_units
from sojourn.errors import DataError, SojournError
from sojourn.model import HMM
from sojourn.tables.database import open_database
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series
from sojourn.tables.write import Labels, write_columns
from sojourn.transitions.base import TIME
from sojourn.transitions.rates import Rates


def draw(model: HMM, n_rows: int | None, count: int, seed: int | None) -> list[tuple[Array, Array]]:
    _require_room(model, count * (n_rows or 1))
    rng = np.random.default_rng(seed)
    return [model.sample(n_rows, seed=rng) for _ in range(count)]


def draw_given(
    model: HMM, recipe: Recipe, data: str | None, count: int, seed: int | None
) -> list[tuple[Array, Array]]:
    """`count` times, a sequence for each of those in the table of covariates `data`."""
    has_rates = model.transitions.in_continuous_time
    if not (needed := (*recipe.covariates, *(recipe.time or ["the times"] if has_rates else ()))):
        raise SojournError("the model has no covariates, so leave out --covariates")
    if data is None:
        raise SojournError(f"the model needs a table with {', '.join(needed)}: pass --covariates DATA")
    with open_table(data, recipe) as table:
        plan = replace(recipe, columns=(), transform=None, weights=None).reused(table, Recipe())
        plan = plan.completed(table, needs_columns=False)
        series = read_series(table, plan, text_factors(model, plan.covariates))
        _require_room(model, count * len(series.rows))
        given = {name: series.values[table.column(name).name] for name in recipe.covariates}
        if has_rates:
            given[TIME] = visit_times(series)
        rng, draws = np.random.default_rng(seed), []
        for begin, length in list(zip(series.starts, series.lengths, strict=True)) * count:
            covariates = {name: values[begin : begin + length] for name, values in given.items()}
            try:
                drawn, states = model.sample(seed=rng, covariates=covariates)
            except DataError as error:
                place = table.name if error.row is None else series.place(begin + error.row)
                raise DataError(error.cause, place=place) from None
            if isinstance(model.transitions, Rates):
                drawn = _with_times(drawn, covariates[TIME], model.transitions.unit, recipe)
            draws.append((drawn, states))
        return draws


def _with_times(drawn: Array, times: Array, unit: str, recipe: Recipe) -> Array:
    """Drawn records with the table's own times, under its name for them, in place of the model's numbers."""
    columns = {name: drawn[name] for name in drawn.dtype.names or () if name != TIME}
    times = times[: len(drawn)]
    if (is_entry := drawn[TIME] != in_units(times, unit)).any():
        times = np.where(
            is_entry, as_dates(drawn[TIME], unit) if times.dtype.kind == "M" else drawn[TIME], times
        )
    columns = {time_title(recipe): times} | columns
    return np.asarray(
        np.rec.fromarrays(list(columns.values()), [(n, own.dtype) for n, own in columns.items()])
    )


def _require_room(model: HMM, n_rows: int) -> None:
    limits.require(n_rows * (model.emission.n_columns or 1), limits.RESULT_CELLS, "values to draw")


def write_draws(
    draws: Sequence[tuple[Array, Array]],
    state_names: Sequence[str],
    recipe: Recipe,
    model_columns: Sequence[str] | None,
    path: Path | None,
) -> None:
    """Write each sequence's observations and states, as a table that the recipe can read again."""
    observations, states = (np.concatenate(arrays) for arrays in zip(*draws, strict=True))
    columns: dict[str, Array | Labels] = {}
    if len(draws) > 1 or recipe.by:
        lengths = [len(visited) for _, visited in draws]
        columns[recipe.by or "sequence"] = np.repeat(np.arange(1, len(draws) + 1), lengths)
    for name, values in _named_columns(observations, model_columns or recipe.columns).items():
        cells = (
            _as_labels(values) if values.dtype.kind in "OU" else as_written(values, np.arange(len(values)))
        )
        columns[name if name in recipe.time else recipe.title_drawn(name)] = cells
    columns["hidden_state" if "state" in columns else "state"] = Labels(states, state_names)
    with open_database() as database:
        write_columns(database, columns, path)


def _named_columns(observations: Array, names: Sequence[str]) -> dict[str, Array]:
    if observations.dtype.names:
        return {name: observations[name] for name in observations.dtype.names}
    columns = observations.reshape(len(observations), -1).T
    numbered = ["value"] if len(columns) == 1 else [f"value{i + 1}" for i in range(len(columns))]
    if len(names) not in (0, len(columns)):
        raise SojournError(f"the recipe names {len(names)} columns, but the model has {len(columns)}")
    return dict(zip(names or numbered, columns, strict=True))


def _as_labels(symbols: Array) -> Labels:
    names, codes = np.unique(symbols.astype(str), return_inverse=True)
    return Labels(np.where(np.equal(symbols.astype(object), np.array(None)), -1, codes), names.tolist())
