"""Read a column's cells as the symbols of a categorical emission."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.files.table import Column, Table

_MISSING_SYMBOLS = "'NA', 'N/A', 'n/a', '#N/A', 'NaN', '<NA>'"  # few, since `none` or `.` may be a symbol


def read_symbols(table: Table, column: Column) -> NDArray[Any]:
    """The column as an object array of text, None where missing."""
    cells = table.array(f"CASE WHEN {column.text} NOT IN ({_MISSING_SYMBOLS}) THEN {column.text} END")
    symbols: NDArray[Any] = np.asarray(cells.data).astype(object)
    symbols[np.ma.getmaskarray(cells)] = None
    return symbols
