"""The distribution of each row's state given the rows before it, as logarithms that never underflow."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel

_SMALLEST = 1e-250


@kernel
def predict(
    offsets: Array,
    sources: Array,
    weights: Array,
    emits: Array,
    log_start: Array,
    is_first: Array,
    log_density: Array,
    belief: Array,
    predicted: Array,
    scratch: Array,
) -> None:
    """Fill `predicted` (n, K), each row up to a constant, and carry the log-filter `belief` through the rows.

    Edges `offsets[j]` to `offsets[j + 1]` enter chain state j. `weights` is (1, edges) or (n, edges).
    """
    ahead, odds = scratch[0], scratch[1]
    for t in range(len(log_density)):
        row = min(t, len(weights) - 1)
        peak = best = -np.inf
        for k in range(predicted.shape[1]):
            peak, predicted[t, k] = max(peak, log_density[t, k]), -np.inf
        for j in range(len(belief)):
            odds[j] = np.exp(belief[j])
        for j in range(len(belief)):
            total = 0.0
            for edge in range(offsets[j], offsets[j + 1]):
                total += odds[sources[edge]] * weights[row, edge]
            if is_first[t]:
                ahead[j] = log_start[j]
            elif total > _SMALLEST:
                ahead[j] = np.log(total)
            else:
                ahead[j] = -np.inf
                for edge in range(offsets[j], offsets[j + 1]):
                    if belief[sources[edge]] > -np.inf:
                        ahead[j] = np.logaddexp(ahead[j], belief[sources[edge]] + np.log(weights[row, edge]))
            held = predicted[t, emits[j]]
            predicted[t, emits[j]] = ahead[j] if held == -np.inf else np.logaddexp(held, ahead[j])
        for j in range(len(belief)):
            belief[j] = ahead[j] + (log_density[t, emits[j]] - peak)
            best = max(best, belief[j])
        for j in range(len(belief)):
            belief[j] -= best
