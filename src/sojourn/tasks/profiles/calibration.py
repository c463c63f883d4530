"""E-values' constants, from the scores of random proteins (Eddy, 2008).

The slope of the tails follows from the profile's length and information, so only their locations are fitted.
The proteins are always the same, so a profile's calibration is too.
"""

import math

import numpy as np

from sojourn.common.arrays import Array, log
from sojourn.files.hmmer3 import Calibration, ProfileFields, Tail
from sojourn.files.proteins import LETTERS
from sojourn.kernels.profile.layout import MM
from sojourn.kernels.profile.scalar_scores import ENTRY, best_paths
from sojourn.tasks.profiles.priors import BACKGROUND, information
from sojourn.tasks.profiles.scorer import (
    BIT,
    FREE_LOOPS,
    THIRD_OF_A_BIT,
    Scorer,
    in_thirds,
    leaving,
    null_score,
)

_EDGE_EFFECT = 1.44
_FOR_FILTERS, _FOR_FORWARD = (200, 200), (2000, 100)  # the number of random proteins, and their length
_TAIL_MASS = 0.04  # from here on, Forward scores fall off exponentially
_LEAST_INFORMATION = 1.0  # bits in the whole profile: below this, the formula for the slope fails


def calibrate(profile: ProfileFields) -> Calibration:
    from scipy.stats import gumbel_r  # slow to import, and a search does without it

    scorer, rng = Scorer(profile), np.random.default_rng(0)
    slope = BIT + _EDGE_EFFECT / max(float(information(profile.match).sum()), _LEAST_INFORMATION)
    longer, shorter = (
        rng.choice(len(BACKGROUND), shape, p=BACKGROUND / BACKGROUND.sum()).astype(np.uint8)
        for shape in (_FOR_FILTERS, _FOR_FORWARD)
    )
    count, length = shorter.shape
    codes = np.frombuffer(shorter.tobytes(), np.uint8)  # read-only, as those of a search are
    forward = scorer.forward_bits(codes, np.arange(count) * length, np.full(count, length))
    start_of_tail = gumbel_r.isf(_TAIL_MASS, *gumbel_r.fit(forward[np.isfinite(forward)]))
    return Calibration(
        _gumbel_with_slope(ungapped_bits(scorer, longer), slope),
        _gumbel_with_slope(viterbi_bits(scorer, longer), slope),
        Tail(float(start_of_tail) + math.log(_TAIL_MASS) / slope, slope),
    )


def _gumbel_with_slope(bits: Array, slope: float) -> Tail:
    """The location of greatest likelihood."""
    return Tail(-math.log(np.exp(-slope * bits[np.isfinite(bits)]).mean()) / slope, slope)


def ungapped_bits(scorer: Scorer, proteins: Array) -> Array:
    """Each row's best chain of ungapped segments (HMMER's MSV), with the first filter's rounding."""
    weights = np.full((ENTRY + 1, len(scorer.profile)), -np.inf)
    weights[MM], weights[ENTRY] = 0, scorer.ungapped_entry * THIRD_OF_A_BIT
    log_odds = scorer.bytes_by_node.T[: len(LETTERS)] * THIRD_OF_A_BIT
    leave = in_thirds(math.log(leaving(proteins.shape[1]))) * THIRD_OF_A_BIT
    return _best_bits(log_odds, weights, leave, 0.0, proteins)


def viterbi_bits(scorer: Scorer, proteins: Array) -> Array:
    """Each row's best path, as the second of HMMER's filters scores it."""
    weights = log(np.vstack([scorer.profile.moves[1:].T, scorer.entry]))
    return _best_bits(scorer.log_odds, weights, math.log(leaving(proteins.shape[1])), -BIT, proteins)


def _best_bits(log_odds: Array, weights: Array, leave: float, end: float, proteins: Array) -> Array:
    nats, cells = np.empty(len(proteins)), np.empty((3, weights.shape[1]))
    best_paths(
        np.ascontiguousarray(log_odds), np.ascontiguousarray(weights), leave, end, proteins, cells, nats
    )
    return np.asarray((nats - FREE_LOOPS - null_score(proteins.shape[1])) / BIT)
