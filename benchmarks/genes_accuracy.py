"""The gene guide's figures and picture.

python benchmarks/genes_accuracy.py SPECIES.json GENOME.fa GENES.gff3 [PNG]
"""

import sys
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from sojourn.files.annotation import read_annotation
from sojourn.files.fasta import read_records
from sojourn.plot.style import state_colors
from sojourn.tasks import genes
from sojourn.tasks.genes.content import introns_of

SHOWN = 100_000, 125_000
POSTERIOR_EDGES = 0, 0.5, 0.9, 0.99, 1.01


def print_calibration(found, truth):
    true = {(each.record, each.strand, span) for each in truth for span in each.cds}
    posteriors = np.concatenate([each.posteriors for each in found])
    is_right = np.array([(each.record, each.strand, span) in true for each in found for span in each.cds])
    print("\n| Posterior from | Exons | Mean posterior | Right |\n|---|--:|--:|--:|")
    for low, high in pairwise(POSTERIOR_EDGES):
        own = (low <= posteriors) & (posteriors < high)
        print(f"| {low} | {own.sum():,} | {posteriors[own].mean():.3f} | {is_right[own].mean():.3f} |")


def print_utrs(found, truth):
    """On the genes that have the right CDS, and both UTRs annotated."""
    true = {(t.record, t.cds): t for t in truth if t.exons[0][0] < t.begin and t.exons[-1][1] > t.end}
    pairs = [(each, true[each.record, each.cds]) for each in found if (each.record, each.cds) in true]
    misses = [
        np.abs(np.ravel(a.exons)[[0, -1]] - np.ravel(b.exons)[[0, -1]])[:: int(a.strand + "1")]
        for a, b in pairs
    ]
    ours, theirs = (
        {(t.record, i) for t in side for i in set(introns_of(t.exons)) - set(introns_of(t.cds))}
        for side in zip(*pairs, strict=True)
    )
    print(
        "\nUTRs of {} genes: median misses of {:.0f} at 5' and {:.0f} at 3'".format(
            len(pairs), *np.median(misses, 0)
        )
    )
    print(f"Their introns: {len(ours & theirs)} right of {len(ours)} predicted and {len(theirs)} annotated")


def draw(record, found, truth, path):
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    colors = dict(zip("+-", state_colors(2), strict=True))
    longest = {each.gene: each for each in sorted(truth, key=lambda each: each.coding_length)}
    for row, transcripts in enumerate((found, longest.values())):
        for each in transcripts:
            if each.record == record and each.end > SHOWN[0] and each.begin < SHOWN[1]:
                level = row + (0.17 if each.strand == "+" else -0.17)
                whole = [(each.exons[0][0], each.exons[-1][1])]
                for spans, height in ((whole, 0.02), (each.exons, 0.12), (each.cds, 0.3)):
                    bars = [(begin / 1000, (end - begin) / 1000) for begin, end in spans]
                    above.broken_barh(
                        bars, (level - height / 2, height), color=colors[each.strand], linewidth=0
                    )
                if row == 0:
                    begins, ends = np.transpose(each.cds) / 1000
                    below.bar(begins, each.posteriors, ends - begins, align="edge", color=colors[each.strand])
    for strand, color in colors.items():
        above.plot([], color=color, linewidth=6, label=f"{strand} strand")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    above.set_yticks([0, 1], ["predicted", "annotated"])
    below.set(
        ylabel="exon posterior", xlabel=f"kilobases of {record}", xlim=np.divide(SHOWN, 1000), ylim=(0, 1)
    )
    for axes in (above, below):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    model, truth = genes.GeneModel.load(sys.argv[1]), read_annotation(sys.argv[3])
    found = [gene for record in read_records(sys.argv[2]) for gene in genes.predict(model, record, utrs=True)]
    print(genes.compare(found, truth))
    print_calibration(found, truth)
    print_utrs(found, truth)
    if len(sys.argv) > 4:
        draw(found[0].record, found, truth, sys.argv[4])
