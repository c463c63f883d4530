"""Write lines of text, whole or not at all."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from xopen import xopen

from sojourn.common.atomic import PathLike, replacing


@contextmanager
def writing(path: PathLike | None) -> Iterator[TextIO]:
    """A text file that appears only once whole, or standard output. A name ending in .gz is compressed."""
    if path is None:
        yield sys.stdout
        return
    with (
        replacing(path) as temporary,
        xopen(temporary, "wt", threads=0, encoding="utf-8", newline="\n") as file,
    ):
        yield file


def write_lines(lines: Iterable[str], path: PathLike | None) -> None:
    """Add the line ends, and write as `writing` does."""
    with writing(path) as file:
        file.writelines(f"{line}\n" for line in lines)
