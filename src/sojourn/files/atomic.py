"""Write an output whole or not at all, and never over an input."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sojourn.errors import SojournError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path, which replaces `path` on success and is removed on failure.

    The temporary name ends as `path` does, for writers that choose a format by suffix.
    A device or a pipe, such as /dev/stdout, cannot be replaced, so it is given as it is.
    """
    path = Path(path)
    check_writable(path)
    if _is_stream(path):
        yield path
        return
    target = path.resolve()  # a link keeps pointing at the new contents
    temporary = target.with_name(f".{secrets.token_hex(6)}{''.join(path.suffixes[-2:])}")
    try:
        temporary.touch(exist_ok=False)  # unlike tempfile, this gives the ordinary permissions
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Raise the OSError that writing would, so that a caller can fail before long work."""
    path = Path(path)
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
        if _is_stream(output):
            continue
        for other, role in taken:
            if _same_file(output, other):
                raise SojournError(f"the output {output} would overwrite {role} {other}; choose another name")
        taken.append((output, "the other output"))


def _is_stream(path: Path) -> bool:
    # /dev/stdout resolves to an ordinary file when the shell has redirected it to one.
    absolute = path.absolute()
    is_descriptor = absolute.parent == Path("/dev/fd") or str(absolute) in ("/dev/stdout", "/dev/stderr")
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
