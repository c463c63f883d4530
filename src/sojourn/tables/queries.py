"""The open DuckDB connections, kept where a signal's handler can reach them without loading DuckDB."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

connections: set["DuckDBPyConnection"] = set()


def stop_all() -> None:
    """Interrupt every running query. After a mere exception, DuckDB would wait for its threads to finish."""
    for connection in tuple(connections):
        connection.interrupt()
