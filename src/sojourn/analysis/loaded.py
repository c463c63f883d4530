"""Data for the analyses that need all the rows at once."""

from typing import Any

from sojourn.engine.placing import comes_in_parts
from sojourn.errors import SojournError
from sojourn.sequences import Sequences


def in_memory(x: Any, purpose: str) -> Sequences:
    if comes_in_parts(x):
        raise SojournError(f"{purpose} needs the data in memory, not a source that is read in parts")
    return Sequences.of(x)
