"""Read a column's cells as the symbols of a categorical emission."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.files.table import Column, Table

_MISSING_SYMBOLS = "'NA', 'N/A', 'n/a', '#N/A', 'NaN', '<NA>'"  # few, since `none` or `.` may be a symbol


def mixes_in_text(table: Table, column: Column) -> bool:
    """Whether a column of numbers has too many other cells to be slips, as with grades 1, 2, 3 and X."""
    cell = column.text
    is_text = f"try_cast({cell} AS DOUBLE) IS NULL AND {cell} NOT IN ({_MISSING_SYMBOLS})"
    texts, cells = table.one(f"count(*) FILTER ({is_text}), count({cell})")
    return bool(texts > max(1, 0.02 * cells))


def read_symbols(table: Table, column: Column) -> NDArray[Any]:
    """The column as an object array of text, None where missing."""
    cells = table.array(f"CASE WHEN {column.text} NOT IN ({_MISSING_SYMBOLS}) THEN {column.text} END")
    symbols: NDArray[Any] = np.asarray(cells.data).astype(object)
    symbols[np.ma.getmaskarray(cells)] = None
    return symbols
