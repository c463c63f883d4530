"""The alignment with the most residues expected to be right (Holmes and Durbin, 1998).

It is Viterbi on posterior probabilities that add, in which every possible move is free. The sums overwrite
the posteriors that `posterior.backward` left in `cells`; a residue's own is the difference between two sums.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import (
    DD,
    DELETE,
    DM,
    FIRST,
    II,
    IM,
    INSERT,
    MATCH,
    MATCH_UNIT,
    MD,
    MI,
    MM,
    B,
    C,
    E,
    N,
    scan_largest,
    stop_of,
)
from sojourn.kernels.profile.vectors import (
    FLOAT_LANES,
    filled,
    if_possible,
    largest,
    load,
    maximum,
    store,
)
from sojourn.kernels.simd.jit import inlined, kernel


@kernel
def most_accurate(
    weights: Array, cells: Array, specials: Array, nodes: Array, sureness: Array
) -> tuple[int, int, float]:
    """Align one domain, and return its first residue, the one after its last, and the sum of `sureness`.

    Each residue's node goes to `nodes`: k, from 1, in a match; -k in the insert after it; 0 in a flank. Its
    posterior probability there goes to `sureness`.
    """
    length = len(nodes)
    best, last = _add_up(weights, cells, specials, length)
    for i in range(length):
        nodes[i], sureness[i] = 0, specials[i + 1, C if i >= last else N]
    k = FIRST
    for column in range(FIRST, stop_of(cells)):
        if cells[3 * last + MATCH, column] >= cells[3 * last + MATCH, k]:
            k = column
    i, state = last, MATCH
    while True:
        if state == DELETE:
            k -= 1
            state = _better(weights, cells, i, k, MD, DELETE, DD)
            continue
        here, nodes[i - 1] = cells[3 * i + state, k], (k - FIRST + 1) * (1 if state == MATCH else -1)
        i -= 1
        if state == INSERT:
            state = _better(weights, cells, i, k, MI, INSERT, II)
        else:
            k -= 1
            match = _if_possible(weights, cells, i, k, MATCH, MM)
            insert = _if_possible(weights, cells, i, k, INSERT, IM)
            onward = max(match, insert, _if_possible(weights, cells, i, k, DELETE, DM))
            state = MATCH if match == onward else INSERT if insert == onward else DELETE
            if onward <= 0 or specials[i, B] > onward:
                sureness[i] = here - specials[i, B]
                return i, last, best
        sureness[i] = here - cells[3 * i + state, k]


@inlined
def _if_possible(weights: Array, cells: Array, i: int, k: int, state: int, move: int) -> float:
    return float(cells[3 * i + state, k]) if weights[move, k] > 0 else -1.0


@inlined
def _better(
    weights: Array, cells: Array, i: int, k: int, from_match: int, other: int, from_other: int
) -> int:
    """Which of a match and another state to come from. The match wins a tie."""
    rival = _if_possible(weights, cells, i, k, other, from_other)
    return other if rival > _if_possible(weights, cells, i, k, MATCH, from_match) else MATCH


@inlined
def _add_up(weights: Array, cells: Array, specials: Array, length: int) -> tuple[float, int]:
    """Fill in the best sums, with those of N in column B. Return the best of all, and its last residue."""
    zero, best, last = filled(cells, 0), 0.0, 1
    specials[0, B] = 0
    for i in range(1, length + 1):
        row, begin = 3 * i, filled(cells, specials[i - 1, B])
        ends = carry = zero
        for k in range(FIRST, stop_of(cells), FLOAT_LANES):
            from_match = if_possible(load(cells, row - 3 + MATCH, k - 1), load(weights, MM, k - 1))
            from_insert = if_possible(load(cells, row - 3 + INSERT, k - 1), load(weights, IM, k - 1))
            from_delete = load(cells, row - 3 + DELETE, k - 1)
            arriving = maximum(maximum(from_match, from_insert), maximum(from_delete, begin))
            match = load(cells, row + MATCH, k) + if_possible(arriving, load(weights, MATCH_UNIT, k))
            opened = load(cells, row - 3 + MATCH, k)
            extended = if_possible(load(cells, row - 3 + INSERT, k), load(weights, II, k))
            store(cells, row + MATCH, k, match)
            store(cells, row + INSERT, k, load(cells, row + INSERT, k) + maximum(opened, extended))
            next_deletes, carry = scan_largest(if_possible(match, load(weights, MD, k)), carry, weights, k)
            store(cells, row + DELETE, k + 1, next_deletes)
            ends = maximum(ends, match)
        specials[i, B], specials[i, E] = specials[i - 1, B] + specials[i, N], largest(ends)
        best += specials[i, C]
        if specials[i, E] >= best:
            best, last = specials[i, E], i
    return best, last
