"""A private DuckDB database that can reach one scratch folder and nothing else."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from sojourn.engine.cpu.pool import THREAD_LIMIT
from sojourn.tables import queries


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    scratch: Path


@contextmanager
def open_database(most_threads: int | None = None) -> Iterator[Database]:
    """Files pass through the scratch folder, so no name is ever taken for a URL or a glob."""
    with tempfile.TemporaryDirectory(prefix="sojourn-") as scratch, connect(most_threads) as connection:
        connection.execute(f"""
            SET autoinstall_known_extensions = false;
            SET autoload_known_extensions = false;
            SET python_enable_replacements = false;
            SET enable_progress_bar = false;
            SET TimeZone = 'UTC';
            SET temp_directory = {literal(str(Path(scratch, "spill")))};
            SET allowed_directories = [{literal(scratch)}];
            SET enable_external_access = false;
        """)
        try:
            yield Database(connection, Path(scratch))
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(str(error)) from None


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
