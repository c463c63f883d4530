"""Finding the column that a plot is to show, and its title."""

from collections.abc import Mapping, Sequence

import numpy as np

from sojourn.analysis.predictive import named_schema
from sojourn.common.arrays import Array
from sojourn.data.column import UNKNOWN, Column
from sojourn.data.sequences import Sequences
from sojourn.emissions.base import Emission
from sojourn.emissions.coded import Coded
from sojourn.emissions.independent import Independent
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
    """The modelled columns by name. A symbol is its position in the model's list, or else -1.

    A code that stands for a state is no measurement, so it is missing.
    """
    names, read = named_schema(model, data).modelled, model.columns_read(data)
    columns = read.select(names).columns if read.names else read.columns
    return {
        name: _numbers(columns[d], model.emission.column_schema.support(d), codes_in(model.emission, name))
        for d, name in enumerate(names)
    }


def codes_in(emission: Emission, name: str) -> tuple[float, ...]:
    """The values that stand for states in a modelled column."""
    if isinstance(emission, Independent) and name in emission.columns:
        emission = emission[name]
    return emission.codes if isinstance(emission, Coded) else ()


def _numbers(column: Column, support: Support, codes: tuple[float, ...]) -> Array:
    if isinstance(support, tuple):
        return column.encode(support, missing=UNKNOWN)
    numbers = column.numbers()
    return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers
