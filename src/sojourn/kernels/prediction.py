"""The distribution of each row's state given the rows before it, as logarithms that never underflow."""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.primitives.compiling import kernel
from sojourn.kernels.stepping import observe
from sojourn.kernels.stepping import predict as step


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
    """Fill `predicted` (n, K), and carry the log-filter `belief` through the rows.

    Edges `offsets[j]` to `offsets[j + 1]` enter chain state j. `weights` is (1, edges) or (n, edges).
    """
    ahead, scaled = scratch[0], scratch[1]
    for t in range(len(log_density)):
        if is_first[t]:
            for j in range(len(belief)):
                ahead[j] = log_start[j]
        else:
            step(offsets, sources, weights[min(t, len(weights) - 1)], belief, scaled, ahead, scaled[:0])
        for k in range(predicted.shape[1]):
            predicted[t, k] = -np.inf
        for j in range(len(belief)):
            held = predicted[t, emits[j]]
            predicted[t, emits[j]] = ahead[j] if held == -np.inf else np.logaddexp(held, ahead[j])
            belief[j] = ahead[j]
        observe(belief, log_density[t], emits)
