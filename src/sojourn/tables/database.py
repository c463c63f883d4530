"""A private DuckDB database that can reach only a scratch folder and the files that it was opened for."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from sojourn.engine.cpu.pool import THREAD_LIMIT
from sojourn.tables import queries

_FEW_COLUMNS = 100


@dataclass(frozen=True)
class Database:
    """A connection, its scratch folder, and the real paths of the other files that it may read."""

    connection: duckdb.DuckDBPyConnection
    scratch: Path
    files: frozenset[str]

    def columns_that_may_match(self, source: str, columns: Sequence[str], condition: str) -> set[str]:
        """Text columns of an SQL source, among them all that have a `cell` that meets the SQL condition.

        DuckDB takes seconds to plan a query with a CASE for each of a thousand columns. So many columns are
        first screened, with one expression for all. A few are not worth that pass, and are all returned.
        """
        if len(columns) <= _FEW_COLUMNS:
            return set(columns)
        names = ", ".join(columns)
        query = f"""SELECT DISTINCT name FROM (SELECT {names} FROM {source})
            UNPIVOT INCLUDE NULLS (cell FOR name IN ({names})) WHERE {condition}"""
        return {name for (name,) in self.connection.execute(query).fetchall()}


@contextmanager
def open_database(most_threads: int | None = None, files: Iterable[str] = ()) -> Iterator[Database]:
    """A database that may read those of `files` that DuckDB can open by name. None can be added later."""
    allowed = frozenset(filter(_opens_by_name, map(os.path.realpath, files)))
    with tempfile.TemporaryDirectory(prefix="sojourn-") as scratch, connect(most_threads) as connection:
        connection.execute(f"""
            SET autoinstall_known_extensions = false;
            SET autoload_known_extensions = false;
            SET python_enable_replacements = false;
            SET enable_progress_bar = false;
            SET checkpoint_threshold = '1TB';  -- a checkpoint would stop to compress the tables in memory
            SET TimeZone = 'UTC';
            SET temp_directory = {literal(str(Path(scratch, "spill")))};
            SET allowed_directories = [{literal(scratch)}];
            SET allowed_paths = [{", ".join(map(literal, allowed))}];
            SET enable_external_access = false;
        """)
        try:
            yield Database(connection, Path(scratch), allowed)
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(str(error)) from None


def _opens_by_name(real_path: str) -> bool:
    """Whether this is a regular file that DuckDB will not take for a glob. No real path is a URL."""
    is_glob = any(mark in real_path for mark in "*?[")
    return os.path.isfile(real_path) and real_path.isprintable() and not is_glob


@contextmanager
def connect(most_threads: int | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that keeps to the limit on threads, and whose queries a signal can stop."""
    limits = [limit for limit in (most_threads, THREAD_LIMIT) if limit]
    # Without a limit DuckDB counts the cores itself, within a container's quota.
    threads = min(*limits, os.cpu_count() or 1) if limits else None
    with duckdb.connect(config={"threads": threads} if threads else {}) as connection:
        queries.connections.add(connection)
        try:
            yield connection
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # how DuckDB reports a signal
                raise KeyboardInterrupt from None
            raise
        finally:
            queries.connections.discard(connection)


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Text as an SQL column name."""
    return '"' + name.replace('"', '""') + '"'
