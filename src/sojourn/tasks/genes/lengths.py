"""Distributions of lengths: a smoothed table, then a geometric tail."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.tasks.genes.content import introns_of
from sojourn.tasks.genes.dna import CODON
from sojourn.tasks.genes.examples import Example
from sojourn.tasks.genes.grammar import INTRON, LEAST_LENGTHS, LENGTH_CLASSES

_GRID_POINTS, _LONGEST = 400, 1e7  # the density is estimated on a grid of logarithms up to this length
_BANDWIDTHS = 0.04, 0.07, 0.12, 0.2, 0.35, 0.6
_VAGUE_SPREAD, _VAGUE_COUNT = 1.5, 2.0  # a wide log-normal, worth so many observations, covers the unseen
_SHARE_IN_TABLE = 0.98
_LARGEST_TABLE, _LARGEST_GAP_TABLE = 6000, 600  # time grows with them, and stops are the commonest sites
_TYPICAL = 300  # stands in for the data of a class that has none


@dataclass(frozen=True, eq=False)
class Length:
    """Log-probabilities of the lengths from `least` on, and what each base beyond them adds."""

    least: int
    table: Array
    log_tail: float

    def from_one(self) -> Array:
        return np.append(np.full(self.least - 1, -np.inf), self.table)


def fit_length(observed: ArrayLike, least: int, largest_table: int = _LARGEST_TABLE) -> Length:
    """A kernel estimate on the log scale, with the bandwidths that best predict each length from the rest."""
    lengths = np.maximum(observed, least) if np.size(observed) else np.array([_TYPICAL])
    grid, step = np.linspace(0, np.log(_LONGEST), _GRID_POINTS, retstep=True)
    counts = np.bincount(
        np.rint(np.log(lengths) / step).astype(int).clip(max=len(grid) - 1), minlength=len(grid)
    )
    vague = _VAGUE_COUNT * _normal(grid, np.log(lengths).mean(), _VAGUE_SPREAD)

    # Kernels widen where lengths are sparse, so that a sharp peak and a long tail are both followed.
    pilot = _normal(grid[:, None], grid, np.median(_BANDWIDTHS)) @ counts + vague
    widening = (pilot / np.exp(counts @ np.log(pilot) / counts.sum())) ** -0.5
    kernels = [_normal(grid[:, None], grid, bandwidth * widening) for bandwidth in _BANDWIDTHS]
    seen = counts > 0
    best = max(kernels, key=lambda own: counts[seen] @ log((own @ counts - own.diagonal() + vague)[seen]))
    density = (best @ counts + vague) / (counts.sum() + _VAGUE_COUNT)

    size = max(least + 1, int(min(np.quantile(lengths, _SHARE_IN_TABLE), largest_table)))
    within = np.arange(least, size + 1)
    table = np.interp(np.log(within), grid, np.log(density)) - np.log(within)
    mean_excess = np.append(lengths[lengths > size] - size, size).mean()  # one imagined length steadies it
    return Length(least, table.round(4), -1 / mean_excess)


def _normal(at: Array, mean: ArrayLike, spread: ArrayLike) -> Array:
    return np.asarray(
        np.exp(-(np.divide(at - mean, spread) ** 2) / 2) / np.multiply(spread, np.sqrt(2 * np.pi))
    )


def train_lengths(pieces: list[Example]) -> list[Length]:
    """One for each of the LENGTH_CLASSES."""
    seen: dict[str, list[int]] = {name: [] for name in LENGTH_CLASSES}
    for piece in pieces:
        for gene in piece.genes:
            exons = [end - begin for begin, end in gene.cds][:: 1 if gene.strand == "+" else -1]
            exons[-1] -= CODON
            names = (
                ["single"] if len(exons) == 1 else ["initial", *["internal"] * (len(exons) - 2), "terminal"]
            )
            for name, length in zip(names, exons, strict=True):
                seen[name].append(length)
            seen["intron"] += [end - begin for begin, end in introns_of(gene.cds)]
        for left, right in pairwise(piece.genes):
            name = {"+-": "convergent", "-+": "divergent"}.get(left.strand + right.strand, "tandem")
            seen[name].append(right.begin - left.end + CODON * ((left.strand == "+") + (right.strand == "-")))
    classes = list(zip(seen.values(), LEAST_LENGTHS, strict=True))
    lengths = [fit_length(*own) for own in classes[: INTRON + 1]]

    # Pieces end in long gaps, so the gaps within them are too short a sample for the tail.
    n_genes = sum(len(piece.genes) for piece in pieces)
    outside = sum(len(piece.dna) - sum(gene.end - gene.begin for gene in piece.genes) for piece in pieces)
    # A tail that fell faster than an intron's would make a gene around every long run of N.
    mean_gap = max(outside / n_genes + _TYPICAL, -1 / lengths[INTRON].log_tail)
    for observed, least in classes[INTRON + 1 :]:
        own = fit_length([*observed, mean_gap], least, _LARGEST_GAP_TABLE)
        lengths.append(Length(least, own.table, -1 / mean_gap))
    return lengths
