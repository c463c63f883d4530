"""A wide table, in which each row is a sequence and some columns are its steps, as a long one."""

from collections.abc import Sequence
from dataclasses import replace

from sojourn.errors import DataError
from sojourn.tables.recipe import listed_columns
from sojourn.tables.table import Table, TableColumn, normalise_name

ROW, STEP, VALUE = "row", "step", "value"
"""The columns of the long table: the wide one's data row and the step, both from 1, and the cell."""


def lengthened(table: Table, steps: Sequence[str]) -> Table:
    """The table in memory, with a row for each cell of the columns `steps`. Its other columns are repeated.

    A table that is long already, as `sojourn sample` writes it, is left alone.
    """
    if not steps or (table.find(VALUE) and not any(map(table.find, ",".join(steps).split(",")))):
        return table
    spread = listed_columns(table, steps)
    kept = [column for column in table.columns if column not in spread]
    if taken := [column for column in kept if normalise_name(column.name) in (ROW, STEP, VALUE)]:
        cause = f"--wide makes the columns {ROW}, {STEP} and {VALUE}, so rename {taken[0].name!r}"
        raise DataError(cause, place=table.name)
    count, cells = len(spread), ", ".join(f"{column.sql}::VARCHAR" for column in spread)
    table.database.connection.execute(f"""
        CREATE OR REPLACE TABLE cells AS
        SELECT record * {count} + step - 1 AS record, number::VARCHAR AS wide_row, step::VARCHAR AS wide_step,
            [{cells}][step] AS wide_value, {", ".join(column.sql for column in kept)}
        FROM (SELECT *, row_number() OVER (ORDER BY record) AS number FROM cells WHERE {table.is_filled}),
            generate_series(1, {count}) AS steps(step)
        ORDER BY 1""")
    made = (TableColumn(name, f"wide_{name}") for name in (ROW, STEP, VALUE))
    return replace(
        table, columns=(*made, *kept), row_in_file=lambda record: table.row_in_file(record // count)
    )
