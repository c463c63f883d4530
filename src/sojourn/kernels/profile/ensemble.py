"""Splitting a region with several domains: draw paths from Forward's cells, and cluster their domains.

Every region draws the same stream of numbers, so the result is a function of its residues alone. The stream,
and the order in which the choices are listed, are those of HMMER with its default seed. The paths are
therefore HMMER's own, unless rounding tips a choice; the rest are then another fair sample.
"""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import (
    DD,
    DELETE,
    DELETE_UNIT,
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
    SCALE,
    B,
    C,
    E,
    J,
    N,
)
from sojourn.kernels.profile.posterior import USAGE
from sojourn.kernels.profile.regions import mean_odds
from sojourn.kernels.profile.vectors import at
from sojourn.kernels.simd.jit import inlined, kernel

N_PATHS = 200
LEAST_OVERLAP = 0.8
PATH, FIRST_RESIDUE, LAST_RESIDUE, FIRST_NODE, LAST_NODE = range(5)  # the columns of `segments`, from 1

_FIRST_STATE = 1265258399  # of Knuth's linear congruential generator
_MULTIPLIER, _MODULUS = 69069, 1 << 32
_NEAR_DIAGONAL = 4


@inlined
def _draw(state: int) -> tuple[int, float]:
    """The generator's next state, and that as a number from 0 to 1."""
    state = (state * _MULTIPLIER + 1) & (_MODULUS - 1)
    return state, state / _MODULUS


@kernel
def draw_domains(
    odds: Array,
    weights: Array,
    members: Array,
    n_nodes: int,
    residues: Array,
    leave: float,
    cells: Array,
    specials: Array,
    work: Array,
    by_code: Array,
    segments: Array,
    null_odds: Array,
) -> int:
    """Write each path's domains to `segments`, as far as there is room, and return their number.

    `null_odds` gets each residue's odds under the null2 of its domain, averaged over the paths.
    """
    random, count = _FIRST_STATE, 0
    null_odds[:] = 1
    for path in range(N_PATHS):
        i, flank = len(residues), C
        while True:
            random, roll = _draw(random)
            looping = at(specials, i - 1, flank) * (1 - leave) * at(specials, i, SCALE)
            if roll * (looping + at(specials, i, E) / 2) < looping:
                i -= 1
                continue
            random, roll = _draw(random)
            state, k = _last_state(weights, cells, i, n_nodes, roll * at(specials, i, E))
            last = i
            work[USAGE] = 0
            random, i, first_node, last_node = _trace(weights, cells, specials, work, random, i, k, state)
            if count < len(segments):
                segments[count, PATH] = path
                segments[count, FIRST_RESIDUE], segments[count, LAST_RESIDUE] = i + 1, last
                segments[count, FIRST_NODE], segments[count, LAST_NODE] = first_node, last_node
            count += 1
            mean_odds(odds, weights, members, work, last - i, by_code)
            for place in range(
                np.uintp(i + 1), np.uintp(last)
            ):  # as in HMMER, all but the domain's first residue
                null_odds[place] += (by_code[residues[place]] - 1) * (1 / N_PATHS)
            random, roll = _draw(random)
            if (
                roll * (at(specials, i, N) + at(specials, i, J)) < at(specials, i, N)
                or at(specials, i, J) == 0
            ):
                break
            flank = J
    return count


@inlined
def _last_state(weights: Array, cells: Array, i: int, n_nodes: int, share: float) -> tuple[int, int]:
    """The match or delete at which row i's cells add up to `share`, taking a node of each quarter in turn."""
    quarter, chosen = max(2, (n_nodes + 3) // 4), (MATCH, FIRST)
    for offset in range(quarter):
        for state, unit in ((MATCH, MATCH_UNIT), (DELETE, DELETE_UNIT)):
            for k in range(FIRST + offset, FIRST + n_nodes, quarter):
                if at(cells, 3 * i + state, k) > 0:
                    chosen = state, k
                    share -= at(cells, 3 * i + state, k) * at(weights, unit, k)
                    if share < 0:
                        return chosen
    return chosen


@inlined
def _trace(
    weights: Array, cells: Array, specials: Array, work: Array, random: int, i: int, k: int, state: int
) -> tuple[int, int, int, int]:
    """Follow a domain back to B. Return the generator's state, B's row, and the first and last match."""
    last_node = 0
    while True:
        random, roll = _draw(random)
        if state == DELETE:
            k -= 1
            match, delete = (
                at(cells, 3 * i + MATCH, k) * at(weights, MD, k),
                at(cells, 3 * i + DELETE, k) * at(weights, DD, k),
            )
            state = MATCH if delete == 0 or roll * (match + delete) < match else DELETE
            continue
        work[USAGE, np.uintp(k)] += 1  # as in HMMER, an insert counts for its node's match
        i -= 1
        if state == INSERT:
            match, insert = (
                at(cells, 3 * i + MATCH, k) * at(weights, MI, k),
                at(cells, 3 * i + INSERT, k) * at(weights, II, k),
            )
            state = MATCH if insert == 0 or roll * (match + insert) < match else INSERT
            continue
        last_node = last_node or k - FIRST + 1
        begin = at(specials, i, B)
        k -= 1
        to_match = begin + at(cells, 3 * i + MATCH, k) * at(weights, MM, k)
        to_insert = to_match + at(cells, 3 * i + INSERT, k) * at(weights, IM, k)
        whole = to_insert + at(cells, 3 * i + DELETE, k) * at(weights, DM, k)
        if roll * whole < begin or whole == begin:
            return random, i, k - FIRST + 2, last_node
        if roll * whole >= to_match:
            state = INSERT if roll * whole < to_insert else DELETE


@kernel
def cluster(segments: Array, waiting: Array, labels: Array) -> None:
    """Single linkage: give each row the number of one row in its cluster.

    `waiting` lists all the rows. Those that have joined a cluster are moved to its front.
    """
    joined = 0
    for done in range(len(waiting)):
        one = waiting[done]
        if done == joined:
            labels[one], joined = one, joined + 1
        for place in range(joined, len(waiting)):
            other = waiting[place]
            if _are_linked(segments, one, other):
                labels[other] = labels[one]
                waiting[joined], waiting[place] = other, waiting[joined]
                joined += 1


@inlined
def _are_linked(segments: Array, a: int, b: int) -> bool:
    """Whether two domains begin or end on near diagonals, and overlap in both the protein and the profile."""

    def apart(column: int) -> int:
        return int(at(segments, a, column) - at(segments, b, column))

    at_first, at_last = apart(FIRST_RESIDUE) - apart(FIRST_NODE), apart(LAST_RESIDUE) - apart(LAST_NODE)
    if min(abs(at_first), abs(at_last)) > _NEAR_DIAGONAL:
        return False
    one, other = segments[a], segments[b]
    # As in HMMER, the nodes' overlap leaves out one of its ends.
    for first, last, inclusive in ((FIRST_RESIDUE, LAST_RESIDUE, 1), (FIRST_NODE, LAST_NODE, 0)):
        shared = min(one[last], other[last]) - max(one[first], other[first]) + inclusive
        if shared / (min(one[last] - one[first], other[last] - other[first]) + 1) < LEAST_OVERLAP:
            return False
    return True
