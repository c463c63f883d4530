"""Write an output whole or not at all, and never over an input."""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sojourn.errors import SojournError

PathLike = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # in a row, as in Linux


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, which replaces `path` on success and is removed on failure.

    The temporary name ends as `path` does, for writers that choose a format by suffix.
    A device or a pipe, such as /dev/stdout, cannot be replaced, so on success it is sent the contents.
    """
    path = Path(path)
    check_writable(path)
    suffixes = "".join(path.suffixes[-2:])
    if _is_stream(path):
        with tempfile.TemporaryDirectory(prefix="sojourn-") as folder:
            temporary = Path(folder, f"output{suffixes}")
            yield temporary
            _send(temporary, path)
        return
    target = path.resolve()  # a link keeps pointing at the new contents
    temporary = target.with_name(f".{secrets.token_hex(6)}{suffixes}")
    try:
        temporary.touch(exist_ok=False)  # unlike tempfile, this gives the ordinary permissions
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _send(contents: Path, stream: Path) -> None:
    """Add to a stream. Opening /dev/stdout anew would lose the shell's position in a redirected file."""
    sys.stdout.flush()  # what was printed before comes first
    number = _own_descriptor(stream)
    with (
        contents.open("rb") as source,
        stream.open("ab") if number is None else open(number, "wb", closefd=False) as destination,
    ):
        shutil.copyfileobj(source, destination)


def check_writable(path: PathLike) -> None:
    """Raise the OSError that writing would, so that a caller can fail before long work."""
    path = Path(path)
    if (number := _own_descriptor(path)) is not None:
        try:
            os.write(number, b"")  # fails if it is closed, or open only for reading
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
    if _is_stream(path):
        return
    target = path.resolve()
    if target.is_dir():
        code = errno.EISDIR
    elif not target.parent.is_dir():
        code = errno.ENOENT
    elif not all(os.access(needed, os.W_OK) for needed in (target.parent, target) if needed.exists()):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), str(path))


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output that cannot be written, is an input by any name, or is another output."""
    taken = [(Path(path), "the input") for path in inputs if path is not None]
    for output in (Path(path) for path in outputs if path is not None):
        check_writable(output)
        if _is_stream(output) and not output.is_file():  # /dev/stdout may be redirected to an input
            continue
        for other, role in taken:
            if _same_file(output, other):
                raise SojournError(f"the output {output} would overwrite {role} {other}; choose another name")
        if not _is_stream(output):
            taken.append((output, "the other output"))


def _is_stream(path: Path) -> bool:
    """Whether a path names a device, a pipe or a file descriptor."""
    # /dev/stdout resolves to an ordinary file when the shell has redirected it to one.
    return _descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def _descriptor(path: Path) -> re.Match[str] | None:
    """The file descriptor that a path names, itself or through links such as /dev/stdout."""
    for _ in range(_MOST_LINKS):
        path = path.parent.resolve() / path.name
        found = _DESCRIPTOR.fullmatch(str(path))
        if found or not path.is_symlink():
            return found
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def _own_descriptor(path: Path) -> int | None:
    """The number of the descriptor that a path names, if it is one of this process."""
    found = _descriptor(path)
    return int(found["number"]) if found and found["process"] in (None, str(os.getpid())) else None


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
