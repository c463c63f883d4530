"""Check a command's outputs before its work begins."""

import os
from collections.abc import Sequence
from pathlib import Path

from sojourn.common.atomic import PathLike, check_outputs
from sojourn.common.standard_input import STANDARD_INPUT
from sojourn.errors import SojournError

_STANDARD_OUTPUT = Path("-")
_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check(*written: Path | None, reads: Sequence[PathLike | None], plot: Path | None = None) -> None:
    """Refuse an output or `plot` that cannot be written, or would replace another or a file in `reads`."""
    if _STANDARD_OUTPUT in written:
        raise SojournError("this output cannot go to standard output; give the name of a file")
    if plot and plot.suffix.lower() not in _PICTURE_SUFFIXES:
        raise SojournError(f"--plot {plot}: the name must end in one of {', '.join(_PICTURE_SUFFIXES)}")
    # Standard input may be a file that the shell has opened.
    check_outputs([*written, plot], ["/dev/stdin" if str(path) == STANDARD_INPUT else path for path in reads])


def check_folder(path: Path) -> None:
    """Refuse a name for a folder of outputs, unless it is free or that of an empty folder."""
    if path.exists() and not (path.is_dir() and not os.listdir(path)):
        raise SojournError(f"{path} is to be a folder of Parquet files, but is in use; choose another name")


def destination(
    output: Path | None, *, reads: Sequence[PathLike | None], plot: Path | None = None
) -> Path | None:
    """`check` an output that may be standard output, which is given as `-` or None and returned as None."""
    path = None if output == _STANDARD_OUTPUT else output
    check(path, reads=reads, plot=plot)
    return path
