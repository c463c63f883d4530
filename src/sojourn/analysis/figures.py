"""What forecasts, predictions and backtests share: their levels, and their results as named columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sojourn.common import formatting
from sojourn.common.arrays import Array
from sojourn.data.column import Symbol
from sojourn.errors import SojournError
from sojourn.parameters.parameter import as_floats

_ROWS_SHOWN, _COLUMNS_SHOWN, _SYMBOLS_LISTED = 40, 16, 50


def read_levels(given: Iterable[float] | float) -> Array:
    """The levels of quantiles, in rising order."""
    levels = np.unique(as_floats("quantiles", list(given) if isinstance(given, Iterable) else given))
    if (bad := ~((levels > 0) & (levels < 1))).any():
        raise SojournError(f"a quantile is {levels[bad][0]:g}, but must lie between 0 and 1")
    return levels


def present(**columns: Any) -> dict[str, Any]:
    """The columns that are not None."""
    return {title: cells for title, cells in columns.items() if cells is not None}


def by_state(states: Sequence[Symbol], probabilities: Any) -> dict[str, Array]:
    return {f"p_{state}": cells for state, cells in zip(states, np.asarray(probabilities).T, strict=True)}


def by_level(prefix: str, found: Mapping[float, Any]) -> dict[str, Any]:
    return {f"{prefix}{level:.15g}": cells for level, cells in found.items()}


def by_column(
    names: Sequence[str], found: Mapping[str, Any], symbols: Mapping[str, Mapping[Symbol, Any]]
) -> dict[str, Array]:
    """For each modelled column, its likeliest symbols' probabilities and its part of each figure."""
    table: dict[str, Array] = {}
    for d, name in enumerate(names):
        own = symbols.get(name, {})
        likeliest = set(sorted(own, key=lambda symbol: -np.nansum(own[symbol]))[:_SYMBOLS_LISTED])
        table |= {f"P({name}={s})": np.asarray(cells) for s, cells in own.items() if s in likeliest}
        if not any(isinstance(symbol, str) for symbol in own):
            prefix = f"{name}_" if len(names) > 1 else ""
            for title, cells in found.items():
                table[prefix + title] = np.asarray(cells).reshape(len(cells), -1)[:, d]
    return table


def as_cells(column: Any) -> list[str]:
    """A column of numbers, times or keys as text. Dates at midnight lose their time of day."""
    if not isinstance(column, np.ndarray):
        return list(column.astype(str))
    if column.dtype.kind == "M":
        unit = next((unit for unit in "Ds" if (column.astype(f"M8[{unit}]") == column).all()), None)
        return list(np.datetime_as_string(column, unit))  # type: ignore[arg-type]
    return list(map(formatting.number if column.dtype.kind == "f" else str, column))


def as_text(table: Mapping[str, Any]) -> str:
    """The first rows and columns, aligned."""
    shown = [
        list(map(formatting.printable, [title, *as_cells(cells[:_ROWS_SHOWN])]))
        for title, cells in list(table.items())[:_COLUMNS_SHOWN]
    ]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in shown]
    text, n_rows = "\n".join(map("  ".join, zip(*padded, strict=True))), len(next(iter(table.values())))
    if len(table) > _COLUMNS_SHOWN or n_rows > _ROWS_SHOWN:
        return f"{text}\n\n(table() has all {n_rows:,} rows and {len(table):,} columns)"
    return text
