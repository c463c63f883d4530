"""FASTA files, plain or compressed.

`pieces` finds the records, whatever their letters are. DNA is read here, a record at a time at a byte a base;
`proteins.py` and `alignments.py` read the other kinds.
"""

import os
import re
import string
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import STANDARD_INPUT, input_name
from sojourn.errors import DataError
from sojourn.files.text import as_text, open_bytes

BASES = ("A", "C", "G", "T")
UNKNOWN_BASE = len(BASES)

_SUFFIXES = (".fa", ".fasta", ".fna", ".fas", ".ffn", ".fsa")
_COMPRESSED = ("", ".gz", ".bgz", ".bz2", ".xz")
_KNOWN, _AMBIGUOUS, _GAPS = b"ACGTUacgtu", b"RYKMBVDHSWrykmbvdhsw", b"NXnx-"
_LETTERS = _KNOWN + _AMBIGUOUS + _GAPS
_BASE_CODES = bytes.maketrans(
    _LETTERS, bytes([0, 1, 2, 3, 3] * 2).ljust(len(_LETTERS), bytes([UNKNOWN_BASE]))
)
_COMPLEMENTS = bytes.maketrans(_KNOWN + _AMBIGUOUS, b"TGCAAtgcaa" + b"YRMKVBHDSWyrmkvbhdsw")
_IS_GAP = bytes(letter in _GAPS for letter in range(256))
_READ_SIZE, _LONGEST_HEADER = 1 << 22, 1 << 20  # in characters
_COMPARED_AT_ONCE = 4096
_HEADER, _COMMENT = re.compile(r"\n[ \t]*>(.*)"), re.compile(r"\n[ \t]*#.*")


@dataclass(frozen=True)
class Record:
    """A named sequence of DNA.

    Args:
        name: In a file, the first word of the header.
        letters: The sequence as it is written, in either case.

    Examples:
        >>> Record("demo", b"AAcgN").reverse_complement()
        Record(name='demo', letters=b'NcgTT')
    """

    name: str
    letters: bytes | bytearray

    def __post_init__(self) -> None:
        if not isinstance(self.letters, bytes | bytearray):
            kind = type(self.letters).__name__
            raise DataError(
                f"the letters must be bytes, such as b'ACGT', not {kind}", place=f"record {self.name!r}"
            )

    def __len__(self) -> int:
        return len(self.letters)

    def part(self, start: int, stop: int) -> "Record":
        """The bases from `start` to `stop - 1`, under the same name."""
        return Record(self.name, self.letters[start:stop])

    def reverse_complement(self) -> "Record":
        """The other strand, with each base's letter case kept."""
        return Record(self.name, self.letters[::-1].translate(_COMPLEMENTS))

    def is_second_strand(self) -> bool:
        """Whether the other strand comes first in the alphabet.

        A job that always reads the first gives mirrored results for a reverse complement, even in its ties.
        """
        for rows in slices(len(self), _COMPARED_AT_ONCE):
            mirrored = self.part(len(self) - rows.stop, len(self) - rows.start).reverse_complement()
            ours, theirs = self.part(rows.start, rows.stop).bases().tobytes(), mirrored.bases().tobytes()
            if ours != theirs:
                return ours > theirs
        return False

    def bases(self, skip_gaps: bool = False) -> Array:
        """uint8 positions in BASES, whatever the case. U is T; N and the IUPAC codes are UNKNOWN_BASE."""
        return np.frombuffer(self.letters.translate(_BASE_CODES, _GAPS if skip_gaps else b""), np.uint8)

    def gaps(self) -> Array:
        """True where nothing is known of a base: N, and X or - for the same."""
        return np.frombuffer(self.letters.translate(_IS_GAP), bool)


def is_fasta(path: PathLike) -> bool:
    """Whether a name, such as genome.fa.gz, is that of a FASTA file."""
    endings = tuple(suffix + more for suffix in _SUFFIXES for more in _COMPRESSED)
    return os.fspath(path).lower().endswith(endings)


def read_records(path: PathLike, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Record]:
    r"""Read a FASTA file, a record at a time.

    Args:
        path: A file, which may be compressed, or "-" for standard input.
        on_read: Called now and then with the share of the file that has been read.

    Returns:
        An iterator of the records. One with no bases is passed over with a warning.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.fa").write_text(">one first\nACGT\nAC\n>two\nNN\n")
        >>> [(record.name, len(record)) for record in read_records("demo.fa")]
        [('one', 6), ('two', 2)]
    """
    title = input_name(path)
    name, letters = "", bytearray()
    for piece in pieces(blocks(path, on_read), title):
        letters += _checked(piece.continued, len(letters), f"{title}, record {name!r}")
        for header, body in zip(piece.headers, piece.bodies, strict=True):
            if letters:
                yield Record(name, letters)
            elif name:
                warnings.warn(f"{title}: record {name!r} has no bases", stacklevel=2)
            name = header.split()[0]
            letters = bytearray(_checked(body, 0, f"{title}, record {name!r}"))
        if piece.may_be_cut and letters:
            warn_of_cut(title, name, f"base {len(letters):,}")
    if not letters:
        raise DataError(f"the last record, {name!r}, has no bases: the file may be cut short", place=title)
    yield Record(name, letters)


class Piece(NamedTuple):
    """The records that begin in one block of text. The last may go on in the next piece."""

    continued: str
    """The lines before the first header, which belong to an earlier record."""
    headers: list[str]
    """Each without its ">", and not blank."""
    bodies: list[str]
    """The lines under each header, unchecked."""
    may_be_cut: bool = False
    """True in an extra, empty piece after a file that ends in mid-line."""


def blocks(path: PathLike, on_read: Callable[[float], None] = lambda _: None) -> Iterator[str]:
    """The text of a file, a few megabytes of whole lines at a time. `on_read` is told the share read."""
    with open_bytes(path) as file:
        size = 0 if os.fspath(path) == STANDARD_INPUT else os.path.getsize(path)
        for text in _texts(file, input_name(path)):
            on_read(file.tell() / size if size else 0.0)
            yield text


def _texts(file: BinaryIO, title: str) -> Iterator[str]:
    with as_text(file, title, errors="replace") as opened:
        while text := opened.read(_READ_SIZE) + opened.readline(_LONGEST_HEADER):
            yield text


def pieces(texts: Iterable[str], title: str) -> Iterator[Piece]:
    """Cut the `blocks` of a FASTA file at its headers, and drop its comments. `title` names the file."""
    count, ending = 0, ""
    for text in texts:
        ending = _last_lines(ending + _last_lines(text))
        continued, *rest = _HEADER.split(_COMMENT.sub("", "\n" + text) if "#" in text else "\n" + text)
        if not count and (opening := continued.strip().replace("\n", "")[:20]):
            raise DataError(f"not a FASTA file: it begins {opening!r}, not with '>'", place=title)
        headers = list(map(str.strip, rest[::2]))
        if not all(headers):
            raise DataError(f"record {count + headers.index('') + 1} has no name after its '>'", place=title)
        count += len(headers)
        yield Piece(continued, headers, rest[1::2])
    if not count:
        raise DataError("the file is empty", place=title)
    if _ends_in_mid_line(ending):
        yield Piece("", [], [], may_be_cut=True)


def warn_of_cut(title: str, name: str, last: str) -> None:
    message = f"{title}: record {name!r} ends in mid-line, after {last}; is the file cut short?"
    warnings.warn(message, stacklevel=3)


def _last_lines(text: str) -> str:
    """What follows the last line end, and the line before it."""
    return text[text.rfind("\n", 0, max(text.rfind("\n"), 0)) + 1 :][-2 * _READ_SIZE - 2 * _LONGEST_HEADER :]


def _ends_in_mid_line(text: str) -> bool:
    """Whether the last line has no line end, and has fewer bases than the line before it.

    A file typed by hand often lacks its last line end, so that alone is no sign of a cut.
    """
    before, last = (line.strip() for line in ("\n" + text).rsplit("\n", 2)[-2:])
    return 0 < len(last) < len(before) and before[0] not in ">#" and last[0] != "#"


def _checked(sequence: str, offset: int, place: str) -> bytes:
    """The letters of some lines, which follow `offset` bases of their record."""
    letters = sequence.encode().translate(None, string.whitespace.encode())
    if strangers := letters.translate(None, _LETTERS):
        position = offset + letters.index(strangers[0]) + 1
        cause = f"{strangers.decode()[0]!r} is not a DNA base or an IUPAC code"
        raise DataError(cause, place=f"{place}, base {position:,}")
    return letters
