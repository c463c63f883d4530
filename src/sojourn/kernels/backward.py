"""The backward recursion, which turns filtered probabilities into smoothed ones, and the expected moves.

    ratio[t, k]    = smoothed[t + 1, k] / predicted[t, k]
    smoothed[t, j] = filtered[t, j] * sum_k transition[j, k] * ratio[t, k]
    count[j, k]    = transition[j, k] * sum_t filtered[t, j] * ratio[t, k]

Here `predicted[t]` is the prediction for row t + 1, so the forward pass's factor for each row cancels. This
form needs no densities. Each step is a weighted average, which never amplifies an
error, so it is exact wherever the forward pass was. The layout is that of `forward`.
"""

from sojourn.common.arrays import Array
from sojourn.kernels.interleave import ENDS_CHUNK, ENDS_SEQUENCE
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    assume,
    flagged,
    from_log,
    inverse,
    is_in_logs,
    load,
    load_numbers,
    minimum,
    numbers,
    one,
    prefetch_lanes,
    scatter_add,
    significant,
    store,
    sum_of_lanes,
    to_log,
    to_probability,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Semiring
from sojourn.kernels.simd.transition_layouts import Moves, SparseEdges, move


@kernel
def backward(
    semiring: Semiring,
    reversed_moves: Moves,
    end: Array,
    marks: Array,
    boundary: Array,
    filtered: Array,
    predicted: Array,
    smoothed: Array,
    scratch: Array,
) -> None:
    """Fill `smoothed` (which may be `filtered`) with probabilities, zero on padding.

    `boundary` (states, chunks) brings the smoothed log-probabilities of the row after each chunk, and
    takes away those of its first row. `predicted` is overwritten with the next row's smoothed over predicted.
    """
    width, n_states, n_chunks = len(semiring.lanes), len(end), boundary.shape[1]
    assume(scratch.shape[2] == width)
    later, ratio, pulled = scratch[0], scratch[1], scratch[2]
    steps = len(marks) // n_chunks

    for first in range(0, n_chunks, width):
        for j in range(n_states):
            store(later, j, 0, zero(semiring))

        for row in range((first + width) * steps - width, first * steps - 1, -width):
            enters = flagged(semiring, marks, row, ENDS_CHUNK)
            if any_lane(enters):
                for j in range(n_states):
                    given = from_log(semiring, load_numbers(semiring, boundary, j, first))
                    store(later, j, 0, where(enters, given, load(semiring, later, j, 0)))
            for j in range(n_states):
                prefetch_lanes(semiring, predicted, j, row, -1)
                quotient = load(semiring, later, j, 0) * inverse(load(semiring, predicted, j, row))
                store(ratio, j, 0, quotient)
                store(predicted, j, row, quotient)
            move(semiring, reversed_moves, ratio, pulled, row)

            ends = flagged(semiring, marks, row, ENDS_SEQUENCE)
            if any_lane(ends):
                ending = zero(semiring)
                for j in range(n_states):
                    ending += load(semiring, filtered, j, row) * load(semiring, end, j, 0)
                for j in range(n_states):
                    last = inverse(ending) * load(semiring, end, j, 0)
                    store(pulled, j, 0, where(ends, last, load(semiring, pulled, j, 0)))
                    store(predicted, j, row, where(ends, zero(semiring), load(semiring, predicted, j, row)))

            scale = one(semiring)
            if is_in_logs(semiring):  # large logarithms round coarsely, and the total would drift
                total = zero(semiring)
                for j in range(n_states):
                    total += load(semiring, filtered, j, row) * load(semiring, pulled, j, 0)
                scale = inverse(total)
            for j in range(n_states):
                prefetch_lanes(semiring, filtered, j, row, -1)
                prefetch_lanes(semiring, smoothed, j, row, -1)
                mass = significant(load(semiring, filtered, j, row) * scale * load(semiring, pulled, j, 0))
                store(later, j, 0, mass)
                store(smoothed, j, row, minimum(to_probability(mass), 1.0))

        for j in range(n_states):
            store(boundary, j, first, to_log(load(semiring, later, j, 0)))


@kernel
def count_edges(semiring: Semiring, moves: SparseEdges, filtered: Array, ratio: Array, counts: Array) -> None:
    """Fill `counts` with each edge's expected count: in all if it is (edges, 1), else row by row."""
    offsets, sources, weights = moves
    for j in range(len(offsets) - 1):
        for edge in range(offsets[j], offsets[j + 1]):
            i, total = sources[edge], numbers(semiring, 0.0)
            for row in range(0, filtered.shape[1], len(semiring.lanes)):
                mass = load(semiring, filtered, i, row) * load(semiring, weights, edge, row)
                count = to_probability(mass * load(semiring, ratio, j, row))
                total += count
                if counts.shape[1] > 1:
                    store(counts, edge, row, count)
            if counts.shape[1] == 1:
                counts[edge, 0] = sum_of_lanes(total)


@kernel
def count_edges_by_sequence(
    semiring: Semiring,
    moves: SparseEdges,
    filtered: Array,
    ratio: Array,
    marks: Array,
    slots: Array,
    counts: Array,
) -> None:
    """As `count_edges`, adding into `counts` (sequences, edges). Row t is of sequence `slots[0, t]`."""
    offsets, sources, weights = moves
    for j in range(len(offsets) - 1):
        for edge in range(offsets[j], offsets[j + 1]):
            i, total = sources[edge], numbers(semiring, 0.0)
            for row in range(0, filtered.shape[1], len(semiring.lanes)):
                mass = load(semiring, filtered, i, row) * load(semiring, weights, edge, row)
                total += to_probability(mass * load(semiring, ratio, j, row))
                is_done = flagged(semiring, marks, row, ENDS_SEQUENCE | ENDS_CHUNK)
                if any_lane(is_done):
                    scatter_add(
                        counts, load_numbers(semiring, slots, 0, row), edge, where(is_done, total, 0.0)
                    )
                    total = where(is_done, 0.0, total)
