"""The first filter: each protein's best ungapped segment against the profile, with a protein in each lane.

Scores are signed bytes in thirds of a bit, 32 to a vector. A cell holds its score less 128, so the saturation
of the addition is the floor at zero from which a segment begins afresh: one addition and one maximum a cell.

`deal` lays the proteins end to end in the lanes, once for all profiles. At least two SPACER codes follow
each, whose score of -128 empties every diagonal. The kernel takes ROWS residues in one pass over the nodes,
so the cells between them stay in registers. Its memory is one vector for each node.
"""

from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.profile.layout import N_CODES, scratch
from sojourn.kernels.profile.vectors import BYTE_LANES, filled, load, look_up, maximum, store
from sojourn.kernels.simd.jit import kernel

ROWS = 3
SPACER = N_CODES - 1
LEAST = -128


class Dealt(NamedTuple):
    """Proteins in lanes. The last three arrays list them in the order in which they end."""

    codes: Array
    """(rows, 32)."""
    proteins: Array
    lanes: Array
    stops: Array
    """The row after each one's spacers."""


def deal(codes: Array, starts: Array, lengths: Array) -> Dealt:
    """Give each protein to the lane that is free first. The lanes end together if the longest come first."""
    spans = (lengths + 2 + ROWS - 1) // ROWS * ROWS
    lanes, stops = np.empty_like(spans), np.empty_like(spans)
    _choose_lanes(spans, np.zeros(BYTE_LANES, np.intp), lanes, stops)
    dealt = scratch(np.int8, int(stops.max()), BYTE_LANES)
    dealt[:] = SPACER
    order = np.argsort(stops, kind="stable")
    _copy_to_lanes(codes, starts[order], lengths[order], lanes[order], (stops - spans)[order], dealt)
    return Dealt(dealt, order, lanes[order], stops[order])


@kernel
def _choose_lanes(spans: Array, used: Array, lanes: Array, stops: Array) -> None:
    for protein in range(len(spans)):
        emptiest, least = 0, used[0]
        for lane in range(1, BYTE_LANES):
            if used[lane] < least:
                emptiest, least = lane, used[lane]
        used[emptiest] += spans[protein]
        lanes[protein], stops[protein] = emptiest, used[emptiest]


@kernel
def _copy_to_lanes(
    codes: Array, starts: Array, lengths: Array, lanes: Array, rows: Array, out: Array
) -> None:
    for protein in range(len(starts)):
        start, row, lane = np.uintp(starts[protein]), np.uintp(rows[protein]), np.uintp(lanes[protein])
        for i in range(np.uintp(lengths[protein])):
            out[row + i, lane] = codes[start + i]


def best_segments(scores: Array, dealt: Dealt) -> Array:
    """Each protein's best sum of (M, 32) `scores` along a diagonal, from 0 up to 255, where it saturates."""
    cells = scratch(np.int8, len(scores) + 1, BYTE_LANES)
    cells[:] = LEAST
    best = np.empty(len(dealt.proteins), np.intp)
    _best_segments(scores, *dealt, cells, best)
    return best


@kernel
def _best_segments(
    scores: Array, codes: Array, proteins: Array, lanes: Array, stops: Array, cells: Array, out: Array
) -> None:
    """The last row of `cells` holds each lane's best so far."""
    length, row = len(scores), 0
    for turn in range(len(proteins)):
        best = load(cells, length, 0)
        while row < stops[turn]:
            x0, x1, x2 = load(codes, row, 0), load(codes, row + 1, 0), load(codes, row + 2, 0)
            above = first = second = filled(cells, LEAST)  # three rows' cells at the node before
            for k in range(length):
                third = second + look_up(scores, k, x2)
                second = first + look_up(scores, k, x1)
                first = above + look_up(scores, k, x0)
                above = load(cells, k, 0)
                store(cells, k, 0, third)
                best = maximum(maximum(best, third), maximum(first, second))
            row += ROWS
        store(cells, length, 0, best)
        out[proteins[turn]] = cells[length, lanes[turn]] - LEAST
        cells[length, lanes[turn]] = LEAST
