"""Forward-backward for many small models on the same rows, with a model in each lane in place of a chunk.

Short data cannot be cut into enough chunks to fill the lanes, but the restarts of a fit fill them well.
The recursions are `forward` and `backward`. The R models share one graph of S chain states, whose edges
take their weights from M moves. In the arrays that come in, model r's state k is line `r S + k`, and its
move m is line `r M + m`.
"""

import math
from typing import NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.backward import backward
from sojourn.kernels.densities import LogDensities
from sojourn.kernels.forward import FAILED, forward
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    exp,
    from_log,
    gather,
    load,
    load_numbers,
    minimum,
    numbers,
    scatter,
    store,
    to_log,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import FLOOR, USE_LOGS, Semiring
from sojourn.kernels.simd.transition_layouts import LaneEdges

_STRIP = 64  # steps whose tables stay in the first cache while every move is counted


class Room(NamedTuple):
    """What `expect_in_lanes` works in, for n rows, and moves with m = 1 or n weights each."""

    incoming: LaneEdges
    outgoing: LaneEdges
    """These two share their weights, (1, M m lanes)."""
    pairs: Array
    """Like those weights."""
    tables: Array
    """(3, S, n lanes)."""
    log_normalizers: Array
    """(1, n lanes) if the rows have weights, and otherwise (0, n lanes)."""
    vectors: Array
    """(4, S, lanes)."""
    strip: Array
    scratch: Array
    """These two are as for `forward`."""


@kernel
def expect_in_lanes(
    semiring: Semiring,
    models: Array,
    ends: Array,
    log_moves: Array,
    emits: Array,
    marks: Array,
    row_weights: Array,
    by_state: Array,
    counts: Array,
    log_likelihoods: Array,
    room: Room,
) -> bool:
    """The E-step of one group of models, on n rows. Return False, with nothing changed, if it needs logs.

    Args:
        models: (1, lanes) the number of each lane's model. Spare lanes repeat one.
        ends: (R S, 2) each state's start and end probability.
        log_moves: (R M, 1); or (R M, n), for the moves out of each row.
        emits: (S,) the numbers from 0.
        marks: (n lanes,) as for `forward`.
        row_weights: (n,) how many times each row counts, or (0,).
        by_state: (R S, n) brings log-densities, and takes smoothed probabilities; zeros for a model under
            which the rows are impossible.
        counts: Takes the expected moves, in the shape of `log_moves`.
        log_likelihoods: (R, 1) takes each model's.
    """
    width, size = len(semiring.lanes), len(emits)
    n_moves, n_weights = len(log_moves) // len(log_likelihoods), log_moves.shape[1]
    densities, filtered, ratios = room.tables[0], room.tables[1], room.tables[2]
    start, end, boundary, scores = room.vectors[0], room.vectors[1], room.vectors[2], room.vectors[3, :1]
    own = load_numbers(semiring, models, 0, 0)
    for i in range(size):
        states = own * size + i
        log_start = to_log(numbers(semiring, gather(semiring, ends, states, 0)))
        store(boundary, i, 0, log_start)
        store(start, i, 0, from_log(semiring, log_start))
        store(end, i, 0, from_log(semiring, to_log(numbers(semiring, gather(semiring, ends, states, 1)))))
        for row in range(by_state.shape[1]):
            store(densities, i, row * width, gather(semiring, by_state, states, row))
    least = numbers(semiring, 0.0 if len(room.incoming.sources) == size * size else -math.inf)
    for move in range(n_moves):
        for row in range(n_weights):
            place = (move * n_weights + row) * width
            log_weight = numbers(semiring, gather(semiring, log_moves, own * n_moves + move, row))
            store(room.incoming.weights, 0, place, from_log(semiring, log_weight))
            store(room.pairs, 0, place, zero(semiring))
            least = minimum(least, log_weight)
    store(scores, 0, 0, exp(least))
    min_transition = 1.0
    for lane in range(width):
        min_transition = min(min_transition, max(scores[0, lane], FLOOR))

    outcome = forward(
        semiring,
        room.incoming,
        min_transition,
        USE_LOGS,
        start,
        end,
        emits,
        LogDensities(densities),
        marks,
        False,
        boundary,
        scores,
        filtered,
        ratios,
        room.log_normalizers,
        room.strip,
        room.scratch,
    )
    if outcome == FAILED:
        return False
    backward(semiring, room.outgoing, end, marks, boundary, filtered, ratios, densities, room.scratch)
    score = load_numbers(semiring, scores, 0, 0)
    is_possible = score > -math.inf  # and not NaN
    if len(row_weights):
        score = _weigh(semiring, row_weights, room.log_normalizers, ratios, densities)
    _add_pairs(semiring, room.incoming, filtered, ratios, room.pairs)

    scatter(log_likelihoods, own, 0, where(is_possible, score, -math.inf))
    for move in range(n_moves):
        moves = own * n_moves + move
        for row in range(n_weights):
            log_count = to_log(load(semiring, room.pairs, 0, (move * n_weights + row) * width))
            log_count += numbers(semiring, gather(semiring, log_moves, moves, row))
            scatter(counts, moves, row, where(is_possible, exp(log_count), 0.0))
    for i in range(size):
        states = own * size + i
        for row in range(by_state.shape[1]):
            smoothed = load_numbers(semiring, densities, i, row * width)
            scatter(by_state, states, row, where(is_possible, smoothed, 0.0))
    return True


@inlined
def _weigh(
    semiring: Semiring, row_weights: Array, log_normalizers: Array, ratios: Array, smoothed: Array
) -> Array:
    """Scale each row's ratios and smoothed probabilities by its weight. Return the weighted score."""
    total = numbers(semiring, 0.0)
    for step in range(len(row_weights)):
        row, weight = step * len(semiring.lanes), numbers(semiring, row_weights[step])
        total += where(weight > 0.0, load_numbers(semiring, log_normalizers, 0, row) * weight, 0.0)
        factor = from_log(semiring, to_log(weight))
        for i in range(len(ratios)):
            store(ratios, i, row, load(semiring, ratios, i, row) * factor)
            store(smoothed, i, row, load_numbers(semiring, smoothed, i, row) * weight)
    return total  # type: ignore[no-any-return]


@inlined
def _add_pairs(semiring: Semiring, edges: LaneEdges, filtered: Array, ratios: Array, pairs: Array) -> None:
    """Add filtered[i] * ratios[j] to the move of each edge from i to j: by row, or over all the rows."""
    width, (size, n) = len(semiring.lanes), filtered.shape
    for first in range(0, n, _STRIP * width):
        stop = min(first + _STRIP * width, n)
        for j in range(size):
            for edge in range(edges.offsets[j], edges.offsets[j + 1]):
                i, place = edges.sources[edge], edges.places[edge]
                if edges.varies:
                    for row in range(first, stop, width):
                        pair = load(semiring, filtered, i, row) * load(semiring, ratios, j, row)
                        store(pairs, 0, place + row, load(semiring, pairs, 0, place + row) + pair)
                    continue
                even, odd = load(semiring, pairs, 0, place), zero(semiring)
                for row in range(first, stop, 2 * width):
                    even += load(semiring, filtered, i, row) * load(semiring, ratios, j, row)
                    odd += load(semiring, filtered, i, row + width) * load(semiring, ratios, j, row + width)
                store(pairs, 0, place, even + odd)
