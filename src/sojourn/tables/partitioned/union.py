"""Several files as one table, and any selection of its rows as a `Table` that names their files."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from sojourn.errors import DataError
from sojourn.partitions.dask_shuffle import ROW_BITS, origin
from sojourn.tables.database import Database
from sojourn.tables.open import STANDARD_INPUT
from sojourn.tables.partitioned.glob import loaded, open_bounded
from sojourn.tables.table import Column, Table, list_names, normalise_name

HEAD_CELLS = 1_000_000


class File(NamedTuple):
    path: str
    name: str
    columns: tuple[Column, ...]
    separator: str
    n_rows: int


def numbered(number: int, table: Table) -> str:
    """SQL for a file's rows, with records that say which file and which of its data rows each is."""
    cells = ", ".join(column.sql for column in table.columns)
    return f"SELECT {number << ROW_BITS}::BIGINT + row_number() OVER () - 1 AS record, {cells} FROM cells"


@dataclass(frozen=True)
class Union:
    """The files' common `columns`, each of a type that holds the cells of all."""

    name: str
    files: tuple[File, ...]
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, name: str, files: list[File], database: Database) -> Self:
        if not any(file.n_rows for file in files):
            raise DataError("the table has no data rows", place=name)
        union = cls(name, tuple(files), next(file for file in files if file.n_rows).columns)
        kinds = {tuple(own.type for own in union._matching(file)) for file in files if file.n_rows}
        rows = (", ".join(f"NULL::{kind}" for kind in own) for own in sorted(kinds))
        described = database.connection.execute(
            f"DESCRIBE SELECT {' UNION ALL SELECT '.join(rows)}"
        ).fetchall()
        pairs = zip(union.columns, described, strict=True)
        return replace(union, columns=tuple(replace(column, type=row[1]) for column, row in pairs))

    def _matching(self, file: File) -> list[Column]:
        """A file's columns in the common order."""
        for spelled in (str, normalise_name):
            wanted, given = ([spelled(own.name) for own in all_] for all_ in (self.columns, file.columns))
            if given == wanted:
                return list(file.columns)
            if sorted(given) == sorted(set(wanted)) == sorted(wanted):
                return [file.columns[given.index(name)] for name in wanted]
        cause = (
            f"the columns are {list_names(file.columns)}, but the first file has {list_names(self.columns)}"
        )
        raise DataError(cause, place=file.name)

    def require_alike(self, by: Column) -> None:
        """As text, the numbers 7 and 7.0 would not match each other, nor 007, and divide a sequence."""
        for file in self.files:
            if file.n_rows and by.type == "VARCHAR" != self._matching(file)[self.columns.index(by)].type:
                cause = f"the column {by.name!r} is not text here, but is in other files; save them all alike"
                raise DataError(cause, place=file.name)

    def selecting(self, file: File, kept: Collection[Column]) -> str:
        """SQL that selects, from a file's own columns, the record and those `kept` of the common ones."""
        pairs = zip(self._matching(file), self.columns, strict=True)
        cells = [f"{own.sql}::{common.type} AS {common.sql}" for own, common in pairs if common in kept]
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
        counts, wanted = {}, max(HEAD_CELLS // len(self.columns), 1000)
        for number, file in enumerate(self.files):
            if count := min(file.n_rows, wanted):
                counts[number], wanted = count, wanted - count
        return counts

    def table(self, database: Database, kept: Collection[Column]) -> Table:
        """Whichever rows `cells` now holds."""
        columns = tuple(column for column in self.columns if column in kept)
        return _Selection(self.name, columns, database, int, self.separator, files=self.files)


@dataclass(frozen=True)
class _Selection(Table):
    files: tuple[File, ...] = field(kw_only=True)

    def place(self, row: int, column: Column | None = None) -> str:
        name, number = self._found(row)
        return f"{name}, row {number}" + (f", column {column.name!r}" if column else "")

    def row_number(self, row: int) -> Any:
        name, number = self._found(row)
        return f"{number} of {name}" if len(self.files) > 1 else number

    def _found(self, row: int) -> tuple[str, int]:
        """The file is read again for the number that a spreadsheet shows, which only a message needs."""
        number, own = origin(self._at(row, "record"))
        file = self.files[number]
        if file.path == STANDARD_INPUT:
            return f"{file.name}, not counting headers", own + 1
        with open_bounded([file.path]) as database, loaded(database, file.path, file.name) as table:
            return file.name, table.row_number(own)


def sequence_key(by: Column) -> str:
    """SQL for a number that a sequence's rows share; NULL for an empty cell.

    It only chooses a part, in which the reader tells sequences apart, so two may have the same.
    """
    name = f"nfc_normalize({by.text})" if by.type == "VARCHAR" else by.sql
    return f"CASE WHEN {by.text if by.type == 'VARCHAR' else by.sql} NOT NULL THEN hash({name}) END"
