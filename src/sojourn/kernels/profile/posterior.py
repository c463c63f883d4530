"""Forward and Backward on one protein, with eight consecutive nodes in a vector.

Few proteins pass the filters, too few to fill lanes, so these kernels run along the profile instead. They
work on odds, in the float type of their tables. `cells` has a match, an insert and a delete row for each of
the L + 1 prefixes, or no rows where only the special states are wanted.

Forward scales a row down by a power of two when its end state grows large. Backward uses the same factors and
begins from one over the total, so a forward value times a backward value is a posterior probability. With one
domain allowed, a path that Forward lost to underflow may matter in the end. Backward still counts it, so its
total shows whether that happened.

`leave` is the probability of leaving N, J or C, and `again` that of going from E to J and not to C.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import (
    DELETE,
    FIRST,
    II,
    IM,
    INSERT,
    MATCH,
    MD,
    MM,
    SCALE,
    B,
    C,
    E,
    J,
    N,
    scan_down,
    scan_up,
    stop_of,
)
from sojourn.kernels.profile.vectors import (
    FLOAT_LANES,
    filled,
    flush_denormals,
    load,
    restore_denormals,
    store,
    total,
)
from sojourn.kernels.simd.jit import inlined, kernel

_LARGE = 2.0**30

# The rows of `work`. ONWARD joins two residues: it is what flows from a node to the next one's match. It and
# the deletes have two rows each, which the residues use in turn.
_ONWARD, _NEXT_DELETES, _INSERTS, USAGE, N_WORK_ROWS = 0, 2, 4, 5, 6


@inlined
def _scale(cells: Array, first: int, count: int, factor: float) -> None:
    for row in range(first, first + count):
        for k in range(FIRST, stop_of(cells), FLOAT_LANES):
            store(cells, row, k, load(cells, row, k) * factor)


@kernel
def forward(
    odds: Array,
    weights: Array,
    residues: Array,
    leave: float,
    again: float,
    cells: Array,
    specials: Array,
    work: Array,
) -> float:
    """Fill `cells` and `specials`, and return the log of the residues' odds."""
    mode, zero = flush_denormals(), filled(cells, 0)
    cells[:3] = work[:] = 0
    before, between, after, scalings = 1.0, 0.0, 0.0, 0
    specials[0] = 0
    specials[0, N], specials[0, B], specials[0, SCALE] = 1, leave, 1
    for i in range(1, len(residues) + 1):
        residue, begin = residues[i - 1], filled(cells, (before + between) * leave)
        old, new = i & 1, 1 - (i & 1)
        ends = carry = zero
        if len(cells):
            for state in range(3):
                store(cells, 3 * i + state, 0, zero)
            cells[3 * i + DELETE, FIRST] = 0
        for k in range(FIRST, stop_of(cells), FLOAT_LANES):
            arriving = load(work, _ONWARD + old, k - 1) + load(work, _NEXT_DELETES + old, k - 2) + begin
            match, insert = arriving * load(odds, residue, k), load(work, _INSERTS, k)
            store(work, _ONWARD + new, k, match * load(weights, MM, k) + insert * load(weights, IM, k))
            store(work, _INSERTS, k, match + insert * load(weights, II, k))
            next_deletes, carry = scan_up(match * load(weights, MD, k), carry, weights, k)
            store(work, _NEXT_DELETES + new, k, next_deletes)
            ends = ends + match
            if len(cells):
                store(cells, 3 * i + MATCH, k, match)
                store(cells, 3 * i + INSERT, k, insert)
                store(cells, 3 * i + DELETE, k + 1, next_deletes)
        end, factor = float(total(ends)), 1.0
        before *= 1 - leave
        between = between * (1 - leave) + end * again
        after = after * (1 - leave) + end * (1 - again)
        if end > _LARGE:
            factor, scalings = 1 / _LARGE, scalings + 1
            _scale(work, 0, USAGE, factor)
            _scale(cells, 3 * i, min(len(cells), 3), factor)
            before, between, after, end = before * factor, between * factor, after * factor, end * factor
        specials[i, N], specials[i, J], specials[i, C] = before, between, after
        specials[i, B], specials[i, E], specials[i, SCALE] = (before + between) * leave, end, factor
    restore_denormals(mode)
    return math.log(after * leave) + scalings * math.log(_LARGE)


@kernel
def backward(
    odds: Array,
    weights: Array,
    residues: Array,
    leave: float,
    again: float,
    cells: Array,
    specials: Array,
    work: Array,
) -> float:
    """Turn Forward's values into posterior probabilities, and return their total, which should be 1.

    Row i of `specials` then has the chance that N, J or C emits residue i, counted from 1, that a domain ends
    at it, and that one begins after it. If `cells` has rows, its matches and inserts are turned too, and
    `work[USAGE]` is the expected number of uses of each match.
    """
    mode, zero = flush_denormals(), filled(cells, 0)
    length = len(residues)
    work[:] = 0
    before = between = begin = 0.0
    after = 1 / specials[length, C]
    for i in range(length, 0, -1):
        end = between * again + after * (1 - again)
        residue, ending = residues[i - 1], filled(cells, end)
        old, new = i & 1, 1 - (i & 1)
        begins = carry = zero
        for k in range(stop_of(cells) - FLOAT_LANES, FIRST - 1, -FLOAT_LANES):
            next_delete, carry = scan_down(load(work, _ONWARD + old, k + 2), carry, weights, k)
            next_match, next_insert = load(work, _ONWARD + old, k + 1), load(work, _INSERTS, k)
            match = (
                ending + next_insert + next_match * load(weights, MM, k) + next_delete * load(weights, MD, k)
            )
            insert = next_match * load(weights, IM, k) + next_insert * load(weights, II, k)
            emitting = match * load(odds, residue, k)
            store(work, _ONWARD + new, k, emitting)
            store(work, _INSERTS, k, insert)
            begins = begins + emitting
            if len(cells):
                used = match * load(cells, 3 * i + MATCH, k)
                store(cells, 3 * i + MATCH, k, used)
                store(cells, 3 * i + INSERT, k, insert * load(cells, 3 * i + INSERT, k))
                store(work, USAGE, k, load(work, USAGE, k) + used)
        factor = specials[i, SCALE]
        if factor != 1:
            _scale(work, 0, USAGE, factor)
        loop = (1 - leave) * factor
        specials[i, B] *= begin
        specials[i, E] *= end
        specials[i, N] = specials[i - 1, N] * loop * before
        specials[i, J] = specials[i - 1, J] * loop * between
        specials[i, C] = specials[i - 1, C] * loop * after
        begin = total(begins) * factor
        before, between, after = before * loop + begin * leave, between * loop + begin * leave, after * loop
    specials[0, B] *= begin
    restore_denormals(mode)
    return before
