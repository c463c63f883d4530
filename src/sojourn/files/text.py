"""The text of a file that may be compressed."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO, Literal, TextIO

from xopen import xopen

from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import STANDARD_INPUT
from sojourn.errors import DataError


def open_bytes(path: PathLike) -> AbstractContextManager[BinaryIO]:
    """A file, or standard input for "-", which is left open."""
    return nullcontext(sys.stdin.buffer) if str(path) == STANDARD_INPUT else open(path, "rb")


@contextmanager
def as_text(
    file: BinaryIO, name: str, errors: Literal["strict", "replace"], newline: str | None = None
) -> Iterator[TextIO]:
    """`file`, decompressed and decoded as UTF-8. `errors` and `newline` are as for `open`.

    Any error in the block is blamed on the file, so do nothing there but read.
    """
    try:
        with xopen(file, "rt", threads=0, encoding="utf-8-sig", errors=errors, newline=newline) as text:
            yield text
    except UnicodeError:
        raise DataError("this is not UTF-8 text", place=name) from None
    except MemoryError:
        raise
    except Exception as error:  # each decompressor that xopen may choose has errors of its own
        raise DataError(f"the file is cut short or damaged: {error}", place=name) from None


def numbered_lines(
    file: BinaryIO, name: str, errors: Literal["strict", "replace"]
) -> Iterator[tuple[int, str]]:
    """Each line's number, from 1, and the line with its own line end."""
    with as_text(file, name, errors, newline="") as text:
        yield from enumerate(text, 1)
