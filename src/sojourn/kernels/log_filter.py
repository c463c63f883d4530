"""The forward recursion one row at a time, with its vector held in logs so that no state underflows.

    predicted[t, j] = log sum_i exp(filtered[t - 1, i]) a[i, j]       (or the maximum over i, for Viterbi)
    filtered[t, j]  = predicted[t, j] + log_densities[t, j] - log_normalizers[t]

It is slower than `forward`, but needs no layout and no second try, and can stop after any row. It serves the
live filter, residuals, forecasts, the k best paths and draws of paths.
"""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel

_SAFE = 1e-280  # a larger sum owes nothing to terms that underflowed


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
        vectors: (3, S) the filter after the row before, which is carried on; then scratch. A row that fails
            leaves the filter as it was.
        log_normalizers: (n,) takes log P(row | rows before), or NaN if a log-density was NaN or +inf.
        predicted: (n, K) takes log P(state | rows before).
        filtered: (n, S) takes log P(chain state | rows so far).
        backward_weights: (E,), unless it is empty, takes P(edge | its target, rows before) for the last move.
    """
    held, ahead, scratch = vectors[0], vectors[1], vectors[2]
    for row in range(len(log_densities)):
        moves = weights[min(row, len(weights) - 1)]
        if begins_sequence:
            for state in range(len(ahead)):
                ahead[state] = ends[0, state]
        elif maximise:
            _best_move(offsets, sources, moves[1], held, ahead)
        else:
            _move(offsets, sources, moves, held, scratch, ahead, backward_weights)
        if predicted is not None:
            _add_by_state(ahead, emits, predicted[row])
        begins_sequence = False
        if is_last is not None:
            begins_sequence = is_last[row]
            if is_last[row]:
                for state in range(len(ahead)):
                    ahead[state] += ends[1, state]
        log_normalizers[row] = _observe(ahead, log_densities[row], emits)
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
def _move(
    offsets: Array, sources: Array, moves: Array, held: Array, scaled: Array, ahead: Array, shares: Array
) -> None:
    """Sum in probabilities, which costs no `exp` for each edge; and where the sum is tiny, again in logs."""
    for state in range(len(held)):
        scaled[state] = math.exp(held[state])
    for state in range(len(held)):
        edges, shift, total = range(offsets[state], offsets[state + 1]), 0.0, 0.0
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
def _add_by_state(logs: Array, emits: Array, totals: Array) -> None:
    for state in range(len(totals)):
        totals[state] = -math.inf
    for state in range(len(logs)):
        total = totals[emits[state]]
        totals[emits[state]] = logs[state] if total == -math.inf else np.logaddexp(total, logs[state])


@kernel
def _observe(logs: Array, log_densities: Array, emits: Array) -> float:
    """Weigh `logs` by a row's log-densities, and normalise them. Return the log of the normaliser."""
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
    best, total = -math.inf, 0.0
    for state in range(len(logs)):
        logs[state] += log_densities[emits[state]] - shift
        best = max(best, logs[state])
    for state in range(len(logs)):
        total += math.exp(logs[state] - best)
    log_total = math.log(total)
    for state in range(len(logs)):
        logs[state] = (logs[state] - best) - log_total
    return shift + best + log_total
