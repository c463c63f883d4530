"""Several files as one table, and any partition of its rows as a `Table` that names their files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from sojourn.common.arrays import Array
from sojourn.common.standard_input import STANDARD_INPUT
from sojourn.errors import DataError
from sojourn.partitions.dask_shuffle import ROW_BITS, origin
from sojourn.tables.database import Database
from sojourn.tables.direction import joined_text
from sojourn.tables.partitioned.glob import loaded, open_bounded
from sojourn.tables.recipe import Recipe
from sojourn.tables.table import Table, TableColumn, list_names, normalise_name

_HEAD_CELLS = 1_000_000
FILE = TableColumn("file", f"(record >> {ROW_BITS})", "BIGINT")


class File(NamedTuple):
    path: str
    name: str
    columns: tuple[TableColumn, ...]
    separator: str
    n_rows: int
    asked: Recipe  # the sheet, encoding and bin size, to open it again


def numbered(number: int, table: Table) -> str:
    """SQL for a file's rows, with records that say which file and which of its data rows each is."""
    cells = ", ".join(column.sql for column in table.columns)
    return f"SELECT {number << ROW_BITS}::BIGINT + row_number() OVER () - 1 AS record, {cells} FROM cells"


@dataclass(frozen=True)
class FileSet:
    """The files' common `columns`, each of a type that holds the cells of all."""

    name: str
    files: tuple[File, ...]
    columns: tuple[TableColumn, ...]

    @classmethod
    def of(cls, name: str, files: list[File], database: Database) -> Self:
        if not any(file.n_rows for file in files):
            raise DataError("the table has no data rows", place=name)
        filled = [file for file in files if file.n_rows]
        untyped = cls(name, tuple(files), filled[0].columns)
        # DuckDB finds the common types, as those of a union with a row of typed NULLs for each file.
        types = {tuple(column.type for column in untyped._matching(file)) for file in filled}
        nulls = (", ".join(f"NULL::{kind}" for kind in row) for row in sorted(types))
        query = f"DESCRIBE SELECT {' UNION ALL SELECT '.join(nulls)}"
        pairs = zip(untyped.columns, database.connection.execute(query).fetchall(), strict=True)
        return replace(untyped, columns=tuple(replace(column, type=row[1]) for column, row in pairs))

    def _matching(self, file: File) -> list[TableColumn]:
        """A file's columns in the common order."""
        for spelled in (str, normalise_name):
            wanted = [spelled(column.name) for column in self.columns]
            given = [spelled(column.name) for column in file.columns]
            if given == wanted:
                return list(file.columns)
            if sorted(given) == sorted(set(wanted)) == sorted(wanted):
                by_name = dict(zip(given, file.columns, strict=True))
                return [by_name[name] for name in wanted]
        cause = (
            f"the columns are {list_names(file.columns)}, but the first file has {list_names(self.columns)}"
        )
        raise DataError(cause, place=file.name)

    def require_same_type(self, by: TableColumn) -> None:
        """Refuse a key that is text in only some files: 7, 7.0 and 007 would then divide one sequence."""
        if by.type != "VARCHAR":
            return
        for file in self.files:
            if file.n_rows and self._matching(file)[self.columns.index(by)].type != "VARCHAR":
                cause = f"the column {by.name!r} is not text here, but is in other files; save them all alike"
                raise DataError(cause, place=file.name)

    def selecting(self, file: File, kept: Collection[TableColumn]) -> str:
        """SQL that selects, from a file's own columns, the record and those `kept` of the common ones."""
        pairs = zip(self._matching(file), self.columns, strict=True)
        wanted = set(kept)
        cells = [f"{own.sql}::{common.type} AS {common.sql}" for own, common in pairs if common in wanted]
        return f"SELECT record, {', '.join(cells)}"

    @property
    def n_rows(self) -> int:
        return sum(file.n_rows for file in self.files)

    @property
    def separator(self) -> str:
        """Semicolons make the reader more wary of marks in numbers, so one file with them is enough."""
        separators = [file.separator for file in self.files]
        return ";" if ";" in separators else separators[0]

    def head(self) -> dict[int, int]:
        """How many rows to take from each of the first files, to choose defaults by."""
        counts, wanted = {}, max(_HEAD_CELLS // len(self.columns), 1000)
        for number, file in enumerate(self.files):
            if count := min(file.n_rows, wanted):
                counts[number], wanted = count, wanted - count
        return counts

    def table(self, database: Database, kept: Collection[TableColumn]) -> Table:
        """The rows that the database's `cells` now holds, as a table with the `kept` columns."""
        columns = tuple(filter(set(kept).__contains__, self.columns))
        return _PartitionTable(
            self.name, columns, database, self.row_in_file, self.separator, files=self.files
        )

    def row_in_file(self, record: int) -> int:
        """The number that a spreadsheet shows. It takes a reading of the file, so it is for messages."""
        number, row = origin(record)
        file = self.files[number]
        if file.path == STANDARD_INPUT:  # which cannot be read again
            return row + 1
        with (
            open_bounded([file.path]) as database,
            loaded(database, file.path, file.name, file.asked) as table,
        ):
            return table.row_number(row)


@dataclass(frozen=True)
class _PartitionTable(Table):
    """Rows from several files. Each record holds the number of a file, and of a data row in it."""

    files: tuple[File, ...] = field(kw_only=True)

    @property
    def file_column(self) -> TableColumn | None:
        return FILE if len(self.files) > 1 else None

    @property
    def file_names(self) -> list[str]:
        return [file.name for file in self.files]

    def place(self, row: int, column: TableColumn | None = None) -> str:
        file = self._file_of(row)
        name = f"{file.name}, not counting headers" if file.path == STANDARD_INPUT else file.name
        place = f"{name}, row {self.row_number(row)}"
        return f"{place}, column {column.name!r}" if column else place

    def row_name(self, row: int) -> str:
        name = super().row_name(row)
        return f"{name} of {self._file_of(row).name}" if len(self.files) > 1 else name

    def data_rows(self, rows: Array) -> Array:
        return self.array(f"record % {1 << ROW_BITS} + 1").filled()[rows]

    def _file_of(self, row: int) -> File:
        return self.files[origin(self._at(row, "record"))[0]]


def sequence_key(by: Sequence[TableColumn]) -> str:
    """SQL for a number that a sequence's rows share; NULL for an empty cell.

    It only chooses a partition, in which the reader tells sequences apart, so two may have the same.
    """
    cells = [joined_text([column]) if column.type == "VARCHAR" else column.sql for column in by]
    are_filled = (f"{column.text if column.type == 'VARCHAR' else column.sql} NOT NULL" for column in by)
    return f"CASE WHEN {' AND '.join(are_filled)} THEN hash({', '.join(cells)}) END"


def distinct_hashes(columns: Sequence[TableColumn], rows: str) -> str:
    """SQL for a `key` for each distinct set of cells that the SQL `rows` have in these columns."""
    return f"""SELECT DISTINCT hash(cells) AS key
        FROM (SELECT {joined_text(columns)} AS cells FROM ({rows})) WHERE cells NOT NULL"""
