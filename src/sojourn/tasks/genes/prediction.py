"""From a record of any length to its genes, a window at a time."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.errors import ModelError
from sojourn.files.fasta import Record
from sojourn.files.gff3 import Gene
from sojourn.tasks.genes.dna import Dna, is_soft_masked, translate
from sojourn.tasks.genes.evidence import gather_evidence
from sojourn.tasks.genes.examples import Example
from sojourn.tasks.genes.model import GeneModel
from sojourn.tasks.genes.parsing import parse
from sojourn.tasks.genes.utrs import with_utrs

_LEAST_MARGIN, _MOST_MARGIN = 10_000, 100_000
_CORE_IN_MARGINS, _LEAST_CORE = 8, 160_000
_BASES_AT_ONCE = 1_500_000  # over all threads, which bounds the memory


def predict(
    model: GeneModel,
    record: Record,
    utrs: bool = False,
    ignore_case: bool = False,
    engine: Engine | None = None,
    on_parsed: Callable[[float], None] = lambda share: None,
) -> list[Gene]:
    """The genes on both strands of a record, in order. A gene that runs off an end is partial.

    Args:
        model: From `train` or `GeneModel.load`.
        record: Such as `sojourn.files.fasta.read_records` gives.
        utrs: Whether to add UTRs to each gene's `exons`. The CDS is the same either way.
        ignore_case: Whether to read lower case as ordinary DNA, and not as soft-masked repeats.
        engine: `Threads(n)`; by default every core. The genes are the same on any number.
        on_parsed: Called now and then with the share of the record that is done.

    Returns:
        The genes, without names.

    Examples:
        `[predict(GeneModel.load("species.json"), record) for record in read_records("genome.fa")]`
    """
    if utrs and not model.utrs:
        raise ModelError("it has no UTRs to predict, since too few of its training genes had any")
    engine, heeds_case = choose_engine(engine), not ignore_case and is_soft_masked(record)
    strand = record.reverse_complement() if record.is_second_strand() else record
    margin = int(np.clip(model.long_gene, _LEAST_MARGIN, _MOST_MARGIN))
    core = max(_LEAST_CORE, _CORE_IN_MARGINS * margin)
    cores = list(pairwise(np.linspace(0, len(record), -(-len(record) // core) + 1).astype(int).tolist()))

    def parse_window(own: tuple[int, int]) -> list[Gene]:
        begin = max(own[0] - margin, 0)
        dna = Dna.of(strand.part(begin, own[1] + margin), heeds_case)
        evidence = gather_evidence(Example(dna, [], []), model.sensors)
        genes = parse(evidence, model.chain, model.weights.scores(evidence))
        if utrs:
            genes = with_utrs(dna, genes, model.utrs, model.sensors.signals)
        return [replace(gene.shifted(begin), record=record.name) for gene in genes]

    genes: list[Gene] = []
    at_once = max(1, _BASES_AT_ONCE // (core + 2 * margin))
    for first in range(0, len(cores), at_once):
        batch = cores[first : first + at_once]
        for (seam, _), found in zip(batch, engine.map(parse_window, batch), strict=True):
            join(genes, found, seam, margin)
        on_parsed(batch[-1][1] / len(record))
    return genes if strand is record else [gene.mirrored(len(record)) for gene in genes[::-1]]


def join(left: list[Gene], right: list[Gene], seam: int, margin: int) -> None:
    """Add the genes of the next window, which overlaps the last by `margin` on each side of `seam`.

    The switch from one parse to the other is at the place nearest the seam that both put between genes. A
    window's edge may cut a gene short; such a gene is kept only if neither window holds it whole.
    """
    if not seam:
        left += right
        return
    near: list[Gene] = []
    while left and left[-1].end > seam - margin:
        near.insert(0, left.pop())
    both = near + [gene for gene in right if gene.begin < seam + margin]
    places = [seam, *(edge for gene in both for edge in (gene.begin, gene.end))]
    free = [at for at in places if abs(at - seam) < margin and not any(g.begin < at < g.end for g in both)]
    switch = min(free, key=lambda at: abs(at - seam), default=seam)
    left += [gene for gene in near if gene.begin < switch]
    reached = max(switch if free else 0, left[-1].end if left else 0)
    left += [gene for gene in right if gene.begin >= reached]


def protein(record: Record, gene: Gene) -> str:
    """A gene's amino acids, in the standard code and without the stop.

    Args:
        record: The one that the gene is on.
        gene: From `predict`.

    Returns:
        A letter for each whole codon; X where a base is unknown.

    Examples:
        >>> protein(Record("demo", b"ATGGCNAAATAA"), Gene("demo", "+", ((0, 12),), ((0, 12),)))
        'MXK'
    """
    coding = Record(record.name, b"".join(record.letters[begin:end] for begin, end in gene.cds))
    coding = coding.reverse_complement() if gene.strand == "-" else coding
    return translate(coding.part(gene.phase, len(coding))).removesuffix("*")
