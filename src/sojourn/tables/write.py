"""Write tables: new columns alone, or beside the input's rows."""

import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sojourn.common.atomic import replacing
from sojourn.errors import SojournError
from sojourn.tables.database import Database, identifier, literal
from sojourn.tables.formula_escaping import escape_formula, escape_formula_sql, is_formula_sql
from sojourn.tables.table import Table, TableColumn

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".html", ".zip", ".npy", ".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Labels:
    """A column of text, as indices into `names`; -1 is an empty cell."""

    codes: NDArray[np.integer]
    names: Sequence[str]


@dataclass(frozen=True)
class CopiedColumn:
    """A column copied from these rows of an input column."""

    column: TableColumn
    rows: NDArray[np.integer]


def write_columns(
    database: Database, columns: Mapping[str, NDArray[Any] | Labels | CopiedColumn], path: Path | None
) -> None:
    """Write a new table to `path`, in the format of its suffix, or as CSV to standard output."""
    export(database, [], columns, "added", path, ",")


def write_rows(
    table: Table, rows: NDArray[np.integer], columns: Mapping[str, NDArray[Any] | Labels], path: Path | None
) -> None:
    """Write every row of `table` as it was, with `columns` added to `rows` and left empty in the others."""
    if len(rows) > len(table):
        raise SojournError(f"{table.name}: this command adds columns to a table, so it cannot take FASTA")
    texts = [column.sql for column in table.columns if column.type == "VARCHAR"]
    with_empties = table.database.columns_that_may_match("cells", texts, "cell = ''")
    kept = [  # DuckDB would write '' in quotes
        (column.name, f"nullif({column.sql}, '')" if column.sql in with_empties else column.sql)
        for column in table.columns
    ]
    spread = {name: _spread(column, rows, len(table)) for name, column in columns.items()}
    export(table.database, kept, spread, "cells POSITIONAL JOIN added", path, table.separator)


def _spread(column: NDArray[Any] | Labels, rows: NDArray[np.integer], length: int) -> NDArray[Any] | Labels:
    """A column of `length` cells, with these values at `rows` and the others empty."""
    if isinstance(column, Labels):
        codes = np.full(length, -1)
        codes[rows] = column.codes
        return Labels(codes, column.names)
    values = np.full(length, np.nan)
    values[rows] = column
    return values


def export(
    database: Database,
    kept: list[tuple[str, str]],
    added: Mapping[str, NDArray[Any] | Labels | CopiedColumn],
    source: str,
    path: Path | None,
    separator: str,
) -> None:
    """Write the `kept` columns, each a name and SQL over `source`, and then the `added` ones.

    Unless the file is Parquet, names and text that a spreadsheet would run are escaped.
    """
    is_parquet, options = _output_format(path, separator)
    selected = kept + _register_added(database, added)
    names = distinct_names([name for name, _ in selected])
    cells = ", ".join(f"{sql} AS out{i}" for i, (_, sql) in enumerate(selected))
    rows = f"(SELECT {cells} FROM {source})"
    if is_parquet:
        columns = [f"out{i} AS {identifier(name)}" for i, name in enumerate(names)]
    else:
        escaped = zip(_escaped_columns(database, rows), map(escape_formula, names), strict=True)
        columns = [f"{sql} AS {identifier(name)}" for sql, name in escaped]
    result = database.scratch / "output"
    query = f"SELECT {', '.join(columns)} FROM {rows}"
    database.connection.execute(f"COPY ({query}) TO {literal(str(result))} ({options})")
    _deliver(result, path)


def _output_format(path: Path | None, separator: str) -> tuple[bool, str]:
    """Whether the suffix asks for Parquet, and the options of DuckDB's COPY for it."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]] if path else []
    last = suffixes[-1] if suffixes else ""
    if last in _NOT_WRITTEN:
        raise SojournError(f"{path}: tables are written as .csv, .tsv, .csv.gz or .parquet, not {last}")
    if last == ".parquet":
        return True, "FORMAT parquet"
    if ".tsv" in suffixes:
        separator = "\t"
    elif ".csv" in suffixes and separator == "\t":
        separator = ","
    compression = "gzip" if last == ".gz" else "none"
    return False, f"FORMAT csv, DELIMITER {literal(separator)}, COMPRESSION {compression}"


def _register_added(
    database: Database, added: Mapping[str, NDArray[Any] | Labels | CopiedColumn]
) -> list[tuple[str, str]]:
    """Show the arrays to the database as the table `added`. Returns each column's name and SQL."""
    arrays, selected = {}, []
    for i, (name, column) in enumerate(added.items()):
        if isinstance(column, Labels):
            labels = ", ".join(map(literal, column.names))
            arrays[f"n{i}"], sql = column.codes + 1, f"[{labels}][n{i}]"
        elif isinstance(column, CopiedColumn):
            cells = f"(SELECT list({column.column.sql} ORDER BY record) FROM cells)"
            arrays[f"n{i}"], sql = column.rows + 1, f"{cells}[n{i}]"
        else:
            arrays[f"n{i}"], sql = np.ascontiguousarray(column), f"n{i}"
        selected.append((name, sql))
    if arrays:
        database.connection.register("added", arrays)
    return selected


def _escaped_columns(database: Database, rows: str) -> list[str]:
    """SQL for each column of the source `rows`, with formulas in its text escaped."""
    described = database.connection.execute(f"DESCRIBE {rows}").fetchall()
    texts = [sql for sql, kind, *_ in described if kind == "VARCHAR"]
    unsafe = database.columns_that_may_match(rows, texts, is_formula_sql("cell"))
    unsafe |= {sql for sql, kind, *_ in described if kind in ("BLOB", "JSON")}
    return [escape_formula_sql(f"{sql}::VARCHAR") if sql in unsafe else sql for sql, *_ in described]


def distinct_names(names: list[str]) -> list[str]:
    """The names, with a number added to any that repeats in either letter case, and a warning."""
    distinct: dict[str, str] = {}
    for name in names:
        unique, copies = name, 1
        while unique.casefold() in distinct:
            copies += 1
            unique = f"{name}_{copies}"
        if unique != name:
            warnings.warn(f"there is already a column {name!r}, so the next is {unique!r}", stacklevel=2)
        distinct[unique.casefold()] = unique
    return list(distinct.values())


def _deliver(result: Path, path: Path | None) -> None:
    """Copy a finished file from the scratch folder to `path`, atomically, or to standard output."""
    if path is None:
        sys.stdout.flush()
        with result.open("rb") as source:
            shutil.copyfileobj(source, sys.stdout.buffer)
    else:
        with replacing(path) as temporary:
            shutil.copyfile(result, temporary)
