"""Predicted genes, and their rows in GFF3."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self
from urllib.parse import quote

from sojourn.files.annotation import Span, Transcript

HEADER = "##gff-version 3\n"
_SAFE_IN_NAMES = ":^*$@!+?|"  # besides letters, digits and _.-


@dataclass(frozen=True)
class Gene(Transcript):
    """A predicted gene: a `Transcript`, with these fields besides.

    Args:
        posteriors: For each span of `cds`, the probability of an exon with just those ends and that frame.
        phase: How many bases come before the first whole codon. It is 0 if the gene has its start.
        has_start: Whether the start codon is in the record.
        has_stop: Whether the stop codon is.

    Examples:
        >>> Gene("chr1", "+", ((0, 31), (90, 122)), ((0, 31), (90, 122))).phases
        (0, 2)
    """

    posteriors: tuple[float, ...] = ()
    phase: int = 0
    has_start: bool = True
    has_stop: bool = True

    @property
    def phases(self) -> tuple[int, ...]:
        """GFF3's phase of each span of `cds`."""
        step = 1 if self.strand == "+" else -1
        before = accumulate((end - begin for begin, end in self.cds[::step][:-1]), initial=0)
        return tuple((self.phase - length) % 3 for length in before)[::step]

    def mirrored(self, length: int) -> Self:
        return replace(super().mirrored(length), posteriors=self.posteriors[::-1])


def record_lines(name: str, length: int, genes: Sequence[Gene]) -> Iterator[str]:
    """The lines for one record. A coding exon's posterior is the score of its exon and CDS rows."""
    escaped = quote(name, _SAFE_IN_NAMES)
    yield f"##sequence-region {escaped} 1 {length}\n"
    for gene in genes:
        for kind, (begin, end), score, phase, attributes in _rows(gene):
            cells = escaped, "sojourn", kind, begin + 1, end, score, gene.strand, phase, attributes
            yield "\t".join(map(str, cells)) + "\n"


def _rows(gene: Gene) -> Iterator[tuple[str, Span, str, object, str]]:
    missing = ["start_codon"] * (not gene.has_start) + ["stop_codon"] * (not gene.has_stop)
    partial = f";partial=true;missing={','.join(missing)}" if missing else ""
    whole, parent = (gene.exons[0][0], gene.exons[-1][1]), f"Parent={gene.name}"
    yield "gene", whole, ".", ".", f"ID={gene.gene}{partial}"
    yield "mRNA", whole, ".", ".", f"ID={gene.name};Parent={gene.gene}{partial}"
    left, right = ("five_prime_UTR", "three_prime_UTR")[:: 1 if gene.strand == "+" else -1]
    coding = {
        span: (f"{p:.3f}", phase)
        for span, p, phase in zip(gene.cds, gene.posteriors, gene.phases, strict=True)
    }
    for begin, end in gene.exons:
        span = max(begin, gene.begin), min(end, gene.end)
        score, phase = coding.get(span, (".", None))
        yield "exon", (begin, end), score, ".", parent
        if begin < gene.begin:
            yield left, (begin, min(end, gene.begin)), ".", ".", parent
        if phase is not None:
            yield "CDS", span, score, phase, f"ID={gene.name}.cds;{parent}"
        if end > gene.end:
            yield right, (max(begin, gene.end), end), ".", ".", parent
