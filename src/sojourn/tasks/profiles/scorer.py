"""A profile set up for local search, as HMMER sets it up: the kernels' tables, and scores in bits.

A domain may enter at any match state and leave from any match or delete. The states outside it loop so that
the model expects a protein of the length in hand. Scores are log-odds against background residues of that
length.
"""

import math
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from sojourn.common.arrays import Array, divide, log
from sojourn.files.hmmer3 import ProfileFields
from sojourn.files.proteins import LETTERS
from sojourn.kernels.profile import layout, ungapped
from sojourn.kernels.profile.layout import DM, IM, MI, MM, Tables
from sojourn.kernels.profile.scores import forward_scores
from sojourn.tasks.profiles.priors import BACKGROUND, LIKELY_MEMBERS

BIT = math.log(2)
THIRD_OF_A_BIT = BIT / 3  # the unit of the first filter
FREE_LOOPS = 3.0  # the nats that a filter charges for all the loops of N, J and C together


class Scorer:
    """The tables of one profile.

    Attributes:
        log_odds: (codes, M): each letter's score in each match state.
        entry: (M,): the probability that a domain enters at each.
    """

    def __init__(self, profile: ProfileFields) -> None:
        self.profile, length = profile, len(profile)
        scores = log(profile.match / BACKGROUND).T
        is_impossible = np.isneginf(scores)
        # An ambiguous letter scores the mean of its members' scores. A match never emits "*".
        self.log_odds = LIKELY_MEMBERS @ np.where(is_impossible, 0, scores)
        self.log_odds[LIKELY_MEMBERS @ is_impossible > 0] = self.log_odds[LETTERS.index("*")] = -np.inf
        used = occupancy(profile.moves)
        self.entry = divide(used, used @ np.arange(length, 0, -1))
        self.single = self._tables(np.float32)

    @cached_property
    def double(self) -> Tables:
        return self._tables(np.float64)

    def _tables(self, dtype: Any) -> Tables:
        return layout.make_tables(np.exp(self.log_odds), self.profile.moves[1:], self.entry, dtype)

    @cached_property
    def bytes_by_node(self) -> Array:
        """(M, 32): the scores in the first filter's units."""
        table = layout.scratch(np.int8, len(self.profile), layout.N_CODES)
        table[:] = ungapped.LEAST
        table[:, : len(LETTERS)] = np.maximum(in_thirds(self.log_odds.T), ungapped.LEAST)
        return table

    @cached_property
    def ungapped_entry(self) -> float:
        """The first filter's score for entering a segment and leaving it, where all segments are alike."""
        return float(in_thirds(-math.log(math.comb(len(self.profile) + 1, 2))) + in_thirds(-BIT))

    @cached_property
    def composition_odds(self) -> Array:
        """(codes,): each letter's odds under the profile's mean composition."""
        given = self.profile.composition
        odds = LIKELY_MEMBERS @ ((mean_composition(self.profile) if given is None else given) / BACKGROUND)
        odds[LETTERS.index("*")] = 1
        return np.asarray(odds)

    def forward_bits(self, codes: Array, starts: Array, lengths: Array) -> Array:
        """The Forward score of each protein. It is quickest if the longest come first."""
        return np.asarray((forward_scores(*self.single, codes, starts, lengths) - null_score(lengths)) / BIT)


def occupancy(moves: Array) -> Array:
    """(M,): the probability that a path through the whole profile uses each match state."""
    steps = zip((moves[:-1, MM] + moves[:-1, MI]).tolist(), moves[:-1, DM].tolist(), strict=True)
    used = accumulate(steps, lambda used, step: used * step[0] + (1 - used) * step[1], initial=1.0)
    return np.array(list(used)[1:])


def mean_composition(profile: ProfileFields) -> Array:
    """(20,): the residues that a path through the whole profile emits."""
    used = np.append(1, occupancy(profile.moves))
    counts = (
        used[1:] @ profile.match + divide(used * profile.moves[:, MI], profile.moves[:, IM]) @ profile.insert
    )
    return divide(counts, counts.sum(), BACKGROUND)


def null_score(length: Any) -> Any:
    """The log-probability of a length, under a geometric distribution with that mean."""
    log1p = math.log1p if isinstance(length, int) else np.log1p  # which is slow on one number
    return -length * log1p(1 / length) - log1p(length)


def leaving(length: Any, n_flanks: int = 3) -> Any:
    """The probability of leaving N, J or C, if `n_flanks` of them share a protein of this length."""
    return n_flanks / (length + n_flanks)


def in_thirds(nats: Any) -> Any:
    return np.round(nats / THIRD_OF_A_BIT)
