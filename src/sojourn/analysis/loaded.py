"""Data for the analyses that need all the rows at once."""

from typing import Any

from sojourn import frames
from sojourn.engine.parts import Parts
from sojourn.engine.source import is_source
from sojourn.errors import SojournError
from sojourn.sequences import Sequences


def in_memory(x: Any, purpose: str) -> Sequences:
    if isinstance(x, Parts) or (not frames.is_dask_frame(x) and is_source(x)):
        raise SojournError(f"{purpose} needs the data in memory, not a source that is read in parts")
    return Sequences.of(x)
