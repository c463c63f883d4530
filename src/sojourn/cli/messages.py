"""What the commands print: errors and warnings as one plain line, and JSON that any parser accepts."""

import io
import json
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import typer

from sojourn.errors import SojournError


@contextmanager
def plain_messages() -> Iterator[None]:
    """Typer already handles usage errors and a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may have letters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # pyparsing's to Matplotlib are UserWarnings too
        warnings.showwarning = lambda message, *_, **__: typer.echo(f"warning: {message}", err=True)
        try:
            yield
        except SojournError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        except MemoryError:
            _fail("out of memory; use fewer rows, columns or states")


def _fail(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    sys.exit(1)


def print_json(fields: Mapping[str, Any]) -> None:
    """Arrays become lists. JSON has no infinity, so a number that is not finite becomes null."""
    typer.echo(json.dumps(_plain(fields), indent=2, allow_nan=False))


def as_records(table: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Columns by name, as a list of rows for JSON."""
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # an array, told without loading NumPy
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
