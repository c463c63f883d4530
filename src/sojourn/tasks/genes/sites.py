"""The four kinds of site, and training a signal for each by cross-validation.

A start or a stop is at the first base of its codon, a donor at the first base of its intron, and an acceptor
at the first base after its intron.
"""

from collections.abc import Iterable

import numpy as np

from sojourn.common.arrays import Array, spaced_indices
from sojourn.engine.base import Engine
from sojourn.files.annotation import Transcript
from sojourn.tasks.genes.dna import ACCEPTORS, CODON, DONORS, START_CODONS, STOP_CODONS, Dna
from sojourn.tasks.genes.examples import Example
from sojourn.tasks.genes.grammar import ACCEPTOR
from sojourn.tasks.genes.signals import (
    NEGATIVES_FOR_EACH,
    NO_SIGNAL,
    STRENGTHS,
    Sample,
    Signal,
    fit_signal,
    windows,
)

_MOTIFS = START_CODONS, DONORS, ACCEPTORS, STOP_CODONS
_MOST_TRUE, _MOST_FALSE = 20_000, 200_000
_PILOT_FALSE, _LEAST_SHARE_KEPT, _HARDNESS = 10_000, 0.02, 10.0
_SHARE_LOST = 0.005  # of held-out true sites, which fall below the threshold for candidates
_THRESHOLD_RANGE = -5.0, -3.0  # few true sites may all score well by chance, or one very badly
_NO_CANDIDATE = 1.0  # a threshold that NO_SIGNAL never reaches


def candidates(dna: Dna, site: int) -> Array:
    """The positions that have a kind of site's motif."""
    return dna.find(_MOTIFS[site]) + (2 if site == ACCEPTOR else 0)


def true_sites(transcripts: Iterable[Transcript], site: int, with_utrs: bool = False) -> Array:
    """The positions of a kind of site in transcripts on the + strand."""
    found: list[int] = []
    for transcript in transcripts:
        begins, ends = zip(*(transcript.exons if with_utrs else transcript.cds), strict=True)
        found += ([transcript.begin], ends[:-1], begins[1:], [transcript.end - CODON])[site]
    return np.unique(np.array(found, np.int64))


def train_signal(folds: list[Example], site: int, engine: Engine) -> tuple[list[Signal], float]:
    """A signal fitted without each fold, then one fitted to all; and the least score of a candidate."""
    sample = _sample(folds, site)
    if len(np.unique(sample.folds[sample.is_true])) < 2:  # as in a species with hardly any introns
        return [NO_SIGNAL] * (len(folds) + 1), _NO_CANDIDATE
    sample = _hardest(sample)
    is_held_out = sample.folds == sample.folds[sample.is_true][0]
    trials = engine.map(lambda strength: fit_signal(sample.where(~is_held_out), strength), STRENGTHS)
    strength = STRENGTHS[np.argmin([sample.where(is_held_out).loss(signal) for signal in trials])]
    signals = engine.map(
        lambda fold: fit_signal(sample.where(sample.folds != fold), strength), range(len(folds) + 1)
    )
    held_out = [
        signals[k].scores(sample.words[sample.is_true & (sample.folds == k)]) for k in range(len(folds))
    ]
    return signals, float(np.clip(np.quantile(np.concatenate(held_out), _SHARE_LOST), *_THRESHOLD_RANGE))


def _sample(folds: list[Example], site: int) -> Sample:
    """The true sites, and an even sample of the candidates that no isoform uses."""
    words, is_true, in_fold = [], [], []
    for index, fold in enumerate(folds):
        for strand in fold.strands():
            true = true_sites(strand.genes, site)
            false = np.setdiff1d(
                candidates(strand.dna, site), true_sites(strand.isoforms, site, with_utrs=True), True
            )
            true = true[spaced_indices(len(true), _MOST_TRUE // (2 * len(folds)))]
            false = false[spaced_indices(len(false), _MOST_FALSE // (2 * len(folds)))]
            words.append(windows(strand.dna)[np.append(true, false)])
            is_true += [True] * len(true) + [False] * len(false)
            in_fold += [index] * (len(true) + len(false))
    return Sample(np.vstack(words), np.array(is_true), np.ones(len(is_true)), np.array(in_fold))


def _hardest(sample: Sample) -> Sample:
    """Thin out the false sites that a rough signal already rejects, and weight the rest to make up for it."""
    uniforms = np.random.default_rng(0).random(len(sample.words))
    pilot = fit_signal(
        sample.where(sample.is_true | (uniforms * len(uniforms) < _PILOT_FALSE)), min(STRENGTHS)
    )
    odds = np.exp(pilot.scores(sample.words)) / NEGATIVES_FOR_EACH
    shares = np.where(sample.is_true, 1.0, np.clip(_HARDNESS * odds, _LEAST_SHARE_KEPT, 1))
    return Sample(sample.words, sample.is_true, 1 / shares, sample.folds).where(uniforms[::-1] < shares)
