"""How well predicted genes agree with an annotation."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sojourn.files.annotation import Transcript


class Accuracy(NamedTuple):
    """F1 scores, with the annotation's isoforms pooled.

    Attributes:
        exons: A coding exon is right if an isoform has both its ends.
        genes: A gene is right if an isoform has its whole CDS.

    Examples:
        >>> print(Accuracy(0.9, 0.75))
        F1 0.900 for exons and 0.750 for genes
    """

    exons: float
    genes: float

    def __str__(self) -> str:
        return f"F1 {self.exons:.3f} for exons and {self.genes:.3f} for genes"


def compare(predicted: Iterable[Transcript], annotated: Iterable[Transcript]) -> Accuracy:
    """Score predicted genes against an annotation.

    Args:
        predicted: One transcript for each gene.
        annotated: Such as `sojourn.files.annotation.read_annotation` gives.

    Returns:
        The F1 scores for exons and for genes.

    Examples:
        >>> true = Transcript("chr1", "+", ((0, 30), (90, 120)), ())
        >>> compare([Transcript("chr1", "+", ((0, 30), (96, 120)), ())], [true])
        Accuracy(exons=0.5, genes=0.0)
    """
    guesses = {(own.record, own.strand, own.cds) for own in predicted}
    isoforms = defaultdict(set)
    for own in annotated:
        isoforms[own.record, own.gene].add((own.record, own.strand, own.cds))
    truths = set().union(*isoforms.values())
    guessed, true = ({(*place, span) for *place, cds in side for span in cds} for side in (guesses, truths))
    found = sum(not own.isdisjoint(guesses) for own in isoforms.values())
    recall, precision = found / max(len(isoforms), 1), len(guesses & truths) / max(len(guesses), 1)
    exons = 2 * len(guessed & true) / max(len(guessed) + len(true), 1)
    return Accuracy(exons, 2 * recall * precision / (recall + precision or 1))
