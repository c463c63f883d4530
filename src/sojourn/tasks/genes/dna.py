"""One strand of DNA as the gene finder reads it, and the standard genetic code."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions.markov_categorical import words
from sojourn.files.fasta import BASES, UNKNOWN_BASE, Record

N_BASES, CODON = len(BASES), 3
GAP_LENGTH = 10
"""So many unknown bases in a row are a gap, which no exon crosses. Fewer are only uncertain bases."""

# By codon in the order AAA, AAC, AAG and so on, and last for a codon with an unknown base.
AMINO_ACIDS = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLFX"
START_CODONS, STOP_CODONS = ("ATG",), ("TAA", "TAG", "TGA")
DONORS, ACCEPTORS = ("GT", "GC"), ("AG",)

_COMPLEMENTS = np.array([3, 2, 1, 0, UNKNOWN_BASE], np.uint8)


@dataclass(frozen=True, eq=False)
class Dna:
    """Bases as positions in BASES or UNKNOWN_BASE, and which of them are soft-masked."""

    bases: Array
    is_masked: Array

    @staticmethod
    def of(record: Record, heeds_case: bool) -> "Dna":
        bases = record.bases()
        is_lower = np.frombuffer(record.letters, np.uint8) >= ord("a")
        return Dna(bases, is_lower & (bases != UNKNOWN_BASE) & heeds_case)

    @staticmethod
    def joined(pieces: list["Dna"], spacing: int) -> "Dna":
        """The pieces with so many unknown bases before, between and after them."""
        spacer = Dna(np.full(spacing, UNKNOWN_BASE, np.uint8), np.zeros(spacing, bool))
        parts = [spacer, *(part for piece in pieces for part in (piece, spacer))]
        return Dna(np.concatenate([p.bases for p in parts]), np.concatenate([p.is_masked for p in parts]))

    def __len__(self) -> int:
        return len(self.bases)

    def reverse_complement(self) -> "Dna":
        return Dna(_COMPLEMENTS[self.bases[::-1]], self.is_masked[::-1])

    def words(self, order: int) -> Array:
        """The number of the word of `order + 1` bases that ends at each base."""
        return words(self.bases, order, N_BASES)

    @cached_property
    def codons(self) -> bytes:
        """The number of the three bases from each base on."""
        return (
            words(np.append(self.bases, [UNKNOWN_BASE] * 2), CODON - 1, N_BASES)[2:]
            .astype(np.uint8)
            .tobytes()
        )

    def find(self, motifs: tuple[str, ...]) -> Array:
        """Where any of these words of two or three bases begins, and three known bases do."""
        return np.flatnonzero(np.frombuffer(self.codons.translate(_begins_with(motifs)), bool))

    def gaps(self) -> Array:
        """(n, 2): where each gap begins and ends."""
        edges = np.flatnonzero(np.diff(self.bases == UNKNOWN_BASE, prepend=False, append=False)).reshape(
            -1, 2
        )
        return edges[edges[:, 1] - edges[:, 0] >= GAP_LENGTH]


@cache
def _begins_with(motifs: tuple[str, ...]) -> bytes:
    """A table for `bytes.translate`, by the number of a codon."""
    return bytes("".join(codon).startswith(motifs) for codon in product(BASES, repeat=CODON)).ljust(
        256, b"\0"
    )


def is_soft_masked(record: Record) -> bool:
    """A record without capitals is written in lower case, not masked from end to end."""
    return any(base in record.letters for base in b"ACGT")


def translate(coding: Record) -> str:
    """The amino acids of the whole codons, with * for a stop and X where a base is unknown."""
    codons = words(coding.bases(), CODON - 1, N_BASES)[CODON - 1 :: CODON]
    return np.frombuffer(AMINO_ACIDS.encode(), np.uint8)[codons].tobytes().decode()
