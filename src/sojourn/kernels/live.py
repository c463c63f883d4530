"""Filtering and fixed-lag smoothing of rows as they arrive.

`vectors` (4, chain states) has the filter's log-probabilities, then scratch. Row `t % (lag + 1)` of `origins`
has each edge's share of its target's probability in row t. Smoothing needs no more, and as they lie
between 0 and 1, nothing that matters underflows.
"""

import math

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.stepping import observe, predict


@kernel
def step_back(offsets: Array, sources: Array, origins: Array, later: Array, earlier: Array) -> None:
    for state in range(len(earlier)):
        earlier[state] = 0.0
    for state in range(len(later)):
        for edge in range(offsets[state], offsets[state + 1]):
            earlier[sources[edge]] += origins[edge] * later[state]


@kernel
def follow(
    offsets: Array,
    sources: Array,
    emits: Array,
    weights: Array,
    density: Array,
    n_before: int,
    total: float,
    vectors: Array,
    origins: Array,
    results: Array,
) -> tuple[int, float]:
    """Take in the rows of `density`, and return how many, with the log-likelihood that `total` has become.

    `results` comes as zeros. Its rows take the filtered probabilities, the smoothed ones, and the surprise.
    A row with no finite likelihood changes nothing: it stops the run, and its own log is returned.
    """
    held, ahead, size, lag = vectors[0], vectors[1], density.shape[1], max(len(origins) - 1, 0)
    for step in range(len(density)):
        row, later, earlier = n_before + step, vectors[2], vectors[3]
        if row == 0:
            for state in range(len(held)):
                ahead[state] = held[state]
        else:
            shares = origins[row % (lag + 1)] if lag else later[:0]
            predict(offsets, sources, weights[min(step, len(weights) - 1)], held, later, ahead, shares)
        gain = observe(ahead, density[step], emits)
        if not math.isfinite(gain):
            return step, gain
        total += gain
        results[step, 2 * size] -= gain
        for state in range(len(held)):
            held[state], later[state] = ahead[state], math.exp(ahead[state])
            results[step, emits[state]] += later[state]
        for back in range(lag if row >= lag else 0):
            step_back(offsets, sources, origins[(row - back) % (lag + 1)], later, earlier)
            later, earlier = earlier, later
        for state in range(len(held)):
            results[step, size + emits[state]] += later[state] if row >= lag else math.nan
    return len(density), total
