"""The second half of Viterbi. The forward pass kept scores, not pointers; each pointer is found on demand."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    equal,
    flagged,
    gather,
    load_numbers,
    maximum,
    numbers,
    store,
    where,
)
from sojourn.kernels.simd.semirings import MaxPlus
from sojourn.kernels.simd.transition_layouts import TIE, DenseTiles, SparseEdges, best_source


@kernel
def backtrace(
    semiring: MaxPlus,
    moves: DenseTiles | SparseEdges,
    end: Array,
    emits: Array,
    marks: Array,
    boundary: Array,
    scores: Array,
    path: Array,
    scratch: Array,
) -> None:
    """Follow the best path back through each chunk, into `path` (1, n).

    `boundary` (S, chunks) brings the state in the row after each chunk, and takes away its first, as the
    log-probabilities 0 and -inf. `emits` may be empty if the chain's states are the model's.
    """
    width, n_chunks = len(semiring.lanes), boundary.shape[1]
    steps = len(marks) // n_chunks
    for first in range(0, n_chunks, width):
        given = numbers(semiring, 0.0)
        for j in range(len(end) - 1, -1, -1):
            given = where(load_numbers(semiring, boundary, j, first) > -math.inf, j, given)
        states = given
        for row in range((first + width) * steps - width, first * steps - 1, -width):
            enters = flagged(semiring, marks, row, ENDS_CHUNK)
            if any_lane(enters):
                states = where(enters, given, states)
            states = best_source(semiring, moves, scores, row, states, scratch[0])
            ends = flagged(semiring, marks, row, ENDS_SEQUENCE)
            if any_lane(ends):
                best, last = numbers(semiring, -math.inf), numbers(semiring, 0.0)
                for j in range(len(end) - 1, -1, -1):
                    score = load_numbers(semiring, scores, j, row) + end[j]
                    last = where(best - TIE > score, last, j)
                    best = maximum(best, score)
                states = where(ends, last, states)
            store(
                path, 0, row, numbers(semiring, gather(semiring, emits, states, 0)) if len(emits) else states
            )
        for j in range(len(end)):
            store(boundary, j, first, where(equal(states, j), numbers(semiring, 0.0), -math.inf))
