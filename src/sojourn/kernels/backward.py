"""The backward recursion, which turns filtered probabilities into smoothed ones, and the expected moves.

It pulls probabilities back through P(state now | next state, rows so far). That needs no densities and
never amplifies an error, so it is exact wherever the forward pass was.
"""

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.primitives.lanes import (
    any_lane,
    assume,
    flagged,
    from_log,
    inverse,
    load,
    load_numbers,
    minimum,
    numbers,
    one,
    prefetch,
    significant,
    store,
    sum_of_lanes,
    to_log,
    to_probability,
    where,
    zero,
)
from sojourn.kernels.primitives.layouts import Edges, Tiles, move
from sojourn.kernels.primitives.rings import Ring
from sojourn.kernels.rows import ENDS_SEQUENCE, ENDS_STRETCH


@kernel
def backward(
    ring: Ring,
    reversed_moves: Tiles | Edges,
    end: Array,
    marks: Array,
    boundary: Array,
    filtered: Array,
    predicted: Array,
    smoothed: Array,
    scratch: Array,
    renormalise: bool,
) -> None:
    """Fill `smoothed` (which may be `filtered`) with probabilities, zero on padding.

    `boundary` (states, stretches) brings the smoothed log-probabilities of the row after each stretch, and
    takes away those of its first row. `predicted` is overwritten with the next row's smoothed over predicted.
    """
    width, n_states, n_stretches = len(ring.lanes), len(end), boundary.shape[1]
    assume(scratch.shape[2] == width)
    later, ratio, pulled = scratch[0], scratch[1], scratch[2]
    steps = len(marks) // n_stretches

    for first in range(0, n_stretches, width):
        for j in range(n_states):
            store(later, j, 0, zero(ring))

        for row in range((first + width) * steps - width, first * steps - 1, -width):
            enters = flagged(ring, marks, row, ENDS_STRETCH)
            if any_lane(enters):
                for j in range(n_states):
                    given = from_log(ring, load_numbers(ring, boundary, j, first))
                    store(later, j, 0, where(enters, given, load(ring, later, j, 0)))
            for j in range(n_states):
                prefetch(predicted, j, row - 32)
                quotient = load(ring, later, j, 0) * inverse(load(ring, predicted, j, row))
                store(ratio, j, 0, quotient)
                store(predicted, j, row, quotient)
            move(ring, reversed_moves, ratio, pulled, row)

            ends = flagged(ring, marks, row, ENDS_SEQUENCE)
            if any_lane(ends):
                ending = zero(ring)
                for j in range(n_states):
                    ending += load(ring, filtered, j, row) * end[j]
                for j in range(n_states):
                    store(pulled, j, 0, where(ends, inverse(ending) * end[j], load(ring, pulled, j, 0)))
                    store(predicted, j, row, where(ends, zero(ring), load(ring, predicted, j, row)))

            scale = one(ring)
            if renormalise:  # large logarithms round coarsely, and the total would drift
                total = zero(ring)
                for j in range(n_states):
                    total += load(ring, filtered, j, row) * load(ring, pulled, j, 0)
                scale = inverse(total)
            for j in range(n_states):
                prefetch(filtered, j, row - 32)
                prefetch(smoothed, j, row - 32)
                mass = significant(load(ring, filtered, j, row) * scale * load(ring, pulled, j, 0))
                store(later, j, 0, mass)
                store(smoothed, j, row, minimum(to_probability(mass), 1.0))

        for j in range(n_states):
            store(boundary, j, first, to_log(load(ring, later, j, 0)))


@kernel
def count_edges(ring: Ring, moves: Edges, filtered: Array, ratio: Array, counts: Array) -> None:
    """Fill `counts` with each edge's expected uses: in all if it is (edges, 1), else row by row."""
    offsets, sources, weights = moves
    for j in range(len(offsets) - 1):
        for edge in range(offsets[j], offsets[j + 1]):
            i, total = sources[edge], numbers(ring, 0.0)
            for row in range(0, filtered.shape[1], len(ring.lanes)):
                mass = load(ring, filtered, i, row) * load(ring, weights, edge, row)
                uses = to_probability(mass * load(ring, ratio, j, row))
                total += uses
                if counts.shape[1] > 1:
                    store(counts, edge, row, uses)
            if counts.shape[1] == 1:
                counts[edge, 0] = sum_of_lanes(total)
