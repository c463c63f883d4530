"""Read a column's cells as the symbols of a categorical emission."""

import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.errors import DataError
from sojourn.tables.database import literal
from sojourn.tables.table import SAMPLE_CELLS, Table, TableColumn

MISSING_SYMBOLS = ("NA", "N/A", "n/a", "#N/A", "NaN", "<NA>")  # few, since `none` or `.` may be a symbol
_MISSING_SQL = ", ".join(map(literal, MISSING_SYMBOLS))


def mixes_in_text(table: Table, column: TableColumn) -> bool:
    """Whether a column of numbers has too many other cells to be typos, as with grades 1, 2, 3 and X."""
    cell = column.text
    is_text = f"try_cast({cell} AS DOUBLE) IS NULL AND {cell} NOT IN ({_MISSING_SQL})"
    texts, cells = table.one(f"count(*) FILTER ({is_text}), count({cell})")
    return bool(texts > max(1, 0.02 * cells))


def require_repeats(table: Table, column: TableColumn, advice: str = "") -> None:
    """Refuse as symbols a column whose first cells nearly all differ. Words get longest to repeat."""
    is_line = r"length(cell) >= 20 OR regexp_matches(cell, '\d.*[\s,;:|]|[\s,;:|].*\d')"
    query = rf"""SELECT count(*), count(DISTINCT cell), 2 * count_if({is_line}) > count(*),
            2 * count_if(regexp_matches(cell, '\d')) > count(*), arg_max(cell, length(cell))
        FROM (FROM (SELECT {column.text} AS cell FROM cells)
            WHERE cell NOT IN ({_MISSING_SQL}) LIMIT {SAMPLE_CELLS})"""
    (found,) = table.database.connection.execute(query).fetchall()
    n_cells, n_distinct, are_lines, are_codes, longest = found
    if n_cells < (4 if are_lines else 20 if are_codes else 100) or n_distinct < 0.9 * n_cells:
        return
    if are_lines and len(table.columns) == 1:
        likely = "lines that were not split (an unknown separator, or an alignment such as Stockholm)"
        fix = "save a table with commas or tabs"
    else:
        likely, fix = "ids, free text, or numbers with a unit", "choose another --column"
    advice = advice or f"{fix}, or pass --emission categorical if they are symbols"
    raise DataError(
        f"nearly every row is different, such as {longest[:40]!r}, so these may be {likely}; {advice}",
        place=f"{table.name}, column {column.name[:40]!r}",
    )


def read_symbols(table: Table, column: TableColumn, known: Iterable[object] = ()) -> NDArray[Any]:
    """The column as an object array of text without surrounding spaces, None where missing.

    A cell that spells one of a model's `known` symbols is that symbol, even if it is `NA` or has such spaces.
    """
    symbol = f"CASE WHEN {column.text} NOT IN ({_MISSING_SQL}) THEN {column.text} END"
    texts = (name for name in known if isinstance(name, str) and "\0" not in name)  # SQL text has no NUL
    if kept := ", ".join(
        literal(name) for name in texts if name in MISSING_SYMBOLS or name != name.strip(" ")
    ):
        exact, trimmed = f"{column.sql}::VARCHAR", column.text
        symbol = f"""CASE WHEN {exact} IN ({kept}) THEN {exact}
            WHEN {trimmed} IN ({kept}) THEN {trimmed} ELSE {symbol} END"""
    cells = table.array(symbol)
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


def warn_of_lookalikes(table: Table, column: TableColumn, kind: str) -> None:
    """Warn if two cells, such as `Calm` and `calm.`, may be meant as one. `kind` says what they name."""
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
