"""The filters that spare most proteins the full model.

They keep every protein that HMMER's do. The first scores single segments, and passes any protein in which two
could do better than one. HMMER's Viterbi filter is left out, as Forward in lanes is quick enough.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.files.hmmer3 import Tail
from sojourn.files.proteins import Proteins
from sojourn.kernels.profile import ungapped
from sojourn.kernels.profile.scalar_scores import biased_null
from sojourn.tasks.profiles.scorer import (
    BIT,
    FREE_LOOPS,
    THIRD_OF_A_BIT,
    Scorer,
    in_thirds,
    leaving,
    null_score,
)

UNGAPPED_P, FORWARD_P = 0.02, 1e-5  # the largest P-values that pass

_PART_RESIDUES = 1 << 19
_ENOUGH_TASKS = 64  # with that many pairs of a profile and a part, larger parts fill their lanes better
_FEWEST_BUSY_LANES = 5  # of eight: with fewer, one protein at a time is quicker
_BIASED_SHARE = 1 / 8  # of the profile's length: the mean stretch of biased composition


class Part:
    """Some of a batch's proteins, longest first, with what the filters need of them for any profile."""

    def __init__(self, proteins: Proteins, numbers: Array) -> None:
        self.proteins, self.numbers = proteins, numbers
        self.starts, self.lengths = proteins.starts[numbers], proteins.lengths[numbers]

    @staticmethod
    def all_of(proteins: Proteins, n_profiles: int = 1) -> list["Part"]:
        """Parts of about equal work. In each the lengths are alike, so that its lanes end together."""
        order = np.argsort(-proteins.lengths, kind="stable")
        stops = proteins.lengths[order].cumsum()
        count = math.ceil(min(stops[-1] / _PART_RESIDUES, _ENOUGH_TASKS / n_profiles))
        cuts = stops.searchsorted(np.arange(1, count) * stops[-1] / count)
        return [Part(proteins, numbers) for numbers in np.split(order, cuts) if len(numbers)]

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


def candidates(scorer: Scorer, part: Part) -> Iterator[tuple[int, float]]:
    """The number of each protein that may pass the filters, and the Forward score that it needs to."""
    calibration, codes = scorer.profile.calibration, part.proteins.codes
    assert calibration is not None
    # What the best segment adds to a path. If that is positive, a chain of segments may score still more.
    gain = (
        ungapped.best_segments(scorer.bytes_by_node, part.dealt) + scorer.ungapped_entry + part.leaving_score
    )
    single_bits = gain * (THIRD_OF_A_BIT / BIT) + part.flank_bits
    bits = np.where(gain > 0, np.inf, single_bits)
    least = _gumbel_score(calibration.ungapped, UNGAPPED_P)
    kept = np.flatnonzero(bits >= least)
    bias = _bias_bits(scorer, codes, part.starts[kept], part.lengths[kept])
    is_kept = bits[kept] - bias >= least
    kept, needed = kept[is_kept], bias[is_kept] + tail_score(calibration.forward, FORWARD_P)
    # The search for domains begins with Forward on its own. Lanes would only repeat that for a protein that
    # is all but sure to pass, and would be mostly idle beside one that is far longer than the rest.
    lengths = part.lengths[kept] * (single_bits[kept] < needed)
    in_lanes = (lengths > 0) & (lengths * _FEWEST_BUSY_LANES <= lengths[::-1].cumsum()[::-1])
    in_lanes = np.logical_or.accumulate(in_lanes) & (lengths > 0)
    forward = np.full(len(kept), np.inf)
    forward[in_lanes] = scorer.forward_bits(codes, part.starts[kept[in_lanes]], lengths[in_lanes])
    passes = forward >= needed
    return zip(part.numbers[kept[passes]].tolist(), needed[passes].tolist(), strict=True)


def _bias_bits(scorer: Scorer, codes: Array, starts: Array, lengths: Array) -> Array:
    """The bits that the profile's mean composition alone explains in each protein."""
    nats = np.empty(len(starts))
    biased_null(scorer.composition_odds, len(scorer.profile) * _BIASED_SHARE, codes, starts, lengths, nats)
    return nats / BIT


def _gumbel_score(tail: Tail, p_value: float) -> float:
    return tail.location - math.log(-math.log1p(-p_value)) / tail.slope


def tail_score(tail: Tail, p_value: float) -> float:
    """The Forward score with this P-value."""
    return tail.location - math.log(p_value) / tail.slope if p_value < 1 else -math.inf


def tail_p_value(tail: Tail, bits: float) -> float:
    """The chance that an unrelated protein has at least this Forward score."""
    return math.exp(min(-tail.slope * (bits - tail.location), 0.0))
