"""The sequences that `sojourn sample` draws: each one's observations and states."""

from dataclasses import replace

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.errors import DataError, SojournError
from sojourn.model import HMM
from sojourn.tables.open import open_table
from sojourn.tables.recipe import Recipe
from sojourn.tables.series import read_series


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
    with open_table(data) as table:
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
