"""Finding the column that a plot is to show."""

from collections.abc import Sequence

from sojourn.common.arrays import Array
from sojourn.data.column import UNKNOWN, Column
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Support
from sojourn.errors import DataError
from sojourn.model import HMM


def position_of(column: str | int, names: Sequence[str]) -> int:
    """A column is given by its name or its position."""
    if column in names:
        return names.index(column)
    if isinstance(column, str) or not 0 <= column < len(names):
        raise DataError(f"there is no column {column!r} to plot; the model has {', '.join(map(repr, names))}")
    return column


def observed(model: HMM, data: Sequences) -> dict[str, Array]:
    """The columns that the model explains. Symbols are their positions in the model's list, or else -1."""
    names = data.names
    if model.columns and (not names or data.is_series):
        names = model.columns
    names = names or (("x",) if data.n_columns == 1 else tuple(f"x{d}" for d in range(data.n_columns)))
    cells = dict(zip(names, data.columns, strict=True))
    given = (*model.emission.covariate_names(), *model.transitions.covariate_names())
    if inputs := model.emission.inputs():
        modelled = [name for name in inputs if name not in model.emission.covariate_names()]
    else:
        modelled = [name for name in model.columns or names if name not in given]
    return {name: _numbers(cells[name], model.emission.support(d)) for d, name in enumerate(modelled)}


def _numbers(column: Column, support: Support) -> Array:
    return column.encode(support, missing=UNKNOWN) if isinstance(support, tuple) else column.numbers()
