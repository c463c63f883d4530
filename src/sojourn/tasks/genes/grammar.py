"""The kinds of segment in a parse of both strands, and the boundaries that each site makes between them.

Everything here is for a strand in its own direction. The other strand's boundaries are found in the same way
on the reverse complement, and mirrored.

- An exon's kind holds its frame: where its codons begin along the strand, modulo 3. A stop codon bars the
  exons of its frame, so the last exon ends just before its own, which counts with the DNA that follows.
- An intron's kind holds the bases of the codon that it splits, as far as they could begin a stop.
- A gap between genes is tandem, divergent or convergent, which differ in length.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.fasta import BASES
from sojourn.inference.lattice import Barriers
from sojourn.kernels.segments import NONE
from sojourn.tasks.genes.dna import CODON, STOP_CODONS, Dna

SITES = "start", "donor", "acceptor", "stop"
START, DONOR, ACCEPTOR, STOP = range(len(SITES))

LENGTH_CLASSES = "initial", "internal", "terminal", "single", "intron", "tandem", "divergent", "convergent"
SHORTEST_INTRON = 20  # an annotation's shorter ones patch frameshifts
LEAST_LENGTHS = CODON, CODON, 1, CODON, SHORTEST_INTRON, CODON, 1, 2 * CODON
"""By class. With these no codon is split twice, and no gene overlaps a stop codon."""
INITIAL, INTERNAL, TERMINAL, SINGLE, INTRON = range(5)
_SPLIT_CODONS = "", "T", "N", "TA", "TG", "NN"

# A strand's kinds are its exons by class and frame, its introns, and the gap between two of its genes.
FIRST_INTRON = INTRON * CODON
TANDEM = FIRST_INTRON + len(_SPLIT_CODONS)
KINDS_ON_STRAND = TANDEM + 1
DIVERGENT, CONVERGENT = 2 * KINDS_ON_STRAND, 2 * KINDS_ON_STRAND + 1
N_KINDS = CONVERGENT + 1

_CLASS_ON_STRAND = [*np.arange(INTRON).repeat(CODON), *[INTRON] * len(_SPLIT_CODONS), INTRON + 1]
CLASS_OF_KIND = np.array([*_CLASS_ON_STRAND, *_CLASS_ON_STRAND, INTRON + 2, INTRON + 3])
TRACK_OF_KIND = np.array([*[*range(CODON)] * INTRON, *[CODON] * len(_SPLIT_CODONS), NONE])
"""On one strand, the track of `Content` that each kind reads."""


def on_strand(kinds: Array, is_reverse: bool) -> Array:
    """The kinds of the whole parse, from those of a strand."""
    return np.where(kinds < KINDS_ON_STRAND, kinds + is_reverse * KINDS_ON_STRAND, kinds)


class Boundaries(NamedTuple):
    sites: Array
    """An index into the positions that were given."""
    sources: Array
    targets: Array


def boundaries(dna: Dna, site: int, positions: Array) -> Iterator[Boundaries]:
    """The boundaries that some sites of one kind make."""
    every = np.arange(len(positions))
    if site in (START, STOP):
        for gap in (TANDEM, DIVERGENT if site == START else CONVERGENT):
            for exon in (SINGLE, INITIAL if site == START else TERMINAL):
                gaps, exons = np.full(len(positions), gap), exon * CODON + positions % CODON
                yield Boundaries(every, gaps, exons) if site == START else Boundaries(every, exons, gaps)
    elif site == DONOR:
        for phase in range(CODON):
            introns = np.full(len(positions), FIRST_INTRON + _SPLIT_CODONS.index("N" * phase))
            for index, split in enumerate(_SPLIT_CODONS):
                if len(split) == phase and split.startswith("T"):
                    introns[_reads(dna, positions - phase, split)] = FIRST_INTRON + index
            for exon in (INITIAL, INTERNAL):
                yield Boundaries(every, exon * CODON + (positions - phase) % CODON, introns)
    else:
        for index, split in enumerate(_SPLIT_CODONS):
            makes_stop = np.zeros(len(positions), bool)
            for stop in STOP_CODONS:
                if split and stop.startswith(split):
                    makes_stop |= _reads(dna, positions, stop[len(split) :])
            sound = every[~makes_stop]
            for exon in (INTERNAL, TERMINAL):
                exons = exon * CODON + (positions[sound] - len(split)) % CODON
                yield Boundaries(sound, np.full(len(sound), FIRST_INTRON + index), exons)


def _reads(dna: Dna, positions: Array, word: str) -> Array:
    fits = [dna.bases.take(positions + at, mode="clip") == BASES.index(base) for at, base in enumerate(word)]
    return np.asarray(np.all(fits, axis=0))


def barriers(dna: Dna) -> Iterator[Barriers]:
    """No exon holds a stop in its frame, or any part of a gap."""
    stops = dna.find(STOP_CODONS)
    for frame in range(CODON):
        own = stops[stops % CODON == frame]
        yield Barriers(range(frame, FIRST_INTRON, CODON), own, own + CODON)
    gaps = dna.gaps()
    edges = np.append(gaps[:, 0], gaps[:, 1] - 1)  # no site is within a gap
    yield Barriers(range(FIRST_INTRON), edges, edges + 1)


def _move_classes() -> Array:
    """(K, K): moves share a weight if they differ only in strand, frame or the bases of a split codon."""
    phases = [0] * FIRST_INTRON + [*map(len, _SPLIT_CODONS), 0]
    role = CLASS_OF_KIND * CODON + np.array([*phases, *phases, 0, 0])
    pairs = role[:, None] * (role.max() + 1) + role
    is_reverse = (np.arange(N_KINDS) // KINDS_ON_STRAND == 1) & (CLASS_OF_KIND < INTRON)
    pairs = np.where(is_reverse[:, None] | is_reverse, pairs.T, pairs)
    is_exon = CLASS_OF_KIND < INTRON
    return np.unique(np.where(is_exon[:, None] != is_exon, pairs, NONE), return_inverse=True)[1].reshape(
        pairs.shape
    )


CLASS_OF_MOVE = _move_classes()
N_MOVE_CLASSES = int(CLASS_OF_MOVE.max()) + 1
