"""Few training genes, and long introns: `python benchmarks/genes_hard_cases.py GENOME.fa GENES.gff3`.

Models learn from the first record and are scored on the last. It takes some minutes.
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np
from genes_peer import IS_INSTALLED, Augustus

from sojourn.files.annotation import merged, read_annotation
from sojourn.files.fasta import Record, read_records
from sojourn.tasks import genes
from sojourn.tasks.genes.content import introns_of

N_GENES = 150
SHARE_STRETCHED, MEDIAN_INSERT, INSERT_SPREAD = 0.4, 1500, 1.2
CHUNK = 40


def first_genes(record, transcripts, count):
    """The record as far as its first genes go, with all of them."""
    loci = merged((each.exons[0][0], each.exons[-1][1]) for each in transcripts)
    names = list(dict.fromkeys(each.gene for each in transcripts))[:count]
    last = max(each.end for each in transcripts if each.gene in names)
    end = next(end for _, end in loci if end >= last)
    return record.part(0, end), [each for each in transcripts if each.end <= end]


def scattered_genes(transcripts, count, rng):
    names = set(rng.choice(sorted({each.gene for each in transcripts}), count, replace=False))
    return [each for each in transcripts if each.gene in names]


def stretched(record, transcripts, rng):
    """With DNA put into many introns and gaps. It is made of short chunks of the record's non-coding DNA."""
    between = introns_of(merged(span for each in transcripts for span in each.cds))
    places = np.array([(a + b) // 2 for a, b in between if b - a > 70 and rng.random() < SHARE_STRETCHED])
    sizes = (rng.lognormal(np.log(MEDIAN_INSERT), INSERT_SPREAD, len(places)) // CHUNK).astype(int)
    sources = np.concatenate([np.arange(a + 30, b - 30 - CHUNK) for a, b in between])
    parts = []
    for begin, end, size in zip([0, *places], [*places, len(record)], [*sizes, 0], strict=True):
        parts += [
            record.letters[begin:end],
            *(record.letters[at : at + CHUNK] for at in rng.choice(sources, size)),
        ]
    shifts = np.append(0, sizes.cumsum() * CHUNK)

    def moved(spans):
        return tuple(tuple(at + int(shifts[places.searchsorted(at)]) for at in span) for span in spans)

    longer = [replace(each, cds=moved(each.cds), exons=moved(each.cds)) for each in transcripts]
    return Record(record.name, b"".join(parts)), longer


def cases(records, transcripts):
    """By name: the training records and transcripts, then the test record and transcripts."""
    rng = np.random.default_rng(0)
    first, last = (
        (own, [each for each in transcripts if each.record == own.name]) for own in (records[0], records[-1])
    )
    few, fewer = first_genes(*first, N_GENES), first_genes(*first, N_GENES // 3)
    long = stretched(*few, rng)
    others = [each for each in transcripts if each.record != last[0].name]
    return {
        f"{N_GENES} neighbouring genes": ([few[0]], few[1], *last),
        f"{N_GENES // 3} neighbouring genes": ([fewer[0]], fewer[1], *last),
        f"{N_GENES} scattered genes, the rest unannotated": (
            records[:-1],
            scattered_genes(others, N_GENES, rng),
            *last,
        ),
        f"{N_GENES} genes, long introns": ([long[0]], long[1], *stretched(*first_genes(*last, N_GENES), rng)),
    }


if __name__ == "__main__":
    print("| Training set | Program | Exon F1 | Gene F1 |\n|---|---|--:|--:|")
    every = cases(list(read_records(sys.argv[1])), read_annotation(sys.argv[2]))
    for name, (records, transcripts, record, truth) in every.items():
        found = {"sojourn": genes.predict(genes.train(records, transcripts).model, record)}
        if IS_INSTALLED:
            with tempfile.TemporaryDirectory() as folder:
                found["AUGUSTUS"] = Augustus(folder, records, transcripts).predict([record])
        for program, own in found.items():
            print(
                "| {} | {} | {:.3f} | {:.3f} |".format(name, program, *genes.compare(own, truth)), flush=True
            )
