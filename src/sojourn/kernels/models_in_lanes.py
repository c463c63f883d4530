"""Forward-backward for many small models on the same rows, with a model in each lane in place of a chunk.

Short data cannot be cut into enough chunks to fill the lanes, but the restarts of a fit fill them well.
The recursions are `forward` and `backward`. Model r's state k is row `r K + k` of every array that comes in.
"""

import math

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
from sojourn.kernels.simd.transition_layouts import LaneMatrices

_STRIP = 64  # steps whose tables stay in the first cache while every move is counted


@kernel
def expect_in_lanes(
    semiring: Semiring,
    models: Array,
    probabilities: Array,
    emits: Array,
    marks: Array,
    by_state: Array,
    counts: Array,
    log_likelihoods: Array,
    tables: Array,
    vectors: Array,
    matrices: Array,
    strip: Array,
    scratch: Array,
) -> bool:
    """The E-step of one group of models, on n rows. Return False, with nothing changed, if it needs logs.

    Args:
        models: (1, lanes) the number of each lane's model. Spare lanes repeat one.
        probabilities: (R K, K + 2) each state's moves, then its start and its end probability.
        emits: (K,) the numbers from 0.
        marks: (n lanes,) as for `forward`.
        by_state: (R K, n) brings log-densities, and takes smoothed probabilities; zeros for a model under
            which the rows are impossible.
        counts: (R K, K) takes the expected moves.
        log_likelihoods: (R, 1) takes each model's.
        tables, vectors, matrices: Room for (3, K, n lanes), (4, K, lanes) and (3, K K, lanes).
        strip, scratch: As for `forward`.
    """
    width, size = len(semiring.lanes), len(emits)
    densities, filtered, ratios = tables[0], tables[1], tables[2]
    start, end, boundary, scores = vectors[0], vectors[1], vectors[2], vectors[3, :1]
    ahead, behind, pairs = matrices[0], matrices[1], matrices[2]
    own = load_numbers(semiring, models, 0, 0)
    least = numbers(semiring, 1.0)
    for i in range(size):
        states = own * size + i
        log_start = _log_of(semiring, probabilities, states, size)
        store(boundary, i, 0, log_start)
        store(start, i, 0, from_log(semiring, log_start))
        store(end, i, 0, from_log(semiring, _log_of(semiring, probabilities, states, size + 1)))
        for j in range(size):
            weight = from_log(semiring, _log_of(semiring, probabilities, states, j))
            store(ahead, j * size + i, 0, weight)
            store(behind, i * size + j, 0, weight)
            store(pairs, i * size + j, 0, zero(semiring))
            least = minimum(least, numbers(semiring, gather(semiring, probabilities, states, j)))
        for row in range(by_state.shape[1]):
            store(densities, i, row * width, gather(semiring, by_state, states, row))
    store(scores, 0, 0, least)
    min_transition = 1.0
    for lane in range(width):
        min_transition = min(min_transition, max(scores[0, lane], FLOOR))

    outcome = forward(
        semiring,
        LaneMatrices(ahead),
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
        scores[:0],
        strip,
        scratch,
    )
    if outcome == FAILED:
        return False
    backward(semiring, LaneMatrices(behind), end, marks, boundary, filtered, ratios, densities, scratch)
    _add_pairs(semiring, filtered, ratios, pairs)

    score = load_numbers(semiring, scores, 0, 0)
    is_possible = score > -math.inf  # and not NaN
    scatter(log_likelihoods, own, 0, where(is_possible, score, -math.inf))
    for i in range(size):
        states = own * size + i
        for j in range(size):
            log_count = to_log(load(semiring, pairs, i * size + j, 0))
            log_count += _log_of(semiring, probabilities, states, j)
            scatter(counts, states, j, where(is_possible, exp(log_count), 0.0))
        for row in range(by_state.shape[1]):
            smoothed = load_numbers(semiring, densities, i, row * width)
            scatter(by_state, states, row, where(is_possible, smoothed, 0.0))
    return True


@inlined
def _log_of(semiring: Semiring, probabilities: Array, states: Array, column: int) -> Array:
    return to_log(numbers(semiring, gather(semiring, probabilities, states, column)))  # type: ignore[no-any-return]


@inlined
def _add_pairs(semiring: Semiring, filtered: Array, ratios: Array, pairs: Array) -> None:
    """pairs[i K + j] += the sum over rows of filtered[i] * ratios[j], in each lane."""
    width, (size, n) = len(semiring.lanes), filtered.shape
    for first in range(0, n, _STRIP * width):
        for i in range(size):
            for j in range(size):
                even, odd = load(semiring, pairs, i * size + j, 0), zero(semiring)
                for row in range(first, min(first + _STRIP * width, n), 2 * width):
                    even += load(semiring, filtered, i, row) * load(semiring, ratios, j, row)
                    odd += load(semiring, filtered, i, row + width) * load(semiring, ratios, j, row + width)
                store(pairs, i * size + j, 0, even + odd)
