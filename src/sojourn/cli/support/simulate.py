"""From the data or the saved filters of `sojourn simulate` to its table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sojourn.analysis.forecast.origin import Origin
from sojourn.analysis.forecast.simulate import draw_futures
from sojourn.cli.support.forecast import as_written, dated_sequences, read_future, time_title
from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.data.calendar import as_dates
from sojourn.errors import SojournError
from sojourn.files import json_format
from sojourn.model import HMM, random_generator
from sojourn.stream import Filter
from sojourn.tables.database import open_database
from sojourn.tables.observations import Observations
from sojourn.tables.recipe import Recipe
from sojourn.tables.write import Labels, distinctly_named, write_columns


class Futures(NamedTuple):
    """Where the sequences end, and their names if they have any."""

    origins: list[Origin]
    names: list[str] | None


def from_series(model: HMM, series: Observations, future: Path | None, steps: int | None) -> Futures:
    names = series.sequence_names()
    covariates, steps = read_future(future, model, series.recipe, names, steps)
    return Futures([Origin(model, dated_sequences(series, model), steps, covariates, None)], names)


def from_filters(model: HMM, recipe: Recipe, state: Path, future: Path | None, steps: int | None) -> Futures:
    def resumed(sequences: dict[str, Any]) -> dict[str, Filter]:
        return {key: Filter.resume(model, saved["filter"]) for key, saved in sequences.items()}

    filters = {key: live for key, live in json_format.read(state, "watch", resumed).items() if live.n_rows}
    if not filters:
        raise SojournError(f"{state} has no sequence with a row to go on from")
    names, origins = list(filters) if any(filters) else None, []
    covariates, steps = read_future(future, model, recipe, names, steps)
    for number, live in enumerate(filters.values()):
        each = (covariates or {}).items()
        own = {name: np.resize(cells, (len(filters), steps))[number] for name, cells in each}
        origins.append(Origin(model, live, steps, own or None, None))
    return Futures(origins, names)


def _times(futures: Futures, recipe: Recipe) -> Array | None:
    """That of each step of each sequence, if they have any. A filter keeps dates as numbers."""
    each = [origin.places()["times"] for origin in futures.origins]
    if any(own is None for own in each):
        return None
    times = np.concatenate(each)
    return as_dates(times, recipe.date_unit) if recipe.date_unit and times.dtype.kind == "f" else times


def write_futures(futures: Futures, recipe: Recipe, draws: int, seed: int | None, path: Path | None) -> None:
    """A row for each sequence, draw and step. A future that has ended has no more rows."""
    first, rng = futures.origins[0], random_generator(seed)
    n_rows = sum(origin.n_sequences for origin in futures.origins) * draws * first.steps
    limits.require(n_rows * (len(first.columns.modelled) + 4), limits.RESULT_CELLS, "cells to write")
    drawn = np.concatenate([draw_futures(origin, draws, rng) for origin in futures.origins])
    sequence, draw, step = kept = np.nonzero(~np.isnan(drawn).all(axis=3))

    columns: list[tuple[str, Array | Labels]] = []
    if futures.names or len(drawn) > 1:
        named = Labels(sequence, futures.names) if futures.names else sequence + 1
        columns.append((recipe.by or "sequence", named))
    columns += [("draw", draw + 1), ("step", step + 1)]
    if (times := _times(futures, recipe)) is not None:
        columns.append((time_title(recipe), as_written(times, sequence * first.steps + step)))
    for name, support, cells in zip(
        first.columns.modelled, first.columns.supports, drawn[kept].T, strict=True
    ):
        is_symbolic = isinstance(support, tuple)
        is_whole = is_symbolic or (np.abs(cells).max(initial=0) < 2**53 and (cells == cells.round()).all())
        cells = cells.astype(np.int64) if is_whole else cells
        columns.append(
            (recipe.title_drawn(name), Labels(cells, list(map(str, support))) if is_symbolic else cells)
        )
    with open_database() as database:
        write_columns(database, distinctly_named(columns), path)
