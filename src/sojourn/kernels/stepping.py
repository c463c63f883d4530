"""The forward recursion one row at a time, with its vector held in logs so that no state underflows.

`edges` has the offsets, sources and probabilities of the chain's edges, grouped by target. There is one row
of probabilities, or one for the move into each row of data.
"""

import math

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel

_SAFE = 1e-280  # a larger sum owes nothing to terms that underflowed


@kernel
def predict(
    offsets: Array, sources: Array, moves: Array, held: Array, scaled: Array, ahead: Array, origins: Array
) -> None:
    """From the log-probabilities `held` to those of the next row, `ahead`. `scaled` is scratch.

    Unless `origins` is empty, it takes each edge's share of its target's probability.
    """
    for state in range(len(held)):
        scaled[state] = math.exp(held[state])
    for state in range(len(held)):
        first, stop, total = offsets[state], offsets[state + 1], 0.0
        for edge in range(first, stop):
            total += scaled[sources[edge]] * moves[edge]
        if total > _SAFE:
            ahead[state] = math.log(total)
            if len(origins):
                for edge in range(first, stop):
                    origins[edge] = scaled[sources[edge]] * moves[edge] / total
            continue
        peak, total = -1e308, 0.0
        for edge in range(first, stop):
            peak = max(peak, held[sources[edge]] + math.log(moves[edge]))
        for edge in range(first, stop):
            share = math.exp(held[sources[edge]] + math.log(moves[edge]) - peak)
            total += share
            if len(origins):
                origins[edge] = share
        ahead[state] = peak + math.log(total)
        if len(origins) and total > 0:
            for edge in range(first, stop):
                origins[edge] /= total


@kernel
def observe(logs: Array, density: Array, emits: Array) -> float:
    """Weigh `logs` by a row's log-densities and normalise them. Return the log of the normaliser."""
    peak, best, total = -math.inf, -math.inf, 0.0
    for state in range(len(logs)):
        if not density[emits[state]] < math.inf:
            return math.nan
        if logs[state] > -math.inf:
            peak = max(peak, density[emits[state]])
    if peak == -math.inf:
        return peak
    for state in range(len(logs)):
        logs[state] += density[emits[state]] - peak
        best = max(best, logs[state])
    for state in range(len(logs)):
        total += math.exp(logs[state] - best)
    scale = math.log(total)
    for state in range(len(logs)):
        logs[state] = (logs[state] - best) - scale
    return peak + best + scale
