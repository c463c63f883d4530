"""Read a column's cells as the symbols of a categorical emission."""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.tables.table import Column, Table

MISSING_SYMBOLS = "'NA', 'N/A', 'n/a', '#N/A', 'NaN', '<NA>'"  # few, since `none` or `.` may be a symbol


def mixes_in_text(table: Table, column: Column) -> bool:
    """Whether a column of numbers has too many other cells to be slips, as with grades 1, 2, 3 and X."""
    cell = column.text
    is_text = f"try_cast({cell} AS DOUBLE) IS NULL AND {cell} NOT IN ({MISSING_SYMBOLS})"
    texts, cells = table.one(f"count(*) FILTER ({is_text}), count({cell})")
    return bool(texts > max(1, 0.02 * cells))


def read_symbols(table: Table, column: Column) -> NDArray[Any]:
    """The column as an object array of text, None where missing."""
    cells = table.array(f"CASE WHEN {column.text} NOT IN ({MISSING_SYMBOLS}) THEN {column.text} END")
    symbols: NDArray[Any] = np.asarray(cells.data).astype(object)
    symbols[np.ma.getmaskarray(cells)] = None
    return symbols


def lookalikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each name that differs from an earlier one only in case, width or a final dot, after that one."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            yield first, name


def warn_of_lookalikes(table: Table, column: Column, kind: str) -> None:
    """Names such as `Calm` and `calm.` may be meant as one or as two, so they stay two, but not silently."""
    query = f"""SELECT nfc_normalize(cell) AS name
        FROM (SELECT {column.text} AS cell, min(record) AS first FROM cells GROUP BY cell)
        WHERE cell NOT NULL AND try_cast(cell AS BIGINT) IS NULL ORDER BY first"""
    names = (name for (name,) in table.database.connection.execute(query).fetchall())
    if pair := next(lookalikes(names), None):
        warnings.warn(
            f"{table.name}, column {column.name!r}: {pair[0]!r} and {pair[1]!r} count as different {kind}; "
            "spell them alike if they are one",
            stacklevel=2,
        )
