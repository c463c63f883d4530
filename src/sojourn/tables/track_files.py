"""What sets the text of a genomic track apart from other tables: comments anywhere, or ChromHMM's header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from pathlib import Path
from typing import Self

from sojourn.tables.bins import CHROMOSOME_NAME, bin_names, is_bedgraph
from sojourn.tables.csv_dialect import HEAD_LINES, Dialect
from sojourn.tables.csv_load import holds, open_csv
from sojourn.tables.database import Database, literal
from sojourn.tables.table import Table, TableColumn

CHROMHMM_BIN_SIZE = 200
CELL_TYPE = "cell_type"
_NOT_DATA = re.compile(r"#|track\s.*=|browser [a-z]+ |(track)?\s*$")
_HISTONE_MARK = re.compile(r"(?i)H(2A|2B|3|4)K\d")
_CALLS = ("0", "1", "2")  # absent, present and missing


def without_comments(file: Path, copy: Path) -> Path:
    """A track with its comment, track and browser lines left blank, so that rows keep their numbers.

    It is saved as `copy`. A track with no such lines, or any other text, is returned as it is.
    """
    with file.open(encoding="utf-8") as lines:
        rows = [line.split() for line in islice(filter(_is_row, lines), HEAD_LINES)]
        if not rows or not (bin_names(rows[0]) or is_bedgraph(rows)):
            return file
        lines.seek(0)
        if _is_row(lines.readline()) and not any(
            holds(file, mark) for mark in (b"\n#", b"\ntrack", b"\nbrowser")
        ):
            return file
        lines.seek(0)
        is_top = True
        with copy.open("w", encoding="utf-8", newline="") as target:
            for line in lines:
                if not _NOT_DATA.match(line) or (is_top and _is_header(line, rows[0])):
                    is_top = False
                    target.write(line.removeprefix("#").lstrip(" "))
                else:
                    target.write("\n")
    return copy


def _is_row(line: str) -> bool:
    return not _NOT_DATA.match(line)


def _is_header(comment: str, first_row: list[str]) -> bool:
    """Whether a comment such as `#chrom start end depth` names the columns of the rows below it."""
    names = comment.lstrip("# ").split()
    if not comment.startswith("#") or bin_names(first_row) or any(map(str.isdecimal, names)):
        return False
    if "\t" in comment:
        return comment.strip().count("\t") + 1 == len(first_row) or bool(bin_names(names))
    return len(names) == len(first_row) and bool(bin_names(names))


@dataclass(frozen=True)
class Binarised:
    """The header of one of ChromHMM's binarised files: a cell type and a chromosome, and then the marks."""

    cell_type: str
    chromosome: str
    dialect: Dialect

    @classmethod
    def of(cls, file: Path, name: str) -> Self | None:
        """None for any other text, such as ChromHMM's counts, whose files it names _signal."""
        with file.open(encoding="utf-8") as lines:
            filled = filterfalse(lambda numbered: numbered[1].isspace(), enumerate(lines, start=1))
            top = [(number, line.strip().split("\t")) for number, line in islice(filled, 3)]
        if len(top) < 3 or "_signal" in Path(name).name:
            return None
        (_, title), (n_above, marks), (_, calls) = top
        if len(title) != 2 or not set(calls) <= set(_CALLS) or any(map(str.isdecimal, marks)):
            return None
        # A line such as `Subject 12` above a table of 0 and 1 has the same shape.
        if CHROMOSOME_NAME.match(title[1]) or "_binary" in name or any(map(_HISTONE_MARK.match, marks)):
            return cls(title[0], title[1], Dialect("\t", marks, n_above, len(marks)))
        return None

    @contextmanager
    def open(self, database: Database, file: Path, name: str, folder: Path, bin_size: int) -> Iterator[Table]:
        """As `open_csv`, with each row's bin and cell type ahead of its marks. A 2 becomes an empty cell."""
        with open_csv(database, file, name, folder, dialect=self.dialect) as table:
            checks = [f"{mark.text} NOT IN {_CALLS}" for mark in table.columns]
            counts = table.one(", ".join(f"count_if({check})" for check in checks))
            for mark, check, count in zip(table.columns, checks, counts, strict=True):
                if count:
                    complaint = "is not 0, 1 or, for a missing call, 2"
                    table.reject_any(table.array(check).filled(False), mark, complaint)
            added = {
                TableColumn("chrom", "chrom"): literal(self.chromosome),
                TableColumn("start", "bin_start", "BIGINT"): f"(row_number() OVER () - 1) * {bin_size}",
                TableColumn("end", "bin_end", "BIGINT"): f"row_number() OVER () * {bin_size}",
                TableColumn(CELL_TYPE, "cell_type"): literal(self.cell_type),
            }
            cells = added | {mark: f"nullif({mark.text}, '2')" for mark in table.columns}
            selected = ", ".join(f"{sql} AS {column.sql}" for column, sql in cells.items())
            database.connection.execute(
                f"CREATE OR REPLACE TABLE cells AS SELECT record, {selected} FROM cells"
            )
            yield replace(table, columns=tuple(cells))
