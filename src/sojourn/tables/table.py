"""A table held in DuckDB: its columns by name, its cells as arrays, and each row's place in the file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sojourn.errors import DataError
from sojourn.tables.database import Database

SAMPLE_CELLS = 1000
_NAMES_LISTED = 30


@dataclass(frozen=True)
class TableColumn:
    """A column of a `Table`."""

    name: str
    sql: str  # its name in the database; the user's name for it never enters a query
    type: str = "VARCHAR"  # only Parquet has other types

    @property
    def text(self) -> str:
        """SQL for the cell as text without surrounding spaces; NULL if it is empty."""
        cell = f"{self.sql}::VARCHAR"
        padded = f"starts_with({cell}, ' ') OR ends_with({cell}, ' ')"  # far quicker than trimming all
        return f"nullif(CASE WHEN {padded} THEN trim({cell}) ELSE {cell} END, '')"


@dataclass(frozen=True)
class Table:
    """The data rows of one file, in the database's `cells`, in the order of its column `record`.

    A `row` counts the data rows from 0. A record is a row's key in `cells`, and may skip numbers.
    `row_in_file` turns a record into the row number that a spreadsheet shows.
    """

    name: str
    columns: tuple[TableColumn, ...]
    database: Database
    row_in_file: Callable[[int], int]
    separator: str = ","

    def __len__(self) -> int:
        return int(self.one("count(*)")[0])

    @property
    def is_filled(self) -> str:
        """SQL for whether a row has any cell that is not empty."""
        return f"trim(concat({', '.join(f'{column.sql}::VARCHAR' for column in self.columns)}), ' ') != ''"

    @property
    def file_column(self) -> TableColumn | None:
        """Each row's index into `file_names`, if the rows may come from several files."""
        return None

    @property
    def file_names(self) -> list[str]:
        return [self.name]

    def find(self, name: str) -> TableColumn | None:
        """The column of this name, as `find_name` matches it."""
        alike = self._by_name.get(normalise_name(name), [])
        position = find_name([column.name for column in alike], name, self.name)
        return None if position is None else alike[position]

    @cached_property
    def _by_name(self) -> dict[str, list[TableColumn]]:
        index: dict[str, list[TableColumn]] = {}
        for column in self.columns:
            index.setdefault(normalise_name(column.name), []).append(column)
        return index

    def column(self, name: str) -> TableColumn:
        """As `find`, for a column that must be there."""
        if found := self.find(name):
            return found
        raise DataError(f"no column {name!r}; the columns are {list_names(self.columns)}", place=self.name)

    def one(self, aggregates: str) -> tuple[Any, ...]:
        """SQL aggregates over all rows."""
        return self.database.connection.execute(f"SELECT {aggregates} FROM cells").fetchall()[0]

    def array(self, expression: str) -> np.ma.MaskedArray[Any, Any]:
        """An SQL expression for each row, masked where it is NULL."""
        result = self.database.connection.execute(f"SELECT {expression} AS value FROM cells")
        return np.ma.asarray(result.fetchnumpy()["value"])

    def shares(self, column: TableColumn, conditions: list[str], where: str = "true") -> list[float]:
        """For each SQL condition on the text `cell`, the share of the first non-empty cells that meet it."""
        means = ", ".join(f"avg(coalesce({condition}, false)::INTEGER)" for condition in conditions)
        query = f"""SELECT {means} FROM (
            FROM (SELECT {column.text} AS cell FROM cells)
            WHERE cell IS NOT NULL AND {where} LIMIT {SAMPLE_CELLS})"""
        return [share or 0.0 for share in self.database.connection.execute(query).fetchall()[0]]

    def place(self, row: int, column: TableColumn | None = None) -> str:
        """Where a row is, for a message."""
        place = f"{self.name}, row {self.row_number(row)}"
        return f"{place}, column {column.name!r}" if column else place

    def row_number(self, row: int) -> int:
        """The number that a spreadsheet shows for a row."""
        return self.row_in_file(self._at(row, "record"))

    def row_name(self, row: int) -> str:
        """What a message about one row calls another."""
        return f"row {self.row_number(row)}"

    def data_rows(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """These rows' numbers among the data rows of their file, counted from 1."""
        return rows + 1

    def reject(self, row: int, column: TableColumn, complaint: str) -> NoReturn:
        """Raise an error that reads: file, row, column, the cell's value, then `complaint`."""
        cell = self._at(row, column.text)
        value = "an empty cell" if cell is None else repr(cell if len(cell) <= 60 else cell[:60] + "...")
        raise DataError(f"{value} {complaint}", place=self.place(row, column))

    def reject_any(self, faulty: NDArray[np.bool_], column: TableColumn, complaint: str) -> None:
        """Reject the first faulty row, if there is one."""
        if faulty.any():
            self.reject(int(faulty.argmax()), column, complaint)

    def _at(self, row: int, expression: str) -> Any:
        query = f"SELECT {expression} FROM cells LIMIT 1 OFFSET {row}"
        return self.database.connection.execute(query).fetchall()[0][0]


def find_name(names: Sequence[str], name: str, place: str) -> int | None:
    """A column's position. Without an exact match, case, a first `#` and `_` for a space are ignored."""
    matches = [i for i, own in enumerate(names) if own == name]
    if not matches:
        matches = [i for i, own in enumerate(names) if normalise_name(own) == normalise_name(name)]
    if len(matches) > 1:
        raise DataError(f"{len(matches)} columns are named {name!r}; rename one", place=place)
    return matches[0] if matches else None


def normalise_name(name: str) -> str:
    return name.lstrip("# ").strip().casefold().replace("_", " ")


def list_names(columns: Sequence[TableColumn]) -> str:
    """Column names for a message."""
    names = ", ".join(repr(column.name) for column in columns[:_NAMES_LISTED])
    return names if len(columns) <= _NAMES_LISTED else f"{names} and {len(columns) - _NAMES_LISTED} more"
