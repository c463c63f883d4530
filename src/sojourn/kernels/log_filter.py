"""The forward recursion one row at a time, with its vector held in logs so that no state underflows.

    predicted[t, j] = log sum_i exp(filtered[t - 1, i]) a[i, j]       (or the maximum over i, for Viterbi)
    filtered[t, j]  = predicted[t, j] + log_densities[t, j] - log_normalizers[t]

It is slower than `forward`, but needs no layout and no second try, and can stop after any row. It serves live
rows, the k best paths, and engines that have no `forward_tables` of their own.
"""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import exp, load, store, sum_of_lanes, zero
from sojourn.kernels.simd.semirings import Scaled

STATE_MULTIPLE = 4
HELD, AHEAD, SCALED = 0, 1, 2  # the rows of `vectors`

_STATES = Scaled((0,) * STATE_MULTIPLE)
_SAFE = 1e-280  # a larger sum owes nothing to terms that underflowed


def vectors_for(log_filter: Array) -> Array:
    """The `vectors` that the kernels here take, holding this filter (S,)."""
    vectors = np.full((3, len(log_filter) + -len(log_filter) % STATE_MULTIPLE), -np.inf)
    vectors[HELD, : len(log_filter)] = log_filter
    return vectors


@kernel
def log_filter(
    offsets: Array,
    sources: Array,
    emits: Array,
    ends: Array,
    weights: Array,
    log_densities: Array,
    begins_sequence: bool,
    is_last: Array | None,
    maximise: bool,
    vectors: Array,
    log_normalizers: Array,
    predicted: Array | None,
    filtered: Array | None,
    backward_weights: Array,
) -> int:
    """Take the filter through n rows. Return n, or the first row whose log-normaliser is not finite.

    Args:
        offsets, sources: The chain's E edges, grouped by target.
        emits: (S,) the model's state for each chain state.
        ends: (2, S) the log-weights of a sequence's first and last states.
        weights: (1 or n, 2, E) the edges' probabilities, and their logs, for the move into each row.
        log_densities: (n, K).
        begins_sequence: Whether the first row does.
        is_last: (n,) which rows end a sequence; None if none does.
        maximise: Whether to keep the best path into each state, in place of the sum over paths.
        vectors: From `vectors_for`: the filter after the row before, which is
            carried on; then scratch. A row that fails leaves the filter as it was.
        log_normalizers: (n,) takes log P(row | rows before), or NaN if a log-density was NaN or +inf.
        predicted: (n, S) takes log P(chain state | rows before).
        filtered: (n, S) takes log P(chain state | rows so far).
        backward_weights: (E,), unless it is empty, takes P(edge | its target, rows before) for the last move.
    """
    held, ahead = vectors[HELD, : len(emits)], vectors[AHEAD, : len(emits)]
    for row in range(len(log_densities)):
        moves = weights[min(row, len(weights) - 1)]
        if begins_sequence:
            for state in range(len(ahead)):
                ahead[state] = ends[0, state]
        elif maximise:
            _best_move(offsets, sources, moves[1], held, ahead)
        else:
            move(offsets, sources, moves, vectors, backward_weights)
        if predicted is not None:
            for state in range(len(ahead)):
                predicted[row, state] = ahead[state]
        begins_sequence = False
        if is_last is not None:
            begins_sequence = is_last[row]
            if is_last[row]:
                for state in range(len(ahead)):
                    ahead[state] += ends[1, state]
        log_normalizers[row] = observe(vectors, log_densities[row], emits)
        if not math.isfinite(log_normalizers[row]):
            return row
        for state in range(len(ahead)):
            held[state] = ahead[state]
            if filtered is not None:
                filtered[row, state] = ahead[state]
    return len(log_densities)


@kernel
def _best_move(offsets: Array, sources: Array, log_weights: Array, held: Array, ahead: Array) -> None:
    for state in range(len(held)):
        best = -math.inf
        for edge in range(offsets[state], offsets[state + 1]):
            best = max(best, held[sources[edge]] + log_weights[edge])
        ahead[state] = best


@kernel
def pair_weights(order: Array, log_weights: Array, weights: Array) -> None:
    """Fill `weights` (n, 2, E) as `log_filter` takes them, from the columns `order` of `log_weights`."""
    for row in range(len(weights)):
        for edge in range(len(order)):
            weights[row, 1, edge] = log_weights[row, order[edge]]
            weights[row, 0, edge] = math.exp(weights[row, 1, edge])


@inlined
def exponentiate(vectors: Array, source: int, shift: float) -> float:
    """Set `vectors[SCALED]` to exp(vectors[source] - shift), and return its sum."""
    total = zero(_STATES)
    for first in range(0, vectors.shape[1], STATE_MULTIPLE):
        terms = exp(load(_STATES, vectors, source, first) - shift)
        store(vectors, SCALED, first, terms)
        total += terms
    return sum_of_lanes(total)  # type: ignore[no-any-return]


@kernel
def move(offsets: Array, sources: Array, moves: Array, vectors: Array, shares: Array) -> None:
    """Predict `vectors[AHEAD]` from `vectors[HELD]`. `shares` is `log_filter`'s `backward_weights`.

    It sums in probabilities, which costs no `exp` for each edge; and where the sum is tiny, again in logs.
    """
    held, ahead, scaled = vectors[HELD], vectors[AHEAD], vectors[SCALED]
    exponentiate(vectors, HELD, 0.0)
    for state in range(len(offsets) - 1):
        first, stop = offsets[state], offsets[state + 1]
        if stop - first == 1:  # as most states of a long chain have
            ahead[state] = held[sources[first]] + moves[1, first]
            if len(shares):
                shares[first] = 1.0
            continue
        edges, shift, total = range(first, stop), 0.0, 0.0
        for edge in edges:
            term = scaled[sources[edge]] * moves[0, edge]
            total += term
            if len(shares):
                shares[edge] = term
        if total <= _SAFE:
            shift, total = -1e308, 0.0
            for edge in edges:
                shift = max(shift, held[sources[edge]] + moves[1, edge])
            for edge in edges:
                term = math.exp(held[sources[edge]] + moves[1, edge] - shift)
                total += term
                if len(shares):
                    shares[edge] = term
        ahead[state] = shift + math.log(total)
        if len(shares) and total > 0:
            for edge in edges:
                shares[edge] /= total


@kernel
def observe_rows(logs: Array, log_densities: Array, emits: Array, vectors: Array) -> None:
    """Turn predictions `logs` (n, S) into filters, given log-densities (n, K). `vectors` is scratch."""
    for row in range(len(logs)):
        for state in range(len(emits)):
            vectors[AHEAD, state] = logs[row, state]
        observe(vectors, log_densities[row], emits)
        for state in range(len(emits)):
            logs[row, state] = vectors[AHEAD, state]


@kernel
def observe(vectors: Array, log_densities: Array, emits: Array) -> float:
    """Weigh `vectors[AHEAD]` by a row's log-densities, and normalise it. Return the log of the normaliser."""
    logs = vectors[AHEAD, : len(emits)]
    # The likeliest state's log-density is taken off first: that of an outlier would round the odds away.
    shift, best = 0.0, -math.inf
    for state in range(len(logs)):
        log_density = log_densities[emits[state]]
        if not log_density < math.inf:
            return math.nan
        if logs[state] + log_density > best:
            shift, best = log_density, logs[state] + log_density
    if best == -math.inf:
        return best
    best = -math.inf
    for state in range(len(logs)):
        logs[state] += log_densities[emits[state]] - shift
        best = max(best, logs[state])
    log_total = math.log(exponentiate(vectors, AHEAD, best))
    for state in range(len(logs)):
        logs[state] = (logs[state] - best) - log_total
    return shift + best + log_total
