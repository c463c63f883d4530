"""A protein's final score and its domains, with the correction for biased composition (null2)."""

import math
from typing import NamedTuple

from sojourn.common.arrays import Array
from sojourn.files.hits import DomainCounts
from sojourn.tasks.profiles.decoding import Decoder
from sojourn.tasks.profiles.scorer import BIT, leaving, null_score

_LOG_PRIOR_OF_BIAS = -math.log(256)


class ScoredDomain(NamedTuple):
    """The fields of a `Domain` that do not depend on the rest of the search."""

    envelope: tuple[int, int]
    alignment: tuple[int, int]
    nodes: tuple[int, int]
    bits: float
    bias: float
    accuracy: float


class Scored(NamedTuple):
    bits: float
    bias: float
    domains: list[ScoredDomain]
    counts: DomainCounts


def score_protein(
    decoder: Decoder, residues: Array, corrects_bias: bool, least_forward: float = -math.inf
) -> Scored | None:
    """The greater of the protein's Forward score and the sum over its domains.

    None if it has no domain, or its Forward score does not pass `least_forward` bits.
    """
    length = len(residues)
    null, flank = null_score(length), math.log1p(-leaving(length))

    def in_bits(score: float, n_in_domains: int, correction: float) -> tuple[float, float]:
        bias = _log_one_plus_exp(correction + _LOG_PRIOR_OF_BIAS) if corrects_bias else 0.0
        return (score + (length - n_in_domains) * flank - null - bias) / BIT, bias / BIT

    forward, expected, regions = decoder.regions(residues, least_forward * BIT + null)
    domains: list[ScoredDomain] = []
    whole_correction = summed_score = summed_correction = 0.0
    n_summed = n_overlaps = 0
    for first, last, has_several in regions:
        envelopes, by_residue = [(0, last - first)], None
        if has_several:
            envelopes, by_residue = decoder.split(residues[first:last], length)
            whole_correction += by_residue.sum()
        for left, right in envelopes:
            start, stop = first + left, first + right
            if (aligned := decoder.align(residues[start:stop], length)) is None:
                continue
            correction = aligned.correction if by_residue is None else float(by_residue[left:right].sum())
            whole_correction += correction if by_residue is None else 0.0
            if aligned.score > (correction if corrects_bias else 0.0):
                summed_score, summed_correction = summed_score + aligned.score, summed_correction + correction
                n_summed += stop - start
            n_overlaps += bool(domains and start < domains[-1].envelope[1])
            spans = (
                (start + 1, stop),
                (start + aligned.start + 1, start + aligned.stop),
                (int(aligned.nodes[aligned.start]), int(aligned.nodes[aligned.stop - 1])),
            )
            scores = in_bits(aligned.score, stop - start, correction)
            domains.append(ScoredDomain(*spans, *scores, aligned.accuracy))
    if not domains:
        return None
    scores = in_bits(forward, length, float(whole_correction))
    if n_summed:
        scores = max(scores, in_bits(summed_score, n_summed, summed_correction))
    n_clustered = sum(has_several for *_, has_several in regions)
    return Scored(
        *scores, domains, DomainCounts(expected, len(regions), n_clustered, n_overlaps, len(domains))
    )


def _log_one_plus_exp(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
