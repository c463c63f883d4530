"""Training: sensors by cross-validation, then the weights that combine them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sojourn.engine.base import Engine
from sojourn.engine.choice import choose_engine
from sojourn.engine.cpu.pool import single_threaded_blas
from sojourn.files.annotation import Span, Transcript, merged
from sojourn.files.fasta import Record
from sojourn.files.gff3 import Gene
from sojourn.tasks.arguments import each_record
from sojourn.tasks.genes.accuracy import Accuracy, compare
from sojourn.tasks.genes.content import train_content
from sojourn.tasks.genes.evidence import Evidence, Sensors, gather_evidence
from sojourn.tasks.genes.examples import N_FOLDS, Example, apart_from, cut_out, gather, into_folds
from sojourn.tasks.genes.grammar import SITES
from sojourn.tasks.genes.lengths import Length, train_lengths
from sojourn.tasks.genes.model import GeneModel
from sojourn.tasks.genes.parsing import parse
from sojourn.tasks.genes.sites import train_signal
from sojourn.tasks.genes.utrs import SIDES, train_utr
from sojourn.tasks.genes.weights import Weights, fit_weights

_MOST_BASES_PARSED = 10_000_000  # to fit the weights, which are few
_LONG_GENE_QUANTILE = 0.995
_CONVINCING_LENGTH = 300  # coding bases
_MOST_UNANNOTATED = 0.2  # convincing genes outside the annotation, for each in it
_NEAR_A_GENE = 300  # bases


class Training(NamedTuple):
    """What `train` gives.

    Attributes:
        model: The trained model.
        n_genes: How many genes it learnt from.
        skipped: How many transcripts were left out, by reason.
        n_unannotated: If the annotation proved to hold only some of the genes, how many likely genes next to
            them were kept out of the intergenic DNA.
        held_out: The accuracy on the training genes, each found with the other folds' signals and content.

    Examples:
        `print(train(records, transcripts).held_out)` tells what accuracy to expect.
    """

    model: GeneModel
    n_genes: int
    skipped: dict[str, int]
    n_unannotated: int
    held_out: Accuracy


class _Folds(NamedTuple):
    """The parts of a model, and the evidence that each fold gets from the sensors of the others."""

    sensors: Sensors
    lengths: list[Length]
    examples: list[Example]
    evidence: list[Evidence]

    def local_weights(self, engine: Engine) -> Weights:
        """Fitted only in and around the training genes, so that genes elsewhere do not count as errors."""
        near = []
        for example, own in zip(self.examples, self.evidence, strict=True):
            spans = merged((gene.begin - _NEAR_A_GENE, gene.end + _NEAR_A_GENE) for gene in example.genes)
            is_near = np.searchsorted(np.ravel(spans), own.lattice.positions) % 2 == 1
            near.append(own.select(is_near | own.lattice.is_end))
        return fit_weights(near, self.lengths, engine, rounds=1)

    def parses(self, weights: Weights) -> list[list[Gene]]:
        chain = weights.chain(self.lengths, allows_partial=False)
        unaided = (own.without_rescued() for own in self.evidence)
        return [parse(own, chain, weights.scores(own)) for own in unaided]


def train(
    records: Iterable[Record],
    transcripts: Iterable[Transcript],
    engine: Engine | None = None,
    on_step: Callable[[str], None] = lambda step: None,
) -> Training:
    """Learn a species' genes from a genome and its annotation, which may hold all its genes or only some.

    Args:
        records: Such as `sojourn.files.fasta.read_records` gives.
        transcripts: Such as `sojourn.files.annotation.read_annotation` gives, with any number of isoforms.
        engine: `Threads(n)`; by default every core. The model is the same on any number.
        on_step: Called with a few words as each step begins.

    Returns:
        The model, what it learnt from, and its cross-validated accuracy.

    Examples:
        `train(read_records("genome.fa"), read_annotation("genes.gff3")).model.save("species.json")`
    """
    engine = choose_engine(engine)
    on_step("reading")
    pieces, census = gather(each_record(records), list(transcripts))
    with single_threaded_blas():  # whose sums would otherwise depend on the number of threads
        folds, n_unannotated = _cross_fit(pieces, engine, on_step), 0
        on_step("looking for genes that are not annotated")
        holes = list(map(_unannotated, folds.examples, folds.parses(folds.local_weights(engine))))
        if sum(map(len, holes)) > _MOST_UNANNOTATED * sum(len(own.genes) for own in folds.examples):
            del folds  # its evidence is large
            n_unannotated, parsed = sum(map(len, holes)), _n_parsed(pieces)
            unchecked = [piece.trimmed(_NEAR_A_GENE) for piece in pieces[parsed:]]
            pieces = cut_out(pieces[:parsed], holes) + unchecked
            folds = _cross_fit(pieces, engine, on_step)
        on_step("weighing the evidence")
        weights = fit_weights(folds.evidence, folds.lengths, engine)
        held_out = compare(_pooled(folds.parses(weights)), _pooled(own.isoforms for own in folds.examples))
        on_step("learning UTRs")
        whole, sensors = into_folds(pieces), folds.sensors
        utrs = engine.map(lambda side: train_utr(whole, side, sensors.signals), list(SIDES))
    spans = [gene.end - gene.begin for piece in pieces for gene in piece.genes]
    trained = {side: utr for side, utr in zip(SIDES, utrs, strict=True) if utr}
    model = GeneModel(sensors, folds.lengths, weights, trained, int(np.quantile(spans, _LONG_GENE_QUANTILE)))
    return Training(model, census.n_genes, dict(census.skipped.most_common()), n_unannotated, held_out)


def _cross_fit(pieces: list[Example], engine: Engine, on_step: Callable[[str], None]) -> _Folds:
    folds, trained = into_folds(pieces), []
    for site, name in enumerate(SITES):
        on_step(f"learning {name} sites")
        trained.append(train_signal(folds, site, engine))
    on_step("learning content")
    sensors = [
        Sensors([signals[fold] for signals, _ in trained], [threshold for _, threshold in trained], content)
        for fold, content in enumerate(train_content(folds))
    ]
    parsed = into_folds(pieces[: _n_parsed(pieces)])
    evidence = engine.map(lambda fold: gather_evidence(parsed[fold], sensors[fold]), range(len(parsed)))
    return _Folds(sensors[-1], train_lengths(pieces), parsed, evidence)


def _n_parsed(pieces: list[Example]) -> int:
    return max(N_FOLDS, int(np.cumsum([len(piece.dna) for piece in pieces]).searchsorted(_MOST_BASES_PARSED)))


def _unannotated(example: Example, predicted: list[Gene]) -> list[Span]:
    """The convincing predictions that touch no annotated gene, and are not repeats."""
    return [
        (gene.begin, gene.end)
        for gene in apart_from(example.genes, predicted)
        if gene.coding_length >= _CONVINCING_LENGTH
        and example.dna.is_masked[gene.begin : gene.end].mean() < 0.5
    ]


def _pooled(by_fold: Iterable[Iterable[Transcript]]) -> list[Transcript]:
    return [replace(own, record=str(fold)) for fold, group in enumerate(by_fold) for own in group]
