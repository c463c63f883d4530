"""Write a made-up genome and its genes: `python examples/simulated_genome.py GENOME.fa GENES.gff3 [SEED]`.

Every seed gives another stretch of the same species. Its genes have biased codons, introns with a consensus
at each end, and UTRs.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from sojourn.files import gff3
from sojourn.files.annotation import merged
from sojourn.files.fasta import Record

CODONS = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]
USAGE = np.random.default_rng(0).dirichlet(np.full(len(CODONS), 1.5))


def bases(rng, length, gc=0.55):
    return "".join(rng.choice(list("ACGT"), length, p=[(1 - gc) / 2, gc / 2, gc / 2, (1 - gc) / 2]))


def blurred(rng, motif):
    return "".join(base if rng.random() < 0.8 else bases(rng, 1) for base in motif)


def intron(rng, typical_length):
    middle = bases(rng, 20 + int(rng.lognormal(np.log(typical_length), 0.8)))
    return f"GT{blurred(rng, 'AAGT')}{middle}{blurred(rng, 'TTTCTTTTC')}AG"


def locus(rng, typical_intron):
    """A gene on the + strand with its flanks: the letters, the coding spans, and the exons."""
    codons = rng.choice(CODONS, rng.integers(100, 300), p=USAGE)
    coding = "".join(["ATG", *codons, rng.choice(["TAA", "TAG", "TGA"])])
    cuts = np.sort(rng.choice(np.arange(20, len(coding) - 20, 40), rng.integers(4), replace=False))
    letters = bases(rng, rng.integers(50, 400))
    first = len(letters)
    letters += bases(rng, rng.integers(40, 80), gc=0.75) + blurred(rng, "GCCACC")
    cds = []
    for begin, end in zip([0, *cuts], [*cuts, len(coding)], strict=True):
        letters += intron(rng, typical_intron) if begin else ""
        cds.append((len(letters), len(letters) + int(end - begin)))
        letters += coding[begin:end]
    letters += bases(rng, rng.integers(80, 160), gc=0.3)
    exons = merged([(first, cds[0][0]), *cds, (cds[-1][1], len(letters))])
    return letters + bases(rng, rng.integers(50, 400)), tuple(cds), exons


def simulate(n_genes=60, seed=0, typical_intron=60):
    """A record and its genes."""
    rng, letters, genes = np.random.default_rng(seed), b"", []
    for number in range(n_genes):
        text, cds, exons = locus(rng, typical_intron)
        own = Record("chr1", text.encode())
        gene = gff3.Gene("chr1", "+", cds, exons, f"t{number}", f"g{number}", (1.0,) * len(cds))
        if rng.random() < 0.5:
            own, gene = own.reverse_complement(), gene.mirrored(len(own))
        genes.append(gene.shifted(len(letters)))
        letters += own.letters
    return Record("chr1", letters), genes


def write(record, genes, genome_path, genes_path):
    Path(genome_path).write_text(f">{record.name}\n{record.letters.decode()}\n")
    Path(genes_path).write_text(gff3.HEADER + "".join(gff3.record_lines(record.name, len(record), genes)))


if __name__ == "__main__":
    write(*simulate(seed=int(sys.argv[3]) if len(sys.argv) > 3 else 0), *sys.argv[1:3])
