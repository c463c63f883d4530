"""Write lines of text, whole or not at all."""

import sys
from collections.abc import Iterable

from xopen import xopen

from sojourn.common.atomic import PathLike, replacing


def write_lines(lines: Iterable[str], path: PathLike | None) -> None:
    """Add the line ends, and write to standard output if there is no path. A name in .gz is compressed."""
    ended = (f"{line}\n" for line in lines)
    if path is None:
        sys.stdout.writelines(ended)
        return
    with replacing(path) as temporary, xopen(temporary, "wt", threads=0, newline="\n") as file:
        file.writelines(ended)
