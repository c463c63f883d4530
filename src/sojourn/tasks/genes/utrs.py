"""Untranslated regions, found by a second parse outwards from each end of a CDS.

They are added once the coding exons are settled, so asking for them changes no CDS.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from sojourn.common.arrays import Array
from sojourn.emissions.markov_categorical import MarkovCategorical
from sojourn.files.annotation import Span, Transcript, merged
from sojourn.files.gff3 import Gene
from sojourn.inference.segmentation import parse_segments
from sojourn.tasks.genes.content import count, introns_of, log_odds, markov_chain
from sojourn.tasks.genes.dna import N_BASES, Dna
from sojourn.tasks.genes.examples import FEWEST_GENES, Example
from sojourn.tasks.genes.grammar import ACCEPTOR, DONOR, SHORTEST_INTRON
from sojourn.tasks.genes.lengths import Length, fit_length
from sojourn.tasks.genes.signals import NO_SIGNAL, STRENGTHS, Sample, Signal, fit_signal, windows
from sojourn.tasks.genes.sites import candidates
from sojourn.transitions.segment_chain import SegmentChain

Own = TypeVar("Own", bound=Transcript)

SIDES = {"five_prime": -1, "three_prime": 1}
"""The way that each runs from the CDS, along the gene's strand."""
_KINDS = _ONLY, _FIRST, _INTRON, _LATER, _BEYOND = range(5)  # of segment; see `Utr.lengths`
LEAST_UTR_LENGTHS = 1, 1, SHORTEST_INTRON, 1
UTR_ORDER = 2
_UNLIKELY = 0.25
_END_STEP = 8  # bases between candidate ends
_LOG_MOTIF = 2 * np.log(N_BASES)  # the odds of a splice site's two fixed bases
_SMOOTHING, _LARGEST_TABLE, _SHARE_IN_REACH = 64.0, 1000, 0.99
_FALSE_ENDS_FOR_EACH, _MOST_HELD_OUT = 10, 150
_TRUSTS, _INTRON_COSTS = (0.15, 0.3, 0.6), (0.0, 2.0, 4.0, 6.0)


class Flank(NamedTuple):
    """What lies beyond one end of a CDS. Distances count outwards from it."""

    origin: int
    way: int
    room: int
    """The distance to the next CDS, or to a gap."""

    def span(self, near: int, far: int) -> Span:
        begin, end = sorted((self.origin + self.way * near, self.origin + self.way * far))
        return begin, end

    def utr_of(self, gene: Transcript) -> list[Span]:
        """The exons of the UTR as distances."""
        distances = (sorted(self.way * (edge - self.origin) for edge in exon) for exon in gene.exons)
        return sorted((max(near, 0), far) for near, far in distances if far > 0)


class _Strand:
    """What every flank on a strand reads, worked out once."""

    def __init__(self, dna: Dna, signals: list[Signal]) -> None:
        self.windows, self.words, self.signals = windows(dna), dna.words(UTR_ORDER), signals
        self.sites = {site: candidates(dna, site) for site in (DONOR, ACCEPTOR)}

    def splice_sites(self, site: int, flank: Flank) -> tuple[Array, Array]:
        """Distances and scores. The exon's side of a signal is left out, since it expects coding DNA."""
        begin, end = flank.span(1, flank.room - 1)
        own, signal = self.sites[site], self.signals[site]
        positions = own[own.searchsorted(begin) : own.searchsorted(end, "right")]
        parts = signal.parts(self.windows, positions)[:, slice(1, None) if site == DONOR else slice(-1)]
        return np.abs(positions - flank.origin), parts.sum(axis=1) + signal.bias + _LOG_MOTIF


@dataclass(frozen=True, eq=False)
class Utr:
    """The model of the UTRs on one side."""

    content: list[MarkovCategorical]
    """Of its exons, of its introns, and of what is beyond it."""
    end: Signal
    lengths: list[Length]
    """Of an unspliced UTR, a spliced one's exon next to the CDS, an intron, and a later exon."""
    spliced: list[float]
    """The probability of an intron after the first exon, and after a later one."""
    reach: int
    trust: float
    """The weight of content and of the end's signal."""
    intron_cost: float
    """What an intron's log-weight loses, as signals from coding genes overrate sites in a UTR."""

    @cached_property
    def _chain(self) -> SegmentChain:
        first, again = self.spliced
        start, moves = np.full(len(_KINDS), -np.inf), np.zeros((len(_KINDS), len(_KINDS)))
        start[[_ONLY, _FIRST]] = np.log([1 - first, first])
        moves[_LATER, [_BEYOND, _INTRON]] = np.log([1 - again, again])
        moves[_INTRON, _LATER] = -self.intron_cost
        tables = [*(length.from_one() for length in self.lengths), np.zeros(1)]
        tails = [*(length.log_tail for length in self.lengths), -np.finfo(float).eps]  # beyond is free
        return SegmentChain(start, moves, tables, tails, np.where(np.array(_KINDS) == _BEYOND, 0, -np.inf))

    @cached_property
    def _log_odds(self) -> list[Array]:
        return [log_odds(own, self.content[-1])[0] for own in self.content[:-1]]

    def find(self, strand: _Strand, flank: Flank) -> list[Span]:
        """The exons as distances. The introns are the best parse's, and the end is the posterior median."""
        flank = flank._replace(room=min(flank.room, self.reach))
        if flank.room < 2:
            return []
        words = strand.words[slice(*flank.span(0, flank.room))][:: flank.way]
        exon, intron = (odds[words] for odds in self._log_odds)
        densities = self.trust * np.column_stack([exon, exon, intron, exon, 0 * exon])
        ends = np.arange(1, flank.room, _END_STEP)
        end_scores = self.end.scores(strand.windows[flank.origin + flank.way * ends])
        end_scores = self.trust * end_scores + np.log(_END_STEP)  # each candidate stands for so many ends
        near, far = (strand.splice_sites(site, flank) for site in (DONOR, ACCEPTOR)[:: flank.way])
        moves = [(near, _FIRST, _INTRON), (near, _LATER, _INTRON), (far, _INTRON, _LATER)]
        moves += [((ends, end_scores), kind, _BEYOND) for kind in (_ONLY, _LATER)]
        boundaries = [
            np.column_stack(np.broadcast_arrays(at, *kinds, scores)) for (at, scores), *kinds in moves
        ]
        found = parse_segments(self._chain, densities, np.vstack(boundaries))
        *exons, (near_edge, far_edge) = np.column_stack([found.begins, found.ends])[:-1:2].tolist()
        median = int(np.argmax(found.posteriors[:, _BEYOND] >= 0.5))
        is_in_last_exon = median > near_edge and found.posteriors[near_edge:median, _INTRON].max() < _UNLIKELY
        return [*exons, (near_edge, median if is_in_last_exon else far_edge)]


def _flanks(dna: Dna, genes: list[Own], way: int) -> Iterator[tuple[Own, Flank]]:
    """Of the genes on the + strand."""
    walls = np.sort(
        [0, len(dna), *dna.gaps().ravel(), *(edge for gene in genes for edge in (gene.begin, gene.end))]
    )
    for gene in genes:
        if gene.strand == "+":
            origin = gene.end if way > 0 else gene.begin
            beyond = walls.searchsorted(origin) + 1 if way > 0 else walls.searchsorted(origin, "right") - 2
            wall = walls.take(beyond, mode="clip")
            yield gene, Flank(origin, way, abs(int(wall) - origin))


def with_utrs(dna: Dna, genes: list[Gene], utrs: dict[str, Utr], signals: list[Signal]) -> list[Gene]:
    """The genes, with a UTR at each end that the DNA holds."""
    for own in (dna, dna.reverse_complement()):
        strand, added = _Strand(own, signals), {gene: list(gene.exons) for gene in genes}
        for side, utr in utrs.items():
            for gene, flank in _flanks(own, genes, SIDES[side]):
                if gene.has_stop if flank.way > 0 else gene.has_start:
                    added[gene] += [flank.span(*exon) for exon in utr.find(strand, flank)]
        genes = [replace(gene, exons=merged(added[gene])).mirrored(len(dna)) for gene in genes]
    return genes


def train_utr(folds: list[Example], side: str, signals: list[Signal]) -> Utr | None:
    """None if too few genes have one. Its settings are chosen on the first fold, by a model of the rest."""
    way, strands = SIDES[side], [own for fold in folds for own in (fold, fold.reverse_complement())]
    known = [
        [(flank, utr) for gene, flank in _flanks(own.dna, own.genes, way) if (utr := flank.utr_of(gene))]
        for own in strands
    ]
    if sum(map(len, known)) < FEWEST_GENES or not any(known[2:]):
        return None
    trial = _fit([own.dna for own in strands[2:]], known[2:])
    held_out = [(_Strand(strands[k].dna, signals), known[k][:_MOST_HELD_OUT]) for k in range(2)]

    def misses(model: Utr, parts: Callable[[list[Span]], Iterable[object]]) -> int:
        pairs = ((true, model.find(strand, flank)) for strand, own in held_out for flank, true in own)
        return sum(len(set(parts(true)) ^ set(parts(found))) for true, found in pairs if found)

    cost = min(_INTRON_COSTS, key=lambda cost: misses(replace(trial, intron_cost=cost), introns_of))
    trust = min(_TRUSTS, key=lambda trust: misses(replace(trial, intron_cost=cost, trust=trust), _bases))
    return replace(_fit([own.dna for own in strands], known), trust=trust, intron_cost=cost)


def _bases(spans: list[Span]) -> set[int]:
    return {base for span in spans for base in range(*span)}


def _fit(strands: list[Dna], known: list[list[tuple[Flank, list[Span]]]]) -> Utr:
    utrs = [utr for own in known for _, utr in own]
    spliced = [utr for utr in utrs if len(utr) > 1]
    later = [exon for utr in spliced for exon in utr[1:]]
    groups = (
        [utr[0] for utr in utrs if len(utr) == 1],
        [utr[0] for utr in spliced],
        [i for utr in spliced for i in introns_of(utr)],
        later,
    )
    lengths = [
        fit_length([far - near for near, far in spans], least, _LARGEST_TABLE)
        for spans, least in zip(groups, LEAST_UTR_LENGTHS, strict=True)
    ]
    reach = int(np.quantile([utr[-1][1] for utr in utrs], _SHARE_IN_REACH)) + 2 * _END_STEP

    counts, words, is_true, rng = [], [], [], np.random.default_rng(0)
    for dna, own in zip(strands, known, strict=True):
        regions = (
            [flank.span(*exon) for flank, utr in own for exon in utr],
            [flank.span(*intron) for flank, utr in own for intron in introns_of(utr)],
            [flank.span(utr[-1][1], max(utr[-1][1], min(flank.room, reach))) for flank, utr in own],
        )
        counts.append([count(dna, spans, UTR_ORDER) for spans in regions])
        all_windows = windows(dna)
        for flank, utr in own:
            if (end := utr[-1][1]) < flank.room:
                distances = np.append(end, rng.integers(min(flank.room, reach), size=_FALSE_ENDS_FOR_EACH))
                words.append(all_windows[flank.origin + flank.way * distances])
                is_true += [True] + [False] * _FALSE_ENDS_FOR_EACH
    end_signal = NO_SIGNAL
    if words:
        sample = Sample(np.vstack(words), np.array(is_true), np.ones(len(is_true)), np.zeros(len(is_true)))
        end_signal = fit_signal(sample, min(STRENGTHS))
    shares = [(len(spliced) + 0.5) / (len(utrs) + 1), (len(later) - len(spliced) + 0.5) / (len(later) + 1)]
    content = [markov_chain(own, _SMOOTHING) for own in np.sum(counts, axis=0)]
    return Utr(content, end_signal, lengths, shares, reach, _TRUSTS[1], _INTRON_COSTS[1])
