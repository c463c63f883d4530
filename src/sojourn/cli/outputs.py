"""Check a command's outputs before its work begins."""

from pathlib import Path

from sojourn.common.atomic import check_outputs
from sojourn.errors import SojournError

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check(
    output: Path | None, plot: Path | None = None, *, data: str | None = None, model: Path | None = None
) -> None:
    if output == Path("-"):
        raise SojournError("this output cannot go to standard output; give -o the name of a file")
    if plot and plot.suffix.lower() not in _PICTURE_SUFFIXES:
        raise SojournError(f"--plot {plot}: the name must end in one of {', '.join(_PICTURE_SUFFIXES)}")
    # Standard input may be a file that the shell has opened.
    check_outputs([output, plot], ["/dev/stdin" if data == "-" else data, model])


def destination(output: Path | None) -> Path | None:
    """None stands for standard output, as does `-`."""
    return None if output == Path("-") else output
