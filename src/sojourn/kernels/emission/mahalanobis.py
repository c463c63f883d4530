"""Squared distances from each row of a block to each of K centres.

Every cell has its centre subtracted first. Expanding the square, or scaling before subtracting, would save
one instruction in three, but loses as many digits as the centre is larger than the spread.
"""

import math
from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.emission.residuals import WIDE, checked_columns, residual
from sojourn.kernels.simd.elementary import magnitude
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, equal, is_nan, load, numbers, prefetch, store, where, zero


def weighted_squares(block: Array, terms: Array) -> Array:
    """(n, K): the sum, over the cells present, of `constant + factor * (cell - centre)^2`.

    `terms` is (K, D, 3) and holds centre, factor and constant.
    """
    held = checked_columns(block, len(block), terms.shape[1])
    result = aligned(len(terms), held.shape[1])
    _weighted_squares(held, terms, np.zeros(len(terms)), result)
    return result.T[: len(block)]


@kernel
def _weighted_squares(block: Array, terms: Array, constants: Array, result: Array) -> None:
    """The sums of two states fill the registers. An odd last state is paired with itself."""
    for k in range(len(terms)):
        for d in range(len(block)):
            constants[k] += terms[k, d, 2]
    for row in range(0, block.shape[1], ROW_MULTIPLE):
        for d in range(len(block)):
            prefetch(block, d, row + 2 * ROW_MULTIPLE)
            prefetch(block, d, row + 2 * ROW_MULTIPLE + 8)
        for k in range(0, len(terms), 2):
            other = min(k + 1, len(terms) - 1)
            total, other_total = numbers(WIDE, constants[k]), numbers(WIDE, constants[other])
            for d in range(len(block)):
                cells = load(WIDE, block, d, row)
                offset = cells - terms[k, d, 0]
                total += offset * terms[k, d, 1] * offset
                offset = cells - terms[other, d, 0]
                other_total += offset * terms[other, d, 1] * offset
            store(result, k, row, total)
            store(result, other, row, other_total)
        if any_lane(is_nan(load(WIDE, result, 0, row))):  # a missing cell shows in every state
            for k in range(len(terms)):
                total = zero(WIDE)
                for d in range(len(block)):
                    offset = load(WIDE, block, d, row) - terms[k, d, 0]
                    total += where(is_nan(offset), 0.0, offset * terms[k, d, 1] * offset + terms[k, d, 2])
                whole = load(WIDE, result, k, row)
                store(result, k, row, where(is_nan(whole), total, whole))


def whitened_squares(
    block: Array, centres: Array, whiteners: Array, constants: Array, slopes: Array | None = None
) -> Array:
    """(n, K): `constant - |whitener @ residuals|^2 / 2`, for lower-triangular whiteners (K, D, D).

    `centres` and `slopes` give the residuals, as `residuals.py` describes. A row with an infinite cell gets
    -inf. One that lacks a regressor or all its responses gets 0, and one that lacks only some responses NaN.
    """
    slopes = np.empty((*centres.shape, 0)) if slopes is None else slopes
    held = checked_columns(block, len(block), slopes.shape[1] + slopes.shape[2])
    result = aligned(len(centres), held.shape[1])
    _whitened_squares(held, centres, slopes, whiteners, constants, aligned(len(held), ROW_MULTIPLE), result)
    return result.T[: len(block)]


@kernel
def _whitened_squares(
    block: Array,
    centres: Array,
    slopes: Array,
    whiteners: Array,
    constants: Array,
    offsets: Array,
    result: Array,
) -> None:
    size = centres.shape[1]
    for row in range(0, block.shape[1], ROW_MULTIPLE):
        for k in range(len(centres)):
            total = zero(WIDE)
            for i in range(size):
                offset = residual(block, row, centres, slopes, k, i)
                store(offsets, i, 0, offset)
                whitened = offset * whiteners[k, i, i]
                for j in range(i):
                    whitened += load(WIDE, offsets, j, 0) * whiteners[k, i, j]
                total += whitened * whitened
            store(result, k, row, total * -0.5 + constants[k])
        if any_lane(is_nan(load(WIDE, result, 0, row) * 0.0)):
            settled = _without_distance(block, row, size)
            for k in range(len(centres)):
                store(result, k, row, where(is_nan(settled), load(WIDE, result, k, row), settled))


@inlined
def _without_distance(block: Array, row: int, n_responses: int) -> Any:
    """The result for rows that get the same in every state, and NaN for the others."""
    settled = zero(WIDE)
    for d in range(len(block)):
        is_missing = is_nan(load(WIDE, block, d, row))
        settled = where(is_missing, settled, math.nan) if d < n_responses else where(is_missing, 0.0, settled)
    for d in range(len(block)):
        settled = where(equal(magnitude(load(WIDE, block, d, row)), math.inf), -math.inf, settled)
    return settled
