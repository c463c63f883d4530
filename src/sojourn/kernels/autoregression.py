"""Drawing a switching autoregression."""

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import kernel


@kernel
def add_lags(values: Array, coefficients: Array, states: Array) -> None:
    """Add to each row of `values` (L + n, D), after the first L, the effect of the L rows before it.

    `coefficients[k, i, lag - 1, j]` is the effect in state k of column j on column i.
    """
    lags, size = coefficients.shape[2], values.shape[1]
    for step in range(len(states)):
        for i in range(size):
            total = values[lags + step, i]
            for back in range(lags):
                for j in range(size):
                    total += coefficients[states[step], i, back, j] * values[lags + step - 1 - back, j]
            values[lags + step, i] = total
