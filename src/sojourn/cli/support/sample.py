"""The sequences that `sojourn sample` draws, and the table in which it writes them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.errors import DataError, SojournError
from sojourn.model import HMM
from sojourn.tables.database import open_database
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series
from sojourn.tables.write import Labels, write_columns


def draw(model: HMM, n_rows: int | None, count: int, seed: int | None) -> list[tuple[Array, Array]]:
    _require_room(model, count * (n_rows or 1))
    rng = np.random.default_rng(seed)
    return [model.sample(n_rows, seed=rng) for _ in range(count)]


def draw_given(
    model: HMM, recipe: Recipe, data: str | None, count: int, seed: int | None
) -> list[tuple[Array, Array]]:
    """`count` times, a sequence for each of those in the table of covariates `data`."""
    if not recipe.covariates:
        raise SojournError("the model has no covariates, so leave out --covariates")
    if data is None:
        raise SojournError(
            f"the model needs a table with {', '.join(recipe.covariates)}: pass --covariates DATA"
        )
    with open_table(data, recipe) as table:
        plan = replace(recipe, columns=(), transform=None).reused(table, Recipe())
        series = read_series(table, plan.completed(table, needs_columns=False))
        _require_room(model, count * len(series.rows))
        given = {name: series.values[table.column(name).name] for name in recipe.covariates}
        rng, draws = np.random.default_rng(seed), []
        for begin, length in list(zip(series.starts, series.lengths, strict=True)) * count:
            covariates = {name: values[begin : begin + length] for name, values in given.items()}
            try:
                draws.append(model.sample(seed=rng, covariates=covariates))
            except DataError as error:
                place = table.name if error.row is None else series.place(begin + error.row)
                raise DataError(error.cause, place=place) from None
        return draws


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
        columns[recipe.title_drawn(name)] = _as_labels(values) if values.dtype.kind in "OU" else values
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
    return Labels(codes, names.tolist())
