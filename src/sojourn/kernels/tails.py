"""The tails of a mixture of states, in logs so that far ones keep their digits. Rows run in lanes."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    from_log,
    is_nan,
    load,
    load_numbers,
    minimum,
    numbers,
    one,
    store,
    to_log,
    where,
    zero,
)
from sojourn.kernels.state_tables import LOG, SCALED


@kernel
def mix_tails(by_state: Array, log_states: Array, tails: Array) -> None:
    """Fill `tails` (3, n), the log-probabilities below, at and above a value. A NaN spreads over its column.

    `by_state` (3 K, n) has those three for each state, and `log_states` (K, n) the states' log-odds.
    """
    size = len(log_states)
    for row in range(0, tails.shape[1], ROW_MULTIPLE):
        whole, nan_catcher = zero(LOG), numbers(LOG, 0.0)
        for side in range(3):
            total = zero(LOG)
            for state in range(size):
                term = load(LOG, by_state, side * size + state, row) * load(LOG, log_states, state, row)
                total += term
                nan_catcher += to_log(term)
            store(tails, side, row, total)
            whole += total
        log_whole = where(is_nan(nan_catcher), math.nan, to_log(whole))
        for side in range(3):
            store(tails, side, row, load_numbers(LOG, tails, side, row) - log_whole)


@inlined
def _with_share(tails: Array, side: int, row: int, share: Array) -> Array:
    """The log of one tail plus a share of the probability at the value."""
    at = load(LOG, tails, 1, row) * from_log(LOG, to_log(share))
    return to_log(load(LOG, tails, side, row) + at)  # type: ignore[no-any-return]


@kernel
def lesser_tail(tails: Array, uniforms: Array, lesser: Array) -> None:
    """Fill `lesser` (2, n) with the log of the lesser tail, and with 1 if it is the lower, or else -1.

    `uniforms` (1, n) has the share of the probability at each value that counts as below it.
    """
    for row in range(0, tails.shape[1], ROW_MULTIPLE):
        share = load(SCALED, uniforms, 0, row)
        lower, upper = _with_share(tails, 0, row, share), _with_share(tails, 2, row, one(SCALED) - share)
        store(lesser, 0, row, where(is_nan(load(LOG, tails, 0, row)), math.nan, minimum(lower, upper)))
        store(lesser, 1, row, where(upper > lower, one(SCALED), -1.0))
