"""Importing the libraries that only an extra installs."""

import importlib
from typing import Any

from sojourn.errors import SojournError


def require(module: str, extra: str) -> Any:
    """The module, or an error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        hint = f"install sojourn with its '{extra}' extra, as in: pip install '.[{extra}]'"
        raise SojournError(f"this needs the package {error.name}; {hint}") from None
