"""The second half of Viterbi. The forward pass kept scores, not pointers; each pointer is found on demand."""

import math

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.primitives.lanes import (
    any_lane,
    flagged,
    gather,
    load_numbers,
    maximum,
    numbers,
    store,
    where,
)
from sojourn.kernels.primitives.layouts import TIE, Edges, Tiles, best_source
from sojourn.kernels.primitives.rings import Best
from sojourn.kernels.rows import ENDS_SEQUENCE, ENDS_STRETCH


@kernel
def backtrace(
    ring: Best,
    moves: Tiles | Edges,
    end: Array,
    emits: Array,
    marks: Array,
    boundary: Array,
    scores: Array,
    path: Array,
    scratch: Array,
) -> None:
    """Follow the best path back through each stretch, into `path` (1, n).

    `boundary` (1, stretches) brings the state in the row after each stretch, and takes away its first.
    """
    width, n_stretches = len(ring.lanes), boundary.shape[1]
    steps = len(marks) // n_stretches
    for first in range(0, n_stretches, width):
        states = given = load_numbers(ring, boundary, 0, first)
        for row in range((first + width) * steps - width, first * steps - 1, -width):
            states = where(flagged(ring, marks, row, ENDS_STRETCH), given, states)
            states = best_source(ring, moves, scores, row, states, scratch[0])
            ends = flagged(ring, marks, row, ENDS_SEQUENCE)
            if any_lane(ends):
                best, last = numbers(ring, -math.inf), numbers(ring, 0.0)
                for j in range(len(end) - 1, -1, -1):
                    score = load_numbers(ring, scores, j, row) + end[j]
                    last = where(best - TIE > score, last, j)
                    best = maximum(best, score)
                states = where(ends, last, states)
            store(path, 0, row, gather(ring, emits, states, 0))
        store(boundary, 0, first, states)
