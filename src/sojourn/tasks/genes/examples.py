"""From a genome and its annotation to folds of training genes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from sojourn.errors import DataError
from sojourn.files.annotation import Span, Transcript, merged
from sojourn.files.fasta import Record
from sojourn.tasks.genes.dna import ACCEPTORS, CODON, DONORS, Dna, is_soft_masked, translate
from sojourn.tasks.genes.grammar import SHORTEST_INTRON

N_FOLDS = 5
FEWEST_GENES = 20
SPACING = 1000  # unknown bases between the pieces of a fold
_MOST_GENES, _MOST_BASES = 10_000, 150_000_000  # in all pieces, which bounds time and memory
_LEAST_FLANK = 3000
_GENES_IN_PIECE = 10
_NAMES_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Example:
    """DNA in which every gene is known."""

    dna: Dna
    genes: list[Transcript]
    """One transcript of each, in order. No two overlap."""
    isoforms: list[Transcript]
    """These and all the others that overlap them."""

    def strands(self) -> Iterator["Example"]:
        """Each strand in its own direction, with the transcripts that run that way."""
        for example in (self, self.reverse_complement()):
            own = ([t for t in group if t.strand == "+"] for group in (example.genes, example.isoforms))
            yield Example(example.dna, *own)

    def reverse_complement(self) -> "Example":
        mirrored = ([t.mirrored(len(self.dna)) for t in group[::-1]] for group in (self.genes, self.isoforms))
        return Example(self.dna.reverse_complement(), *mirrored)

    def part(self, begin: int, end: int) -> "Example":
        dna = Dna(self.dna.bases[begin:end].copy(), self.dna.is_masked[begin:end].copy())
        inside = (
            [t.shifted(-begin) for t in group if begin <= t.begin and t.end <= end]
            for group in (self.genes, self.isoforms)
        )
        return Example(dna, *inside)

    def trimmed(self, flank: int) -> "Example":
        return self.part(max(self.genes[0].begin - flank, 0), self.genes[-1].end + flank)

    def pieces(self, holes: Iterable[Span], flank: int, most_genes: int) -> Iterator["Example"]:
        """Runs of genes with up to `flank` bases on each side. They end halfway to a gene or a hole."""
        spans = sorted(
            [(t.begin, t.end, True) for t in self.genes] + [(*hole, False) for hole in merged(holes)]
        )
        run: list[Span] = []
        reached = 0
        for index, (begin, end, is_gene) in enumerate(spans):
            if is_gene:
                following = spans[index + 1][0] if index + 1 < len(spans) else 2 * len(self.dna) - end
                left = max(begin - flank, (min(reached, begin) + begin) // 2 if reached else 0)
                right = min(end + flank, (end + max(following, end)) // 2)
                if run and (left > run[-1][1] or len(run) == most_genes):
                    yield self.part(run[0][0], run[-1][1])
                    run = []
                run.append((left, right))
            reached = max(reached, end)
        if run:
            yield self.part(run[0][0], run[-1][1])


@dataclass
class Census:
    """What became of an annotation's transcripts."""

    n_genes: int = 0
    skipped: Counter[str] = field(default_factory=Counter)

    def describe_skipped(self) -> str:
        return ", ".join(f"{count:,} {why}" for why, count in self.skipped.most_common())


def gather(records: Iterable[Record], transcripts: list[Transcript]) -> tuple[list[Example], Census]:
    """The usable genes with their surroundings, as pieces: all, or of a large annotation an even sample.

    A record is held only while it is read.
    """
    by_record: dict[str, list[Transcript]] = defaultdict(list)
    for transcript in transcripts:
        by_record[transcript.record].append(transcript)
    loci = [span for own in by_record.values() for span in merged((t.begin, t.end) for t in own)]
    total = sum(end - begin for begin, end in loci)
    flank = max(_LEAST_FLANK, total // max(len(loci), 1))
    most_genes = int(np.clip(len(loci) // (4 * N_FOLDS), 1, _GENES_IN_PIECE))

    pieces: list[Example] = []
    census, names = Census(), dict[str, None]()
    step, n_seen, n_genes, n_bases = 1, 0, 0, 0
    for record in records:
        if record.name in names:
            raise DataError(
                f"two records are named {record.name!r}, so the annotation cannot tell them apart"
            )
        names[record.name] = None
        if own := by_record.get(record.name):
            genes, isoforms = _choose(record, own, census.skipped)
            whole = Example(Dna.of(record, is_soft_masked(record)), genes, isoforms)
            holes = [(t.begin, t.end) for t in apart_from(genes, own)]  # they must not pass for intergenic
            found = list(whole.pieces(holes, flank, most_genes))
            taken = found[-n_seen % step :: step]
            pieces += taken
            n_seen += len(found)
            n_genes += sum(len(piece.genes) for piece in taken)
            n_bases += sum(len(piece.dna) for piece in taken)
            while len(pieces) > 2 * N_FOLDS and (n_genes > _MOST_GENES or n_bases > _MOST_BASES):
                pieces, step, n_genes, n_bases = pieces[::2], 2 * step, n_genes // 2, n_bases // 2
    if absent := [name for name in by_record if name not in names]:
        if len(absent) == len(by_record):
            raise DataError(
                f"the names differ: the annotation has {_few(absent)}, but the FASTA {_few(names)}"
            )
        census.skipped[f"on sequences that the FASTA lacks ({_few(absent)})"] = sum(
            len(by_record[name]) for name in absent
        )
    census.n_genes = sum(len(piece.genes) for piece in pieces)
    if census.n_genes < FEWEST_GENES:
        skipped = f" (transcripts skipped: {census.describe_skipped()})" if census.skipped else ""
        raise DataError(f"too few usable genes: {census.n_genes}, but training needs {FEWEST_GENES}{skipped}")
    return pieces, census


def _few(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(map(repr, listed[:_NAMES_SHOWN])) + (", ..." if len(listed) > _NAMES_SHOWN else "")


def _choose(
    record: Record, transcripts: list[Transcript], skipped: Counter[str]
) -> tuple[list[Transcript], list[Transcript]]:
    """The longest sound CDS at each place, and all the transcripts. Names play no part in the choice."""
    last = max(transcripts, key=lambda transcript: transcript.exons[-1][1])
    if last.exons[-1][1] > len(record):
        raise DataError(
            f"transcript {last.name!r} ends at {last.exons[-1][1]:,}, past the end of {record.name!r}, which "
            f"has {len(record):,} bases; are the two files from the same assembly?"
        )
    genes, is_taken = [], np.zeros(len(record), bool)
    for transcript in sorted(transcripts, key=_preference):
        if flaw := _flaw(record, transcript):
            skipped[flaw] += 1
        elif is_taken[transcript.begin : transcript.end].any():
            skipped["shorter isoforms or overlapping another gene"] += 1
        else:
            genes.append(transcript)
            is_taken[transcript.begin : transcript.end] = True
    isoforms = [t for t in transcripts if is_taken[t.begin : t.end].any()]
    return sorted(genes, key=lambda gene: gene.begin), isoforms


def _preference(transcript: Transcript) -> tuple[object, ...]:
    transcribed = sum(end - begin for begin, end in transcript.exons)
    return -transcript.coding_length, transcript.cds, -transcribed, transcript.exons


def apart_from(genes: list[Transcript], others: Iterable[Transcript]) -> list[Transcript]:
    """Those of `others` whose coding span touches that of none of the genes, which are in order."""
    begins, ends = np.array([[gene.begin for gene in genes], [gene.end for gene in genes]])
    return [t for t in others if ends.searchsorted(t.begin, "right") == begins.searchsorted(t.end)]


def _flaw(record: Record, transcript: Transcript) -> str | None:
    """Why the model could never predict a transcript, if so."""
    if transcript.strand == ".":
        return "on no one strand"
    locus, local = record.part(transcript.begin, transcript.end), transcript.shifted(-transcript.begin)
    if transcript.strand == "-":
        locus, local = locus.reverse_complement(), local.mirrored(len(locus))
    letters = bytes(locus.letters).upper().replace(b"U", b"T")
    coding = Record("", b"".join(letters[begin:end] for begin, end in local.cds))
    protein = translate(coding)
    if len(coding) % CODON or not protein.startswith("M") or protein.find("*") != len(protein) - 1:
        return "not one frame from ATG to a stop"
    if "X" in protein:
        return "with unknown coding bases"
    for (_, donor), (acceptor, _) in pairwise(local.cds):
        ends = letters[donor : donor + 2].decode(), letters[acceptor - 2 : acceptor].decode()
        if ends[0] not in DONORS or ends[1] not in ACCEPTORS or acceptor - donor < SHORTEST_INTRON:
            return "with an unusual intron"
    lengths = [end - begin for begin, end in local.cds]
    return "with an exon shorter than a codon" if min(lengths) < CODON or lengths[-1] == CODON else None


def into_folds(pieces: list[Example]) -> list[Example]:
    """Deal out the pieces. Neighbours, which are often paralogues, mostly stay together in a piece."""
    return [_joined(pieces[fold::N_FOLDS]) for fold in range(min(N_FOLDS, len(pieces)))]


def _offsets(pieces: list[Example]) -> list[int]:
    return list(accumulate((len(piece.dna) + SPACING for piece in pieces[:-1]), initial=SPACING))


def cut_out(pieces: list[Example], holes_by_fold: list[list[Span]]) -> list[Example]:
    """The pieces without some spans of their folds, which hold no training gene."""
    remains = {}
    for fold, holes in enumerate(holes_by_fold):
        own = pieces[fold::N_FOLDS]
        for piece, offset in zip(own, _offsets(own), strict=True):
            size = len(piece.dna)
            inside = [(a - offset, b - offset) for a, b in holes if a < offset + size and b > offset]
            remains[piece] = list(piece.pieces(inside, size, _GENES_IN_PIECE))
    return [part for piece in pieces for part in remains[piece]]


def _joined(pieces: list[Example]) -> Example:
    placed = list(zip(pieces, _offsets(pieces), strict=True))
    return Example(
        Dna.joined([piece.dna for piece in pieces], SPACING),
        [gene.shifted(offset) for piece, offset in placed for gene in piece.genes],
        [isoform.shifted(offset) for piece, offset in placed for isoform in piece.isoforms],
    )
