"""Ask the same of many columns in one query, since DuckDB takes seconds to plan a CASE for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sojourn.tables.table import Table, TableColumn

CELL_TEXT = TableColumn("", "cell").text


def stacked(columns: Sequence[TableColumn], kind: str = "VARCHAR", rows: str = "cells") -> str:
    """SQL for the columns, row by row: each `cell` as this type, with its `record` and `position`."""
    cells = ", ".join(column.sql if column.type == kind else f"{column.sql}::{kind}" for column in columns)
    if len(columns) == 1:
        return f"(SELECT record, 0 AS position, {cells} AS cell FROM {rows})"
    return (
        f"(SELECT record, unnest(range({len(columns)})) AS position, unnest([{cells}]) AS cell FROM {rows})"
    )


def by_column(table: Table, query: str, n_columns: int) -> dict[str, np.ma.MaskedArray[Any, Any]]:
    """Each result of a query on `stacked` cells, as an array (column, row) that is masked where NULL."""
    results = table.database.connection.execute(query).fetchnumpy()
    return {name: np.ma.asarray(cells).reshape(-1, n_columns).T for name, cells in results.items()}
