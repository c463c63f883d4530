"""From a stretch of DNA's evidence to its genes: run the recursion, and read the best parse."""

from itertools import groupby

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.gff3 import Gene
from sojourn.tasks.genes.dna import CODON
from sojourn.tasks.genes.evidence import Evidence
from sojourn.tasks.genes.grammar import CLASS_OF_KIND, INITIAL, INTRON, KINDS_ON_STRAND, SINGLE, TERMINAL
from sojourn.transitions.segment_chain import SegmentChain

_LEAST_CODING = 3 * CODON  # less is no more than a guess at the edge of a record


def parse(evidence: Evidence, chain: SegmentChain, scores: Array) -> list[Gene]:
    """The genes of the best parse, in order."""
    lattice = evidence.lattice
    path, _ = lattice.best(chain, scores)
    posteriors = lattice.segment_posteriors(chain, lattice.marginals(chain, scores), path)
    positions, kinds = lattice.positions[path], lattice.targets[path[:-1]]
    genes = []
    for is_gene, run in groupby(range(len(kinds)), lambda segment: CLASS_OF_KIND[kinds[segment]] <= INTRON):
        exons = np.array([segment for segment in run if CLASS_OF_KIND[kinds[segment]] < INTRON], int)
        spans = np.column_stack([positions[exons], positions[exons + 1]])
        if is_gene and (gene := _gene(spans, kinds[exons], posteriors[exons], lattice.n_rows)):
            genes.append(gene)
    return genes


def _gene(spans: Array, kinds: Array, posteriors: Array, n_rows: int) -> Gene | None:
    """The gene with these exons, unless they are too short."""
    is_reverse = bool((kinds >= KINDS_ON_STRAND).any())
    if is_reverse:
        spans, kinds, posteriors = n_rows - spans[::-1, ::-1], kinds[::-1] - KINDS_ON_STRAND, posteriors[::-1]
    if not len(spans):
        return None
    has_start = CLASS_OF_KIND[kinds[0]] in (INITIAL, SINGLE) and spans[0, 0] > 0
    has_stop = CLASS_OF_KIND[kinds[-1]] in (TERMINAL, SINGLE) and spans[-1, 1] < n_rows
    spans[-1, 1] += CODON * has_stop
    if np.diff(spans).sum() < _LEAST_CODING:
        return None
    cds, phase = tuple(map(tuple, spans.tolist())), int(kinds[0] - spans[0, 0]) % CODON
    gene = Gene("", "+", cds, cds, "", "", tuple(posteriors.tolist()), phase, bool(has_start), bool(has_stop))
    return gene.mirrored(n_rows) if is_reverse else gene
