"""DNA in FASTA files, plain or compressed, read one record at a time at a byte a base."""

import os
import re
import string
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from sojourn.common.arrays import Array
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
_HEADER_OR_COMMENT = re.compile(r"\n[ \t]*([>#].*)")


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
    with open_bytes(path) as file:
        size = 0 if os.fspath(path) == STANDARD_INPUT else os.path.getsize(path)
        yield from _records(_blocks(file, title), title, lambda: on_read(file.tell() / size if size else 0.0))


def _blocks(file: BinaryIO, title: str) -> Iterator[str]:
    """The text of a file, a few megabytes of whole lines at a time."""
    with as_text(file, title, errors="replace") as opened:
        while text := opened.read(_READ_SIZE) + opened.readline(_LONGEST_HEADER):
            yield text


def _records(texts: Iterable[str], title: str, on_text: Callable[[], None]) -> Iterator[Record]:
    name, letters, count = "", bytearray(), 0
    last_two = ("", "")
    for text in texts:
        on_text()
        last_two = (last_two[1], text)
        continued, *rest = _HEADER_OR_COMMENT.split("\n" + text)
        for line, sequence in [("", continued), *zip(rest[::2], rest[1::2], strict=True)]:
            if line.startswith(">"):
                if letters:
                    yield Record(name, letters)
                elif name:
                    warnings.warn(f"{title}: record {name!r} has no bases", stacklevel=2)
                words, letters, count = line[1:].split(), bytearray(), count + 1
                if not words:
                    raise DataError(f"record {count} has no name after its '>'", place=title)
                name = words[0]
            if name:
                letters += _checked(sequence, len(letters), f"{title}, record {name!r}")
            elif opening := sequence.strip().replace("\n", "")[:20]:
                raise DataError(f"not a FASTA file: it begins {opening!r}, not with '>'", place=title)
    if not letters:
        cause = f"the last record, {name!r}, has no bases: the file may be cut short"
        raise DataError(cause if name else "the file is empty", place=title)
    if _ends_in_mid_line("".join(last_two)):
        warnings.warn(
            f"{title}: record {name!r} ends in mid-line, after base {len(letters):,}; is the file cut short?",
            stacklevel=2,
        )
    yield Record(name, letters)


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
