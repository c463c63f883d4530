"""Write sequences drawn from a model as a table that its recipe can read again."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sojourn.common.arrays import Array
from sojourn.errors import SojournError
from sojourn.tables.database import open_database
from sojourn.tables.recipe import Recipe
from sojourn.tables.write import Labels, write_columns


def write_draws(
    draws: Sequence[tuple[Array, Array]],
    state_names: Sequence[str],
    recipe: Recipe,
    model_columns: Sequence[str] | None,
    path: Path | None,
) -> None:
    """`draws` holds each sequence's observations and states."""
    observations, states = (np.concatenate(arrays) for arrays in zip(*draws, strict=True))
    columns: dict[str, Array | Labels] = {}
    if len(draws) > 1 or recipe.by:
        lengths = [len(visited) for _, visited in draws]
        columns[recipe.by or "sequence"] = np.repeat(np.arange(1, len(draws) + 1), lengths)
    for name, values in _named_columns(observations, model_columns or recipe.columns).items():
        # Returns under the name of the prices would be transformed a second time when read.
        transform = None if name in recipe.covariates else recipe.transform
        title = f"{name}_{transform.replace('-', '_')}" if transform else name
        columns[title] = _as_labels(values) if values.dtype.kind in "OU" else values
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
