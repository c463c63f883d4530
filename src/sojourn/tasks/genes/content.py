"""Content: Markov chains for coding, intron and intergenic DNA, and each base's log-odds under them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array, ranges
from sojourn.emissions.markov_categorical import MarkovCategorical, count_words, interpolated, shortened
from sojourn.files.annotation import Span, Transcript
from sojourn.files.fasta import BASES
from sojourn.tasks.genes.dna import CODON, N_BASES, Dna
from sojourn.tasks.genes.examples import Example

HIGHEST_ORDER = 6
_SMOOTHINGS = 16.0, 64.0, 256.0, 1024.0, 4096.0
_INTRON_ENDS = 6  # bases that belong to the splice sites


def count(dna: Dna, spans: Iterable[Span], order: int, frames: Iterable[int] | None = None) -> Array:
    """(period, contexts, 4): the words that end in the spans. With each span's frame, the period is 3."""
    begins, ends = np.array(list(spans), np.int64).reshape(-1, 2).clip(0, len(dna)).T
    lengths = np.maximum(ends - begins, 0)
    rows, period = ranges(begins, lengths), 1 if frames is None else CODON
    phases = 0 if frames is None else (rows - np.array(list(frames), int).repeat(lengths)) % CODON
    counts = count_words(
        dna.words(order)[rows], phases, period, N_BASES**order, np.ones((len(rows), 1)), N_BASES
    )
    return counts.reshape(period, -1, N_BASES)


def frames_of(gene: Transcript) -> list[int]:
    """For each coding exon on the + strand, where its codons begin, modulo 3."""
    before = np.cumsum([0, *(end - begin for begin, end in gene.cds[:-1])]).tolist()
    return [(begin - length) % CODON for (begin, _), length in zip(gene.cds, before, strict=True)]


def introns_of(spans: Iterable[Span]) -> list[Span]:
    begins, ends = zip(*spans, strict=True)
    return list(zip(ends[:-1], begins[1:], strict=True))


def _at_order(counts: Array, order: int) -> Array:
    while counts.shape[-2] > N_BASES**order:
        counts = shortened(counts)
    return counts


def markov_chain(counts: Array, smoothing: float) -> MarkovCategorical:
    period, n_contexts, _ = counts.shape
    probabilities = interpolated(counts, smoothing).reshape(1, -1, N_BASES)
    columns = ("base", "position") if period > 1 else None
    return MarkovCategorical(
        round(np.emath.logn(N_BASES, n_contexts)), probabilities, BASES, smoothing, period, columns
    )


def log_odds(chain: MarkovCategorical, background: MarkovCategorical) -> Array:
    """(period, words + 1), with 0 for a word that has an unknown base."""
    odds = chain.probabilities.reshape(chain.period, -1) / background.probabilities.ravel()
    return np.pad(np.log(odds), ((0, 0), (0, 1)))


@dataclass(frozen=True, eq=False)
class Content:
    """Three chains of one order."""

    coding: MarkovCategorical
    intron: MarkovCategorical
    intergenic: MarkovCategorical

    @cached_property
    def _log_odds(self) -> tuple[Array, Array]:
        return log_odds(self.coding, self.intergenic), log_odds(self.intron, self.intergenic)[0]

    def fill_tracks(self, dna: Dna, tracks: Array) -> None:
        """(4, T): each base's log-odds against intergenic DNA, as coding in each frame and as an intron."""
        words, (coding, intron) = dna.words(self.coding.order).astype(np.intp), self._log_odds
        for frame, phase in np.ndindex(CODON, CODON):
            rows = slice((frame + phase) % CODON, None, CODON)
            tracks[frame, rows] = coding[phase][words[rows]]
        tracks[CODON] = intron[words]


def train_content(folds: list[Example]) -> list[Content]:
    """Without each fold, then with all. The order and each smoothing are those that predict best."""
    counts = [np.array(own) for own in zip(*map(_counts, folds), strict=True)]  # by region, then by fold
    order = max(range(HIGHEST_ORDER + 1), key=lambda order: _best_smoothing(_at_order(counts[0], order))[0])
    by_region = [_at_order(own, order) for own in counts]
    smoothings = [_best_smoothing(own)[1] for own in by_region]
    kept = (
        [own[np.arange(len(folds)) != fold].sum(axis=0) for own in by_region]
        for fold in range(len(folds) + 1)
    )
    return [Content(*map(markov_chain, own, smoothings)) for own in kept]


def _best_smoothing(by_fold: Array) -> tuple[float, float]:
    """The highest cross-validated log-likelihood, and the smoothing that gives it."""
    others = by_fold.sum(axis=0) - by_fold
    return max((float((by_fold * np.log(interpolated(others, own))).sum()), own) for own in _SMOOTHINGS)


def _counts(fold: Example) -> list[Array]:
    totals = []
    between = introns_of([(0, 0), *((gene.begin, gene.end) for gene in fold.genes), (len(fold.dna),) * 2])
    for strand in fold.strands():
        exons = [span for gene in strand.genes for span in gene.cds]
        frames = [frame for gene in strand.genes for frame in frames_of(gene)]
        # A stop codon is no part of an exon's segment, and the context at its beginning is not coding.
        stops = {gene.end for gene in strand.genes}
        coding = [(begin + HIGHEST_ORDER, end - CODON * (end in stops)) for begin, end in exons]
        introns = [
            (a + _INTRON_ENDS, b - _INTRON_ENDS) for gene in strand.genes for a, b in introns_of(gene.cds)
        ]
        regions = (coding, frames), (introns, None), (between, None)
        totals.append([count(strand.dna, spans, HIGHEST_ORDER, own) for spans, own in regions])
        between = [(len(fold.dna) - end, len(fold.dna) - begin) for begin, end in between]
    return [forward + reverse for forward, reverse in zip(*totals, strict=True)]
