"""The recursion's input for a stretch of DNA: its lattice, and the features of each boundary.

A boundary's score is linear in its features. Those are the features of its site, and for each measure of
content the difference of running sums that gives every segment its own total.
"""

from dataclasses import dataclass

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.fasta import UNKNOWN_BASE
from sojourn.inference.lattice import Barriers, Lattice
from sojourn.kernels.segments import NONE
from sojourn.tasks.genes import grammar
from sojourn.tasks.genes.content import Content
from sojourn.tasks.genes.dna import CODON, START_CODONS, STOP_CODONS, Dna
from sojourn.tasks.genes.examples import Example
from sojourn.tasks.genes.grammar import N_KINDS, SITES, START, TRACK_OF_KIND, on_strand
from sojourn.tasks.genes.signals import Signal, windows
from sojourn.tasks.genes.sites import candidates, true_sites

SITE_FEATURES = "score", "above 0", "above 4", "upstream", "downstream", "inner start", "rescued"
"""A site is rescued if it is a candidate only because it is true, which happens only in training. Without a
weight of their own, such sites would teach that a poor score does no harm."""
CONTENT_FEATURES = "coding odds", "intron odds", "coding bases", "intron bases", "masked coding bases"
_KNOTS = 0.0, 4.0


@dataclass(frozen=True, eq=False)
class Sensors:
    """For each of the SITES, a signal and the least score of a candidate; and the chains of content."""

    signals: list[Signal]
    thresholds: list[float]
    content: Content


@dataclass(frozen=True, eq=False)
class Evidence:
    """By boundary of the lattice."""

    lattice: Lattice
    sites: Array
    """Its kind of site; at the two ends, where the site's features are 0, any."""
    site_features: Array
    content_features: Array
    is_true: Array
    """In training, whether a training gene has its site."""

    def without_rescued(self) -> "Evidence":
        return self.select(self.site_features[:, SITE_FEATURES.index("rescued")] == 0)

    def select(self, kept: Array) -> "Evidence":
        arrays = self.sites, self.site_features, self.content_features, self.is_true
        return Evidence(self.lattice.select(kept), *(array[kept] for array in arrays))


def gather_evidence(example: Example, sensors: Sensors) -> Evidence:
    """The sites of the example's genes, if it has any, are candidates whatever their scores."""
    n_rows, strands = len(example.dna), list(example.strands())
    positions, sources, targets, rows, barriers = [], [], [], [], []
    site_kinds, site_features, is_true = [], [], []
    n_sites = 0
    for is_reverse, strand in zip((False, True), strands, strict=True):
        all_windows = windows(strand.dna)
        for site in range(len(SITES)):
            places, features, is_known = _sites(strand, all_windows, site, sensors)
            for own in grammar.boundaries(strand.dna, site, places):
                before, after = on_strand(own.sources, is_reverse), on_strand(own.targets, is_reverse)
                positions.append(n_rows - places[own.sites] if is_reverse else places[own.sites])
                sources.append(after if is_reverse else before)
                targets.append(before if is_reverse else after)
                rows.append(own.sites + n_sites)
            site_kinds.append(np.full(len(places), site, np.int8))
            site_features.append(features)
            is_true.append(is_known)
            n_sites += len(places)
        for kinds, begins, ends in grammar.barriers(strand.dna):
            barred = Barriers(on_strand(np.array(kinds), is_reverse).tolist(), begins, ends)
            barriers.append(barred.mirrored(n_rows) if is_reverse else barred)

    joined = np.concatenate(positions), np.concatenate(sources), np.concatenate(targets)
    lattice, origins = Lattice.build(n_rows, N_KINDS, *joined, barriers)
    site_rows = np.concatenate([*rows, [NONE]])[origins]  # each table gains a last row, for the two ends
    return Evidence(
        lattice,
        np.concatenate([*site_kinds, [START]], dtype=np.int8)[site_rows],
        np.vstack([*site_features, np.zeros(len(SITE_FEATURES))], dtype=np.float32).take(site_rows, axis=0),
        _content_features(lattice, [strand.dna for strand in strands], sensors.content),
        np.concatenate([*is_true, [False]])[site_rows],
    )


def _sites(strand: Example, all_windows: Array, site: int, sensors: Sensors) -> tuple[Array, Array, Array]:
    """The positions of the candidates that score well enough, their SITE_FEATURES, and which are true."""
    signal, positions = sensors.signals[site], candidates(strand.dna, site)
    parts = signal.parts(all_windows, positions)
    scores, is_true = parts.sum(axis=1) + signal.bias, np.isin(positions, true_sites(strand.genes, site))
    is_poor = scores < sensors.thresholds[site]
    positions, parts, scores, is_true, is_rescued = (
        own[is_true | ~is_poor] for own in (positions, parts, scores, is_true, is_poor)
    )
    is_inner = _is_inner_start(strand.dna, positions) if site == START else np.zeros(len(positions))
    hinges = [np.maximum(scores - knot, 0) for knot in _KNOTS]
    features = np.column_stack([scores, *hinges, parts[:, 0], parts[:, -1], is_inner]) * ~is_rescued[:, None]
    return positions, np.column_stack([features, is_rescued]), is_true


def _is_inner_start(dna: Dna, positions: Array) -> Array:
    """Whether the open reading frame has an earlier start codon."""
    is_inner, motifs = np.zeros(len(positions), bool), (dna.find(START_CODONS), dna.find(STOP_CODONS))
    for frame in range(CODON):
        own = positions % CODON == frame
        in_frame = (np.append(NONE, found[found % CODON == frame]) for found in motifs)
        last_start, last_stop = (found[found.searchsorted(positions[own]) - 1] for found in in_frame)
        is_inner[own] = last_start > last_stop
    return is_inner


def _content_features(lattice: Lattice, strands: list[Dna], content: Content) -> Array:
    """(E, CONTENT_FEATURES)."""
    on_a_strand = CODON + 1
    known, masked = 2 * on_a_strand, 2 * on_a_strand + 1
    tracks = np.empty((masked + 1, lattice.n_rows))
    content.fill_tracks(strands[0], tracks[:on_a_strand])
    content.fill_tracks(strands[1], tracks[on_a_strand:known, ::-1])
    tracks[known], tracks[masked] = strands[0].bases != UNKNOWN_BASE, strands[0].is_masked
    odds = np.concatenate([TRACK_OF_KIND, TRACK_OF_KIND + on_a_strand, [NONE, NONE]])
    coding, intron = grammar.CLASS_OF_KIND < grammar.INTRON, grammar.CLASS_OF_KIND == grammar.INTRON
    read = (coding, odds), (intron, odds), (coding, known), (intron, known), (coding, masked)
    return lattice.content(tracks, np.array([np.where(kinds, track, NONE) for kinds, track in read]))
