"""The second half of Viterbi. The forward pass kept scores, not pointers; each pointer is found on demand."""

import math

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.primitives.lanes import load, sum_of_lanes
from sojourn.kernels.primitives.layouts import Edges
from sojourn.kernels.primitives.rings import Best
from sojourn.kernels.rows import ENDS_SEQUENCE

# Paths with the same factors in another order differ by rounding alone. They tie, and the lowest state wins.
TIE = 1e-12

_ONE_LANE = Best((0,))


@kernel
def backtrace(
    moves: Edges,
    end: Array,
    emits: Array,
    marks: Array,
    scores: Array,
    lengths: Array,
    states: Array,
    path: Array,
) -> None:
    """Follow the best path back through each stretch, into `path` (1, n).

    `states` brings each lane's state in the row after its stretch, and takes away that of its first row.
    """
    offsets, sources, weights = moves
    width = len(lengths)
    for step in range(len(marks) // width - 1, -1, -1):
        for lane in range(width):
            if step >= lengths[lane]:
                continue
            row, best, chosen = np.uintp(step * width + lane), -math.inf, np.uint32(0)
            if marks[row] & ENDS_SEQUENCE:
                for state in range(len(end) - 1, -1, -1):
                    score = scores[state, row] + end[state]
                    chosen = np.uint32(state) if score >= best - TIE else chosen
                    best = max(best, score)
            else:
                edge, first = offsets[states[lane] + np.uint32(1)], offsets[states[lane]]
                while edge > first:
                    edge -= np.uintp(1)
                    source = sources[edge]
                    score = scores[source, row] + sum_of_lanes(load(_ONE_LANE, weights, edge, row))
                    chosen = source if score >= best - TIE else chosen
                    best = max(best, score)
            states[lane] = chosen
            path[0, row] = emits[chosen]
