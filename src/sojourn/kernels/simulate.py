"""Drawing a path of states, and a switching autoregression."""

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel


@inlined
def _move(
    offsets: Array, targets: Array, weights: Array, row: int, uniform: float, state: int
) -> tuple[int, float]:
    """The next state under a row of `weights`, and the total weight of the edges that leave this one."""
    first, stop = offsets[state], offsets[state + 1]
    total = 0.0
    for edge in range(first, stop):
        total += weights[row, edge]
    left = uniform * total
    for edge in range(first, stop):
        if weights[row, edge] > 0:
            state = targets[edge]
            left -= weights[row, edge]
            if left < 0:
                break
    return state, total


@kernel
def walk(offsets: Array, targets: Array, weights: Array, uniforms: Array, state: int, path: Array) -> int:
    """Move on from `state` once for each uniform. Return the moves made, fewer if a dead end is reached.

    Edges `offsets[i]` to `offsets[i + 1]` leave state i. `weights` is (1, edges) or (moves, edges).
    """
    for step in range(len(uniforms)):
        state, total = _move(offsets, targets, weights, min(step, len(weights) - 1), uniforms[step], state)
        if total == 0:
            return step
        path[step] = state
    return len(uniforms)


@kernel
def move_each(
    offsets: Array, targets: Array, weights: Array, uniforms: Array, states: Array, totals: Array
) -> None:
    """Move each of `states` (n,) on once, under its own row of `weights` (n, edges). A dead end stays.

    The edges are as for `walk`. `totals` (n,) receives the weight of all the moves that each could make.
    """
    for row in range(len(states)):
        states[row], totals[row] = _move(offsets, targets, weights, row, uniforms[row], states[row])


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
