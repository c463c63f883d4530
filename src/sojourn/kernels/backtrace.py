"""The second half of Viterbi. The forward pass kept scores, not pointers; each pointer is found on demand."""

import math
from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import inlined, kernel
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


@inlined
def _best_state(semiring: MaxPlus, scores: Array, row: int, end: Array) -> Any:
    """For each lane, the state with the best score in a row, with the `end` weights unless that is empty."""
    best, chosen = numbers(semiring, -math.inf), numbers(semiring, 0.0)
    for j in range(len(scores) - 1, -1, -1):
        score = load_numbers(semiring, scores, j, row) + (end[j] if len(end) else 0.0)
        chosen = where(best - TIE > score, chosen, j)
        best = maximum(best, score)
    return chosen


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

    `boundary` (S, chunks) brings scores, of which the best is that of the state in the row after each chunk.
    It takes away 0 for the chunk's first state, and -inf for the others. `emits` may be empty if the chain's
    states are the model's.
    """
    width, n_chunks = len(semiring.lanes), boundary.shape[1]
    steps = len(marks) // n_chunks
    for first in range(0, n_chunks, width):
        states = given = _best_state(semiring, boundary, first, end[:0])
        for row in range((first + width) * steps - width, first * steps - 1, -width):
            enters = flagged(semiring, marks, row, ENDS_CHUNK)
            if any_lane(enters):
                states = where(enters, given, states)
            states = best_source(semiring, moves, scores, row, states, scratch[0])
            ends = flagged(semiring, marks, row, ENDS_SEQUENCE)
            if any_lane(ends):
                states = where(ends, _best_state(semiring, scores, row, end), states)
            store(
                path, 0, row, numbers(semiring, gather(semiring, emits, states, 0)) if len(emits) else states
            )
        for j in range(len(end)):
            store(boundary, j, first, where(equal(states, j), numbers(semiring, 0.0), -math.inf))
