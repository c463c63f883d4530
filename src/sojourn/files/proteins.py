"""Proteins as numbers, many to an array, and reading them from FASTA."""

import string
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sojourn.common import limits
from sojourn.common.arrays import Array
from sojourn.common.atomic import PathLike
from sojourn.common.standard_input import input_name
from sojourn.errors import DataError
from sojourn.files import fasta

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
AMBIGUOUS = {"B": "DN", "J": "IL", "Z": "EQ", "O": "K", "U": "C", "X": AMINO_ACIDS}
LETTERS = AMINO_ACIDS + "".join(AMBIGUOUS) + "*"
"""A residue's code is its position here."""
GAPS = "-._~"
NOT_A_LETTER = 255
CODES = bytes(LETTERS.find(chr(byte).upper()) % 256 if byte < 128 else NOT_A_LETTER for byte in range(256))
"""For `bytes.translate`, from either case."""

_LETTERS_BY_CODE = LETTERS.encode().ljust(256)
_SKIPPED = (string.whitespace + GAPS).encode()
_DNA_SAMPLE, _FEWEST_BASES, _SHARE_OF_BASES = 100_000, 12, 0.9


@dataclass(frozen=True, eq=False)
class Proteins:
    """Named proteins, none of them empty, as `read_proteins` and `Proteins.of` give them.

    Attributes:
        headers: Each one's name, and after a space any description.
        codes: uint8 positions in `LETTERS`. Protein n is the `lengths[n]` codes from `starts[n]` on.

    Examples:
        >>> proteins = Proteins.of({"one": "MKVl*", "two": "MX-W"})
        >>> proteins.name(1), proteins.letters(1), proteins.lengths.tolist()
        ('two', 'MXW', [5, 3])
    """

    headers: Sequence[str]
    codes: Array
    starts: Array
    lengths: Array

    @staticmethod
    def of(sequences: Mapping[str, str] | Iterable[str] | str) -> "Proteins":
        """From text: sequences by name, or without names, which numbers them from 1."""
        if not isinstance(sequences, Mapping):
            unnamed = [sequences] if isinstance(sequences, str) else sequences
            sequences = {str(number): sequence for number, sequence in enumerate(unnamed, 1)}
        for name, sequence in sequences.items():
            if not (isinstance(sequence, str) and str(name).strip()):
                raise DataError(f"a protein is a name and a string, not {name!r} and {sequence!r:.40}")
        headers = [" ".join(str(name).split()) for name in sequences]
        return _encode(headers, list(sequences.values()), "the proteins", may_be_dna=True)

    def __len__(self) -> int:
        return len(self.headers)

    def name(self, number: int) -> str:
        return self.headers[number].split(None, 1)[0]

    def description(self, number: int) -> str:
        return " ".join(self.headers[number].split()[1:])

    def residues(self, number: int) -> Array:
        start = self.starts[number]
        return self.codes[start : start + self.lengths[number]]

    def letters(self, number: int) -> str:
        return self.residues(number).tobytes().translate(_LETTERS_BY_CODE).decode()


def read_proteins(path: PathLike, on_read: Callable[[float], None] = lambda _: None) -> Iterator[Proteins]:
    r"""Read a FASTA file of proteins, a few million residues at a time.

    Args:
        path: A file, which may be compressed, or "-" for standard input.
        on_read: Called now and then with the share of the file that has been read.

    Returns:
        An iterator of batches. Gaps are dropped, and an empty record is passed over with a warning.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("demo.faa").write_text(">one first\nMKVL\nae*\n>two\nMW\n")
        >>> [batch.letters(n) for batch in read_proteins("demo.faa") for n in range(len(batch))]
        ['MKVLAE*', 'MW']
    """
    title, count = input_name(path), 0
    for headers, bodies in _whole_records(fasta.pieces(fasta.blocks(path, on_read), title), title):
        if proteins := _encode(headers, bodies, title, may_be_dna=not count):
            count += len(proteins)
            yield proteins
    if not count:
        raise DataError("every record is empty", place=title)


def _whole_records(pieces: Iterator[fasta.Piece], title: str) -> Iterator[tuple[list[str], list[str]]]:
    """Each piece's headers and bodies, once the next piece has completed its last record."""
    headers: list[str] = []
    bodies: list[str] = []
    may_be_cut = False
    for piece in pieces:
        may_be_cut = piece.may_be_cut
        if bodies:
            bodies[-1] += piece.continued
        if piece.headers:
            yield headers, bodies
            headers, bodies = piece.headers, piece.bodies
        elif bodies and len(bodies[-1]) > limits.PROTEIN_RESIDUES:  # refuse a genome before it is all read
            so_far = _encode(headers[-1:], bodies[-1:], title, may_be_dna=True)
            bodies[-1] = so_far.letters(0) if so_far else ""
    yield headers, bodies
    if may_be_cut and (length := len(bodies[-1].encode().translate(None, _SKIPPED))):
        fasta.warn_of_cut(title, headers[-1].split()[0], f"residue {length:,}")


def _encode(headers: list[str], bodies: list[str], title: str, may_be_dna: bool) -> Proteins:
    """All records are translated at once, each followed by a ">", which like any stranger is NOT_A_LETTER."""
    codes = np.frombuffer(">".join([*bodies, ""]).encode().translate(CODES, _SKIPPED), np.uint8)
    stops = np.flatnonzero(codes == NOT_A_LETTER)
    if len(stops) > len(bodies):
        for header, body in zip(headers, bodies, strict=True):
            refuse_strangers(body, _SKIPPED, f"{title}, record {header.split()[0]!r}, residue")
    lengths = np.diff(stops, prepend=-1) - 1
    if lengths.any() and not lengths.all():  # nothing but empty records is the caller's error
        n_more = np.count_nonzero(lengths == 0) - 1
        more = f", nor have {n_more:,} more" if n_more else ""
        name = headers[lengths.argmin()].split()[0]
        warnings.warn(f"{title}: record {name!r} has no residues{more}", stacklevel=3)
    headers, stops, lengths = (
        list(compress(headers, lengths.tolist())),
        stops[lengths > 0],
        lengths[lengths > 0],
    )
    proteins = Proteins(headers, codes, stops - lengths, lengths)
    if may_be_dna and proteins:
        refuse_dna(codes, f"{title}, record {proteins.name(0)!r}")
    if lengths.max(initial=0) > limits.PROTEIN_RESIDUES:
        cause = f"it is too long for a protein: the limit is {limits.PROTEIN_RESIDUES:,} residues"
        raise DataError(cause, place=f"{title}, record {proteins.name(int(lengths.argmax()))!r}")
    return proteins


def refuse_strangers(text: str, skipped: bytes, place: str) -> None:
    """Refuse any character but letters, "*" and the `skipped`. Its position, less those, ends the `place`."""
    kept = text.encode().translate(None, skipped)
    if (position := kept.translate(CODES).find(NOT_A_LETTER)) >= 0:
        cause = f"{kept[position:].decode()[0]!r} is not an amino acid"
        raise DataError(cause, place=f"{place} {position + 1:,}")


def refuse_dna(codes: Array, place: str) -> None:
    """Refuse codes that begin with nearly nothing but bases, and all four of them, as no protein does."""
    counts = np.bincount(codes[:_DNA_SAMPLE], minlength=len(LETTERS))[: len(LETTERS)]
    a, c, g, t, u, n = (counts[LETTERS.index(base)] for base in "ACGTUN")
    n_bases = a + c + g + t + u + n
    if min(a, c, g, t + u) and n_bases >= max(_FEWEST_BASES, _SHARE_OF_BASES * counts.sum()):
        raise DataError("this is DNA or RNA, not protein; translate it first", place=place)
