"""Finding the column that a plot is to show, and its title."""

from collections.abc import Mapping, Sequence

from sojourn.analysis.predictive import named_schema
from sojourn.common.arrays import Array
from sojourn.data.column import UNKNOWN, Column
from sojourn.data.sequences import Sequences
from sojourn.emissions.schema import Support
from sojourn.errors import DataError
from sojourn.model import HMM


def position_of(column: str | int, names: Sequence[str]) -> int:
    """The position among `names` of a column that is given by its name or its position."""
    if column in names:
        return names.index(column)
    if isinstance(column, str) or not 0 <= column < len(names):
        raise DataError(f"there is no column {column!r} to plot; the model has {', '.join(map(repr, names))}")
    return column


def title_of(name: str, column_titles: Mapping[str, str] | None) -> str:
    return (column_titles or {}).get(name, name)


def observed(model: HMM, data: Sequences) -> dict[str, Array]:
    """The modelled columns by name. A symbol is its position in the model's list, or else -1."""
    names, read = named_schema(model, data).modelled, model.columns_read(data)
    columns = read.select(names).columns if read.names else read.columns
    return {
        name: _numbers(columns[d], model.emission.column_schema.support(d)) for d, name in enumerate(names)
    }


def _numbers(column: Column, support: Support) -> Array:
    return column.encode(support, missing=UNKNOWN) if isinstance(support, tuple) else column.numbers()
