"""Read the column of known states."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from sojourn.common.arrays import Array
from sojourn.data.column import Column, Symbol, plain
from sojourn.errors import DataError
from sojourn.tables.observations import Observations
from sojourn.tables.symbols import read_symbols, warn_of_lookalikes
from sojourn.tables.table import normalise_name
from sojourn.tables.windows import Windows

_MANY_LABELS = 50


def read_labels(
    series: Observations, states: Sequence[Symbol] = (), *, required: bool = True
) -> tuple[Array, list[Symbol]]:
    """For each row of the series, its label's position among the sorted names, or -1; and those names.

    Labels that all spell whole numbers are those numbers, so that 2 and 2.0 are one. Others match a model's
    `states` whatever their letter case. Only a missing cell is unknown. If all are, that is an error
    where labels are `required`.
    """
    table = series.table
    if series.recipe.labels is None:
        raise DataError("name the column of known states with --labels", place=table.name)
    column = table.column(series.recipe.labels)
    if not states:
        warn_of_lookalikes(table, column, "states")
    cells = Column(read_symbols(table, column, states)[series.by_row.rows], "labels")
    spellings = cells.distinct()
    meanings: Sequence[Symbol] = _as_whole_numbers(spellings) or _as_states(spellings, states)
    names = sorted(set(meanings))
    if required and not names:
        raise DataError(no_labels(column.name), place=table.name)
    if len(names) > _MANY_LABELS and 2 * len(names) > len(cells.cells):
        cause = f"{len(cells.cells):,} rows would have {len(names):,} different states"
        raise DataError(f"the column {series.recipe.labels!r} cannot be labels: {cause}", place=table.name)
    positions = {name: position for position, name in enumerate(names)}
    codes = np.array([*(positions[meaning] for meaning in meanings), -1])
    return codes[cells.encode(spellings, missing=len(spellings))], names


def step_labels(
    series: Observations, states: Sequence[Symbol] = (), *, required: bool = True
) -> Column | None:
    """The label of each step, missing where unknown; None if no step has one, or the recipe asks for none.

    A window has the label of most of its rows.
    """
    if series.recipe.labels is None:
        return None
    codes, names = read_labels(series, states, required=required)
    if not names:
        return None
    if series.recipe.window:
        codes = Windows(series.by_row.lengths, series.recipe.window).commonest(codes)
    return Column(np.array([*names, None], dtype=object)[codes], "the label column")


def no_labels(column: str) -> str:
    """The complaint about a column of labels that is empty."""
    return f"the column {column!r} has no labels"


def _as_states(spellings: list[str], states: Sequence[Symbol]) -> list[str]:
    exact = {str(state): str(state) for state in states}
    loose = {normalise_name(state): state for state in exact}
    composed = (unicodedata.normalize("NFC", spelling) for spelling in spellings)
    return [exact.get(spelling) or loose.get(normalise_name(spelling), spelling) for spelling in composed]


def _as_whole_numbers(spellings: list[str]) -> list[int] | None:
    try:
        numbers = [plain(float(spelling)) for spelling in spellings]
    except ValueError:
        return None
    return numbers if all(isinstance(number, int) for number in numbers) else None
