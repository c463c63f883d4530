"""A private DuckDB database that can reach one scratch folder and nothing else."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    scratch: Path


@contextmanager
def open_database() -> Iterator[Database]:
    """Files pass through the scratch folder, so no name is ever taken for a URL or a glob."""
    with tempfile.TemporaryDirectory(prefix="sojourn-") as scratch, duckdb.connect() as connection:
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
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Text as an SQL column name."""
    return '"' + name.replace('"', '""') + '"'
