"""Sums over the components of a mixture. Component m of state k is column `k M + m` of the densities."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import (
    exp,
    inverse,
    is_nan,
    load,
    maximum,
    numbers,
    store,
    to_log,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Scaled

_WIDTH = 8
_LANES = Scaled((0,) * _WIDTH)
_LOWEST = -np.finfo(float).max  # a finite shift, so that -inf less the shift is not NaN


def log_sums(log_density: Array, log_weights: Array) -> Array:
    """(n, K): each state's log-density, from those (n, K M) of its components and their weights (K, M)."""
    held = columns(log_density)
    result = aligned(len(log_weights), held.shape[1])
    _log_sums(held, log_weights, result)
    return result.T[: len(log_density)]


def responsibilities(log_density: Array, log_weights: Array, state_weights: Array) -> Array:
    """(n, K M): `state_weights` (n, K), shared out among each state's components."""
    held = columns(log_density)
    result = aligned(*held.shape)
    _responsibilities(held, log_weights, columns(state_weights), result)
    return result.T[: len(log_density)]


@kernel
def _log_sums(log_density: Array, log_weights: Array, result: Array) -> None:
    size = log_weights.shape[1]
    for k in range(len(log_weights)):
        for row in range(0, log_density.shape[1], _WIDTH):
            shift, total = numbers(_LANES, _LOWEST), zero(_LANES)
            for m in range(size):
                term = load(_LANES, log_density, k * size + m, row) + log_weights[k, m]
                shift = where(is_nan(shift), shift, maximum(shift, term))  # a NaN must reach the result
            for m in range(size):
                total += exp(load(_LANES, log_density, k * size + m, row) + log_weights[k, m] - shift)
            store(result, k, row, to_log(total) + shift)


@kernel
def _responsibilities(log_density: Array, log_weights: Array, state_weights: Array, result: Array) -> None:
    size = log_weights.shape[1]
    for k in range(len(log_weights)):
        for row in range(0, log_density.shape[1], _WIDTH):
            shift, total = numbers(_LANES, _LOWEST), zero(_LANES)
            for m in range(size):
                shift = maximum(shift, load(_LANES, log_density, k * size + m, row) + log_weights[k, m])
            for m in range(size):
                odds = exp(load(_LANES, log_density, k * size + m, row) + log_weights[k, m] - shift)
                store(result, k * size + m, row, odds)
                total += odds
            factor = inverse(total) * load(_LANES, state_weights, k, row)
            for m in range(k * size, (k + 1) * size):
                store(result, m, row, load(_LANES, result, m, row) * factor)
