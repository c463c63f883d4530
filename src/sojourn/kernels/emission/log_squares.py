"""Logarithms of 1 + r z^2, for z a cell's distance from a centre in units of a scale: heavy-tailed terms."""

import math
import sys
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned
from sojourn.kernels.emission.residuals import checked_columns
from sojourn.kernels.simd.elementary import log_one_plus, magnitude, quotient
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    equal,
    is_nan,
    load,
    maximum,
    minimum,
    numbers,
    store,
    sum_of_lanes,
    to_log,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Scaled

_WIDTH = 8
_LANES = Scaled((0,) * _WIDTH)
_FARTHEST = 1e150  # in scales; its square must not overflow
_LARGEST = sys.float_info.max


def log_squares(block: Array, terms: Array) -> Array:
    """(n, K): the sum, over the cells present, of `constant + factor * log(1 + r z^2)`.

    `terms` is (5, K, D) and holds centre, scale, r, factor and constant. An infinite cell gives -inf.
    """
    held = checked_columns(block, len(block), terms.shape[2])
    result = aligned(terms.shape[1], held.shape[1])
    _log_squares(held, terms, result)
    return result.T[: len(block)]


def damped_moments(block: Array, weights: Array, terms: Array) -> Array:
    """(6, K, D): sums over the finite cells, with `weights` (n, K).

    `terms` is (4, K, D) and holds centre, scale and two values of r. With u = (1 + r) / (1 + r z^2), the sums
    are of 1, u, u z, u z^2 and log(1 + r z^2) - r u z^2 for the first r; and of the last for the second r.
    """
    n, (_, n_states, size) = len(block), terms.shape
    result = np.empty((6, n_states, size))
    _damped_moments(checked_columns(block, n, size), checked_columns(weights, n, n_states), terms, result)
    return result


@inlined
def _standardised(cells: Any, centre: float, scale: float) -> Any:
    """z, clipped so that it can be squared; and what the clipping takes from log z^2."""
    standard = quotient(cells - centre, scale)
    if any_lane(magnitude(standard) > _FARTHEST):
        lost = to_log(maximum(minimum(magnitude(standard), _LARGEST) * (1 / _FARTHEST), 1.0)) * 2.0
        return maximum(minimum(standard, _FARTHEST), -_FARTHEST), lost
    return standard, zero(_LANES)


@kernel
def _log_squares(block: Array, terms: Array, result: Array) -> None:
    for k in range(len(result)):
        for d in range(len(block)):
            for row in range(0, block.shape[1], _WIDTH):
                cells = load(_LANES, block, d, row)
                standard, lost = _standardised(cells, terms[0, k, d], terms[1, k, d])
                logs = log_one_plus(standard * standard * terms[2, k, d]) + lost
                value = where(magnitude(cells) > _LARGEST, -math.inf, logs * terms[3, k, d] + terms[4, k, d])
                value = where(is_nan(cells), 0.0, value)
                store(result, k, row, value + load(_LANES, result, k, row) if d else value)


@inlined
def _damped(squares: Any, ratio: float) -> Any:
    """u, and log(1 + r z^2) - r u z^2."""
    excess = squares * ratio
    damping = quotient(numbers(_LANES, 1.0 + ratio), excess + 1.0)
    return damping, log_one_plus(excess) - damping * excess


@kernel
def _damped_moments(block: Array, weights: Array, terms: Array, result: Array) -> None:
    for k in range(len(weights)):
        for d in range(len(block)):
            count = damped = linear = square = logs = other_logs = zero(_LANES)
            for row in range(0, block.shape[1], _WIDTH):
                cells = load(_LANES, block, d, row)
                is_finite = equal(cells * 0.0, 0.0)
                weight = where(is_finite, load(_LANES, weights, k, row), 0.0)
                standard, lost = _standardised(where(is_finite, cells, 0.0), terms[0, k, d], terms[1, k, d])
                squares = standard * standard
                damping, gap = _damped(squares, terms[2, k, d])
                count += weight
                damped += weight * damping
                linear += weight * damping * standard
                square += weight * (damping * squares)
                logs += weight * (gap + lost)
                other_logs += weight * (_damped(squares, terms[3, k, d])[1] + lost)
            sums = (count, damped, linear, square, logs, other_logs)
            for term in range(6):
                result[term, k, d] = sum_of_lanes(sums[term])
