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
_TEXT_TYPES = ("VARCHAR", "BLOB", "JSON")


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
    spread = {name: _spread(column, rows, len(table)) for name, column in columns.items()}
    export(table.database, table.columns, spread, "cells POSITIONAL JOIN added", path, table.separator)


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
    kept: Sequence[TableColumn],
    added: Mapping[str, NDArray[Any] | Labels | CopiedColumn],
    source: str,
    path: Path | None,
    separator: str,
) -> None:
    """Write the `kept` columns of the SQL `source`, and then the `added` ones.

    Unless the file is Parquet, names and text that a spreadsheet would run are escaped.
    """
    is_parquet, options = _output_format(path, separator)
    added_cells = _register_added(database, added, is_parquet)
    # Each query on all the columns of a wide table is slow to plan, so one screen serves both needs.
    texts, needs_care = [column.sql for column in kept if column.type == "VARCHAR"], is_formula_sql("cell")
    plain = set(texts) - database.columns_that_may_match(source, texts, f"cell = '' OR {needs_care}")
    cells = [column.sql if column.sql in plain else _written(column, is_parquet) for column in kept]
    cells += added_cells
    names = distinct_names([*(column.name for column in kept), *added])
    titles = map(identifier, names if is_parquet else map(escape_formula, names))
    result = database.scratch / "output"
    query = f"SELECT {', '.join(map('{} AS {}'.format, cells, titles))} FROM {source}"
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


def _written(column: TableColumn, is_parquet: bool) -> str:
    """SQL for a column's cells as they are to be written."""
    cell = f"nullif({column.sql}, '')" if column.type == "VARCHAR" else column.sql  # '' would get quotes
    return cell if is_parquet or column.type not in _TEXT_TYPES else escape_formula_sql(f"{cell}::VARCHAR")


def _register_added(
    database: Database, added: Mapping[str, NDArray[Any] | Labels | CopiedColumn], is_parquet: bool
) -> list[str]:
    """Show the arrays to the database as the table `added`. Returns each column's SQL."""
    arrays, selected = {}, []
    for i, column in enumerate(added.values()):
        if isinstance(column, Labels):
            labels = ", ".join(literal(name if is_parquet else escape_formula(name)) for name in column.names)
            arrays[f"n{i}"], sql = column.codes + 1, f"[{labels}][n{i}]"
        elif isinstance(column, CopiedColumn):
            cells = f"(SELECT list({_written(column.column, is_parquet)} ORDER BY record) FROM cells)"
            arrays[f"n{i}"], sql = column.rows + 1, f"{cells}[n{i}]"
        else:
            arrays[f"n{i}"], sql = np.ascontiguousarray(column), f"n{i}"
        selected.append(sql)
    if arrays:
        database.connection.register("added", arrays)
    return selected


def distinctly_named(columns: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Pairs of a name and a column, under `distinct_names`."""
    names, cells = zip(*columns, strict=True)
    return dict(zip(distinct_names(list(names)), cells, strict=True))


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
