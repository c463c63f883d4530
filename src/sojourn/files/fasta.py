"""DNA in FASTA files, plain or compressed, read one record at a time at a byte a base."""

import io
import lzma
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO, TextIO

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.common.extras import require
from sojourn.errors import DataError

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
_BLOCK, _LONGEST_HEADER = 1 << 22, 1 << 20  # in characters


@dataclass(frozen=True)
class Record:
    """`name` is the first word of the header, and `letters` the sequence as written."""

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
        return Record(self.name, self.letters[start:stop])

    def reverse_complement(self) -> "Record":
        return Record(self.name, self.letters[::-1].translate(_COMPLEMENTS))

    def bases(self) -> Array:
        """uint8 positions in BASES, whatever the case. U is T; N and the IUPAC codes are UNKNOWN_BASE."""
        return np.frombuffer(self.letters.translate(_BASE_CODES), np.uint8)

    def gaps(self) -> Array:
        """True where nothing is known of a base: N, and X or - for the same."""
        return np.frombuffer(self.letters.translate(_IS_GAP), bool)


def is_fasta(path: PathLike) -> bool:
    """Whether a name, such as genome.fa.gz, is that of a FASTA file."""
    endings = tuple(suffix + more for suffix in _SUFFIXES for more in _COMPRESSED)
    return os.fspath(path).lower().endswith(endings)


def read_records(path: PathLike, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Record]:
    """The records that hold bases; `-` is standard input. `on_read` is told the share of the file read."""
    is_piped = os.fspath(path) == "-"
    title = "standard input" if is_piped else os.fspath(path)
    with nullcontext(sys.stdin.buffer) if is_piped else open(path, "rb") as file:
        size = 0 if is_piped else os.path.getsize(path)
        with open_text(file, title) as text:
            yield from _records(_pieces(text, lambda: on_read(file.tell() / size if size else 0.0)), title)


@contextmanager
def open_text(file: BinaryIO, title: str) -> Iterator[TextIO]:
    """The text of a file that may be compressed."""
    xopen = require("xopen", "genome").xopen
    try:
        with xopen(file, "rt", threads=0, encoding="utf-8-sig", errors="replace") as text:
            yield text
    except _decompressor_errors() as error:
        raise DataError(f"the file is cut short or damaged: {error}", place=title) from None


def _decompressor_errors() -> tuple[type[Exception], ...]:
    """Each library has its own, and xopen prefers isal or zlib-ng to zlib where they are installed."""
    modules = (sys.modules.get(name) for name in ("isal.isal_zlib", "zlib_ng.zlib_ng"))
    return EOFError, OSError, lzma.LZMAError, zlib.error, *(module.error for module in modules if module)


def _pieces(text: TextIO, on_block: Callable[[], None]) -> Iterator[tuple[str, str]]:
    """Headers, each with a leading >, and sequences. An empty header continues the record before.

    dnaio keeps all of a record's lines, three times its size, so it is given a block at a time.
    """
    dnaio = require("dnaio", "genome")
    while block := text.read(_BLOCK) + text.readline(_LONGEST_HEADER):
        on_block()
        lines = io.BytesIO(b">\n" + block.encode())
        (_, rest, _), *begun = dnaio.FastaReader(lines, sequence_class=lambda *fields: fields)
        yield "", rest
        yield from ((f">{header}", sequence) for header, sequence, _ in begun)


def _records(pieces: Iterator[tuple[str, str]], title: str) -> Iterator[Record]:
    name, letters, count = "", bytearray(), 0
    for header, sequence in pieces:
        if header:
            if letters:
                yield Record(name, letters)
            elif name:
                warnings.warn(f"{title}: record {name!r} has no bases", stacklevel=2)
            name, letters, count = "".join(header[1:].split()[:1]), bytearray(), count + 1
            if not name:
                raise DataError(f"record {count} has no name after its '>'", place=title)
        if sequence and not name:
            raise DataError(f"not a FASTA file: it begins {sequence[:20]!r}, not with '>'", place=title)
        letters += _checked(sequence, len(letters), f"{title}, record {name!r}")
    if not letters:
        cause = f"the last record, {name!r}, has no bases: the file may be cut short"
        raise DataError(cause if name else "the file is empty", place=title)
    yield Record(name, letters)


def _checked(sequence: str, offset: int, place: str) -> bytes:
    letters = sequence.encode().translate(None, b" \t")
    if strangers := letters.translate(None, _LETTERS):
        position = offset + letters.index(strangers[0]) + 1
        cause = f"{strangers.decode()[0]!r} is not a DNA base or an IUPAC code"
        raise DataError(cause, place=f"{place}, base {position:,}")
    return letters
