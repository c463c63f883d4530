"""The forms in which the functions of this package take proteins."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import TypeAlias

from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import input_name
from sojourn.files.proteins import Proteins, read_proteins

ProteinData: TypeAlias = PathLike | Mapping[str, str] | Iterable[str] | Proteins | Iterable[Proteins]
"""A FASTA file's path; strings by name, or in a list; or `Proteins`, in one batch or several."""


def batches_of(given: ProteinData, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Proteins]:
    """The proteins in batches, none of them empty."""
    if isinstance(given, str | os.PathLike):
        return read_proteins(given, on_read)
    if isinstance(given, Proteins | Mapping):
        return filter(None, [given if isinstance(given, Proteins) else Proteins.of(given)])
    items = iter(given)
    if (first := next(items, None)) is None:
        return iter(())
    every = chain([first], items)
    return filter(None, every if isinstance(first, Proteins) else [Proteins.of(every)])  # type: ignore[arg-type]


def title_of(given: ProteinData) -> str:
    """What messages call them."""
    return input_name(given) if isinstance(given, str | os.PathLike) else "the proteins"
