"""Fixed-lag smoothing of rows as they arrive.

Row `t % (lag + 1)` of `backward_weights` has P(edge | its target, rows before t) for the move into row t.
Smoothing needs no more; and as these lie between 0 and 1, nothing that matters underflows.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.log_filter import log_filter
from sojourn.kernels.simd.jit import kernel


@kernel
def step_back(offsets: Array, sources: Array, backward_weights: Array, later: Array, earlier: Array) -> None:
    """From the smoothed probabilities of one row to those of the row before."""
    for state in range(len(earlier)):
        earlier[state] = 0.0
    for state in range(len(later)):
        for edge in range(offsets[state], offsets[state + 1]):
            earlier[sources[edge]] += backward_weights[edge] * later[state]


@kernel
def fixed_lag(
    offsets: Array,
    sources: Array,
    emits: Array,
    weights: Array,
    log_densities: Array,
    n_before: int,
    log_likelihood: float,
    vectors: Array,
    backward_weights: Array,
    results: Array,
) -> tuple[int, float]:
    """Take in n rows after `n_before` others. Return n, and the log-likelihood with theirs added.

    The arguments are as for `log_filter`; before any row, `vectors[0]` holds the start. `results`
    (n, 2 K + 1) comes as zeros, and takes the filtered probabilities, the smoothed ones and the surprise.
    A row with no finite likelihood changes nothing: its number and its log-normaliser are returned.
    """
    size, lag = log_densities.shape[1], max(len(backward_weights) - 1, 0)
    for step in range(len(log_densities)):
        row, surprise = n_before + step, results[step, 2 * size :]
        at = min(step, len(weights) - 1)
        done = log_filter(
            offsets,
            sources,
            emits,
            vectors,  # as `ends`, of which only the start is read
            weights[at : at + 1],
            log_densities[step : step + 1],
            row == 0,
            None,
            False,
            vectors,
            surprise,
            None,
            None,
            backward_weights[row % (lag + 1)] if lag else surprise[:0],
        )
        if not done:
            return step, surprise[0]
        log_likelihood += surprise[0]
        surprise[0] = 0.0 - surprise[0]
        later, earlier = vectors[1], vectors[2]
        for state in range(len(later)):
            later[state] = math.exp(vectors[0, state])
            results[step, emits[state]] += later[state]
        for back in range(lag if row >= lag else 0):
            step_back(offsets, sources, backward_weights[(row - back) % (lag + 1)], later, earlier)
            later, earlier = earlier, later
        for state in range(len(later)):
            results[step, size + emits[state]] += later[state] if row >= lag else math.nan
    return len(log_densities), log_likelihood
