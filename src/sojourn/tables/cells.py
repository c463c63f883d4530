"""Ask the same of many columns in one query, since DuckDB takes seconds to plan a CASE for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.tables.table import SAMPLE_CELLS, Table, TableColumn

CELL_TEXT = TableColumn("", "cell").text
_SAMPLED_CELLS, _FEWEST_ROWS = 200_000, 30


def stacked(columns: Sequence[TableColumn], kind: str = "VARCHAR") -> str:
    """SQL for the columns, row by row: each `cell` as this type, with its `record` and `position`."""
    cells = _listed(columns, kind)
    if len(columns) == 1:
        return f"(SELECT record, 0 AS position, {cells} AS cell FROM cells)"
    return f"(SELECT record, unnest(range({len(columns)})) AS position, unnest([{cells}]) AS cell FROM cells)"


def by_column(table: Table, query: str, n_columns: int) -> dict[str, np.ma.MaskedArray[Any, Any]]:
    """Each result of a query on `stacked` cells, as an array (column, row) that is masked where NULL."""
    results = table.database.connection.execute(query).fetchnumpy()
    return {name: np.ma.asarray(cells).reshape(-1, n_columns).T for name, cells in results.items()}


def sample(table: Table, columns: Sequence[TableColumn], most_rows: int = SAMPLE_CELLS) -> list[list[str]]:
    """Each column's first non-empty cells, as text. Only sparse ones cost a pass over all rows."""
    if not columns:
        return []
    execute = table.database.connection.execute
    n_rows = min(most_rows, max(_SAMPLED_CELLS // len(columns), _FEWEST_ROWS))
    # A LIMIT on thousands of columns takes DuckDB seconds to plan.
    last = execute(
        f"SELECT coalesce(max(record), 0) FROM (SELECT record FROM cells LIMIT {n_rows})"
    ).fetchall()[0][0]
    rows = execute(f"SELECT {_listed(columns, 'VARCHAR')} FROM cells WHERE record <= {last}").fetchall()
    found = [[text for row in rows if (text := (row[i] or "").strip(" "))] for i in range(len(columns))]
    sparse = [i for i, cells in enumerate(found) if len(cells) < n_rows / 10]
    if sparse and len(rows) == n_rows:
        query = f"""SELECT position, arg_min({CELL_TEXT}, record, {n_rows})
            FROM {stacked([columns[i] for i in sparse])} WHERE {CELL_TEXT} NOT NULL GROUP BY position"""
        for position, cells in execute(query).fetchall():
            found[sparse[position]] = cells
    return found


def _listed(columns: Sequence[TableColumn], kind: str) -> str:
    return ", ".join(column.sql if column.type == kind else f"{column.sql}::{kind}" for column in columns)
