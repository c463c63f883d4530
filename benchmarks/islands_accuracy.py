"""The CpG guide's table and picture: `python benchmarks/islands_accuracy.py RECORD.fa KNOWN.bed [PNG]`."""

import sys

import numpy as np
from matplotlib.figure import Figure

from sojourn.files.bed import Interval, read_bed
from sojourn.files.fasta import Record, read_records
from sojourn.plot.style import state_colors
from sojourn.tasks.islands import Definition, compare, durbin_model, find_islands, train
from sojourn.tasks.islands.decoder import Contigs, Decoder

SHOWN, SMOOTHING = (190_000, 300_000), 500


def moved(intervals, distance):
    return [each._replace(start=each.start + distance, stop=each.stop + distance) for each in intervals]


def cross_validated(record, known):
    """Each half's islands, by a model trained on the other half."""
    middle = len(record) // 2
    first, second = record.part(0, middle), record.part(middle, len(record))
    of_first = train([first], [each for each in known if each.stop <= middle])
    of_second = train([second], moved([each for each in known if each.start >= middle], -middle))
    return [*find_islands([first], of_second), *moved(find_islands([second], of_first), middle)]


def calls(record, known):
    stays = Decoder(durbin_model()).stays(Contigs.of(record)).tolist()
    size, other = len(record), find_islands([record.reverse_complement()])
    return {
        "defaults": list(find_islands([record])),
        "reverse complement": [Interval(record.name, size - each.stop, size - each.start) for each in other],
        "all upper case": list(find_islands([Record(record.name, record.letters.upper())])),
        "all lower case": list(find_islands([Record(record.name, record.letters.lower())])),
        "Takai and Jones": list(find_islands([record], None, Definition(500, 0.55, 0.65, ignore_case=True))),
        "trained": cross_validated(record, known),
        "path alone": [Interval(record.name, *stay) for stay in stays],
    }


def draw(record, tracks, path):
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    bases = record.part(*SHOWN).bases()
    density = np.convolve((bases[:-1] == 1) & (bases[1:] == 2), np.full(SMOOTHING, 100 / SMOOTHING), "same")
    above.plot((SHOWN[0] + np.arange(len(density)))[::25] / 1000, density[::25], color="0.25", linewidth=0.7)
    above.set(ylabel="CpGs in 100 bases", xlim=np.divide(SHOWN, 1000), ylim=0)
    for row, (intervals, color) in enumerate(zip(tracks.values(), state_colors(3), strict=True)):
        bars = [(each.start / 1000, (each.stop - each.start) / 1000) for each in intervals]
        below.broken_barh(bars, (-row - 0.35, 0.7), color=color, linewidth=0)
    below.set_yticks(-np.arange(len(tracks)), list(tracks))
    below.set_xlabel(f"kilobases of {record.name}")
    for axes in (above, below):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main(genome, annotation, picture=None):
    (record,), known = read_records(genome), read_bed(annotation)
    found = calls(record, known)
    for title, called in found.items():
        scores = "recall {:.3f}, precision {:.3f}, F1 {:.3f}".format(*compare(called, known))
        print(f"{title:20}{len(called):4} calls, {scores}")
    if picture:
        draw(
            record,
            {"Viterbi path": found["path alone"], "islands": found["defaults"], "known": known},
            picture,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
