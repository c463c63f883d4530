"""From posterior probabilities to the regions that hold domains, and to a domain's own null model."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import FIRST, ODDS_UNIT, B, C, E, J, N, stop_of
from sojourn.kernels.profile.posterior import USAGE
from sojourn.kernels.profile.vectors import FLOAT_LANES, filled, load, total
from sojourn.kernels.simd.jit import inlined, kernel

_OPENS, _CLOSES, _SEVERAL = 0.25, 0.1, 0.2  # HMMER's thresholds, on posterior probabilities


@kernel
def find_regions(specials: Array, out: Array) -> tuple[int, float]:
    """Return the number of regions, and the expected number of domains.

    A row of `out` gets a region's first residue, the one after its last, and whether it has several domains.
    """
    count, first, is_open, expected = 0, 0, False, 0.0
    for i in range(1, len(specials)):
        inside = 1 - specials[i, N] - specials[i, J] - specials[i, C]
        expected += specials[i - 1, B]
        if not is_open:
            if first == 0 or inside - specials[i - 1, B] < _CLOSES:
                first = i
            is_open = inside >= _OPENS
        elif inside - specials[i, E] < _CLOSES:
            out[count, 0], out[count, 1], out[count, 2] = first - 1, i, _has_several(specials, first, i)
            count, first, is_open = count + 1, 0, False
    return count, expected


@inlined
def _has_several(specials: Array, first: int, last: int) -> bool:
    """Whether there is a residue before which a domain is likely enough to end, and after which to begin."""
    ended = to_begin = 0.0
    for i in range(first, last + 1):
        to_begin += specials[i - 1, B]
    for i in range(first, last + 1):
        ended += specials[i, E]
        if min(ended, to_begin) >= _SEVERAL:
            return True
        to_begin -= specials[i - 1, B]
    return False


@inlined
def mean_odds(odds: Array, weights: Array, members: Array, work: Array, length: int, out: Array) -> None:
    """Null2: each code's odds, averaged over the states that emit `length` residues.

    `work[USAGE]` has the uses of each match. Row c of `members` shares code c among the plain residues, which
    are the first codes. A code without members has odds 1.
    """
    n_plain = members.shape[1]
    for code in range(n_plain):
        gain = filled(work, 0)
        for k in range(FIRST, stop_of(odds), FLOAT_LANES):
            gain = gain + load(work, USAGE, k) * (load(odds, code, k) * load(weights, ODDS_UNIT, k) + -1.0)
        out[code] = max(1 + total(gain) / length, 0.0)
    for code in range(n_plain, len(members)):
        mean = 1.0
        for member in range(n_plain):
            mean += members[code, member] * (out[member] - 1)
        out[code] = mean


@kernel
def null2(odds: Array, weights: Array, members: Array, work: Array, residues: Array, by_code: Array) -> float:
    """The log-odds of an envelope under its own null model. `by_code` is room for a number for each code."""
    mean_odds(odds, weights, members, work, len(residues), by_code)
    for code in range(len(members)):
        by_code[code] = math.log(by_code[code])
    correction = 0.0
    for residue in residues:
        correction += by_code[residue]
    return correction
