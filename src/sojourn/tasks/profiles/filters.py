"""The filters that spare most proteins the full model.

They keep every protein that HMMER's do. The first scores single segments, and passes any protein in which two
could do better than one. HMMER's Viterbi filter is left out, as Forward in lanes is quick enough.
"""

import math
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.hmmer3 import Tail
from sojourn.files.proteins import LETTERS, Proteins
from sojourn.kernels.profile import ungapped
from sojourn.kernels.profile.scalar_scores import biased_null
from sojourn.tasks.profiles.priors import BACKGROUND, LIKELY_MEMBERS
from sojourn.tasks.profiles.scorer import (
    BIT,
    FREE_LOOPS,
    THIRD_OF_A_BIT,
    Scorer,
    in_thirds,
    leaving,
    mean_composition,
    null_score,
)

UNGAPPED_P, FORWARD_P = 0.02, 1e-5  # the largest P-values that pass

_PART_RESIDUES = 1 << 19
_BIASED_SHARE = 1 / 8  # of the profile's length: the mean stretch of biased composition


class Part:
    """Some of a batch's proteins, longest first, with what the filters need of them for any profile."""

    def __init__(self, proteins: Proteins, numbers: Array) -> None:
        self.proteins, self.numbers = proteins, numbers
        self.starts, self.lengths = proteins.starts[numbers], proteins.lengths[numbers]

    @staticmethod
    def all_of(proteins: Proteins) -> list["Part"]:
        """Parts of about equal work. In each the lengths are alike, so that its lanes end together."""
        order = np.argsort(-proteins.lengths, kind="stable")
        stops = proteins.lengths[order].cumsum()
        count = math.ceil(stops[-1] / _PART_RESIDUES)
        cuts = stops.searchsorted(np.arange(1, count) * stops[-1] / count)
        return [Part(proteins, numbers) for numbers in np.split(order, cuts)]

    @cached_property
    def dealt(self) -> ungapped.Dealt:
        return ungapped.deal(self.proteins.codes, self.starts, self.lengths)

    @cached_property
    def leaving_score(self) -> Array:
        """In the first filter's units."""
        return np.asarray(in_thirds(np.log(leaving(self.lengths))))

    @cached_property
    def flank_bits(self) -> Array:
        """What an ungapped score gains after its last segment, less the null score."""
        return np.asarray((self.leaving_score * THIRD_OF_A_BIT - FREE_LOOPS - null_score(self.lengths)) / BIT)


def survivors(scorer: Scorer, part: Part) -> Array:
    """The numbers of the proteins that pass every filter."""
    calibration, codes = scorer.profile.calibration, part.proteins.codes
    assert calibration is not None
    # What the best segment adds to a path. If that is positive, a chain of segments may score still more.
    gain = (
        ungapped.best_segments(scorer.bytes_by_node, part.dealt) + scorer.ungapped_entry + part.leaving_score
    )
    bits = np.where(gain > 0, np.inf, gain * (THIRD_OF_A_BIT / BIT) + part.flank_bits)
    least = _gumbel_score(calibration.ungapped, UNGAPPED_P)
    kept = np.flatnonzero(bits >= least)
    bias = _bias_bits(scorer, codes, part.starts[kept], part.lengths[kept])
    is_kept = bits[kept] - bias >= least
    kept, bias = kept[is_kept], bias[is_kept]
    forward = scorer.forward_bits(codes, part.starts[kept], part.lengths[kept])
    return np.asarray(part.numbers[kept[forward - bias >= tail_score(calibration.forward, FORWARD_P)]])


def _bias_bits(scorer: Scorer, codes: Array, starts: Array, lengths: Array) -> Array:
    """The bits that the profile's mean composition alone explains in each protein."""
    profile, nats = scorer.profile, np.empty(len(starts))
    composition = mean_composition(profile) if profile.composition is None else profile.composition
    odds = LIKELY_MEMBERS @ (composition / BACKGROUND)
    odds[LETTERS.index("*")] = 1
    biased_null(odds, len(profile) * _BIASED_SHARE, codes, starts, lengths, nats)
    return nats / BIT


def _gumbel_score(tail: Tail, p_value: float) -> float:
    return tail.location - math.log(-math.log1p(-p_value)) / tail.slope


def tail_score(tail: Tail, p_value: float) -> float:
    """The Forward score with this P-value."""
    return tail.location - math.log(p_value) / tail.slope if p_value < 1 else -math.inf


def tail_p_value(tail: Tail, bits: float) -> float:
    """The chance that an unrelated protein has at least this Forward score."""
    return math.exp(min(-tail.slope * (bits - tail.location), 0.0))
