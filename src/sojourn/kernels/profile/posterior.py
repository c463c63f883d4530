"""Forward and Backward on one protein, with eight consecutive nodes in a vector.

Few proteins pass the filters, too few to fill lanes, so these kernels run along the profile instead. They work
on odds, in the float type of their tables. `cells` has a match, an insert and a delete row for each of the
L + 1 prefixes, or for just two in turn where only the special states are wanted.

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
    DM,
    ENTRY,
    EXIT,
    FIRST,
    II,
    IM,
    INSERT,
    MATCH,
    MD,
    MI,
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

# The rows of Backward's `work`. The first two take turns to hold each match's value times its odds.
_INSERTS, USAGE, N_WORK_ROWS = 2, 3, 4


@inlined
def _scale(cells: Array, first: int, count: int, factor: float) -> None:
    for row in range(first, first + count):
        for k in range(FIRST, stop_of(cells), FLOAT_LANES):
            store(cells, row, k, load(cells, row, k) * factor)


@kernel
def forward(
    odds: Array, weights: Array, residues: Array, leave: float, again: float, cells: Array, specials: Array
) -> float:
    """Fill `cells` and `specials`, and return the log of the residues' odds."""
    mode, zero = flush_denormals(), filled(cells, 0)
    cells[:3] = 0
    before, between, after, scalings, row = 1.0, 0.0, 0.0, 0, 0
    specials[0] = 0
    specials[0, N], specials[0, B], specials[0, SCALE] = 1, leave, 1
    for i in range(1, len(residues) + 1):
        above, row = row, row + 3 if row + 3 < len(cells) else 0
        for state in range(3):
            store(cells, row + state, 0, zero)
        cells[row + DELETE, FIRST] = 0
        residue, begin = residues[i - 1], filled(cells, (before + between) * leave)
        ends = carry = zero
        for k in range(FIRST, stop_of(cells), FLOAT_LANES):
            match = load(odds, residue, k) * (
                load(cells, above + MATCH, k - 1) * load(weights, MM, k - 1)
                + load(cells, above + INSERT, k - 1) * load(weights, IM, k - 1)
                + load(cells, above + DELETE, k - 1) * load(weights, DM, k - 1)
                + begin * load(weights, ENTRY, k)
            )
            opened = load(cells, above + MATCH, k) * load(weights, MI, k)
            store(cells, row + INSERT, k, opened + load(cells, above + INSERT, k) * load(weights, II, k))
            store(cells, row + MATCH, k, match)
            deletes, carry = scan_up(match * load(weights, MD, k), carry, weights, k)
            store(cells, row + DELETE, k + 1, deletes)
            ends = ends + match * load(weights, EXIT, k)
        end, factor = float(total(ends)), 1.0
        before *= 1 - leave
        between = between * (1 - leave) + end * again
        after = after * (1 - leave) + end * (1 - again)
        if end > _LARGE:
            factor, scalings = 1 / _LARGE, scalings + 1
            _scale(cells, row, 3, factor)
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
    at it, and that one begins after it. If `cells` has every row, its matches and inserts are turned too, and
    `work[USAGE]` is the expected number of uses of each match.
    """
    mode, zero = flush_denormals(), filled(cells, 0)
    length = len(residues)
    has_every_row = len(cells) == 3 * (length + 1)
    work[:] = 0
    before = between = begin = 0.0
    after = 1 / specials[length, C]
    for i in range(length, 0, -1):
        end = between * again + after * (1 - again)
        residue, below, here, ending = residues[i - 1], i & 1, 1 - (i & 1), filled(cells, end)
        begins = carry = zero
        for k in range(stop_of(cells) - FLOAT_LANES, FIRST - 1, -FLOAT_LANES):
            skipping = load(work, below, k + 2) * load(weights, DM, k + 1)
            next_delete, carry = scan_down(skipping, carry, weights, k)
            next_match, next_insert = load(work, below, k + 1), load(work, _INSERTS, k)
            match = (
                next_match * load(weights, MM, k)
                + next_insert * load(weights, MI, k)
                + ending * load(weights, EXIT, k)
                + next_delete * load(weights, MD, k)
            )
            insert = next_match * load(weights, IM, k) + next_insert * load(weights, II, k)
            emitting = match * load(odds, residue, k)
            store(work, here, k, emitting)
            store(work, _INSERTS, k, insert)
            begins = begins + emitting * load(weights, ENTRY, k)
            if has_every_row:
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
