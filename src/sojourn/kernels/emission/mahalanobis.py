"""Squared distances from each row of a block to each of K centres."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import any_lane, is_nan, load, numbers, prefetch, store, where, zero
from sojourn.kernels.simd.semirings import Scaled

WIDE = Scaled((0,) * ROW_MULTIPLE)


def weighted_squares(block: Array, terms: Array) -> Array:
    """(n, K): the sum, over the cells present, of `constant + factor * (cell - centre)^2`.

    `terms` is (K, D, 3) and holds centre, factor and constant.
    """
    held = columns(block)
    result = aligned(len(terms), held.shape[1])
    _weighted_squares(held, terms, np.zeros(len(terms)), result)
    return result.T[: len(block)]


@kernel
def _weighted_squares(block: Array, terms: Array, constants: Array, result: Array) -> None:
    for k in range(len(terms)):
        for d in range(len(block)):
            constants[k] += terms[k, d, 2]
    for row in range(0, block.shape[1], ROW_MULTIPLE):
        for d in range(len(block)):
            prefetch(block, d, row + 2 * ROW_MULTIPLE)
            prefetch(block, d, row + 2 * ROW_MULTIPLE + 8)
        for k in range(len(terms)):
            total = numbers(WIDE, constants[k])
            for d in range(len(block)):
                offset = load(WIDE, block, d, row) - terms[k, d, 0]
                total += offset * terms[k, d, 1] * offset
            if any_lane(is_nan(total)):
                total = zero(WIDE)
                for d in range(len(block)):
                    offset = load(WIDE, block, d, row) - terms[k, d, 0]
                    total += where(is_nan(offset), 0.0, offset * terms[k, d, 1] * offset + terms[k, d, 2])
            store(result, k, row, total)


def whitened_squares(block: Array, centres: Array, whiteners: Array, constants: Array) -> Array:
    """(n, K): `constant - |whitener @ (row - centre)|^2 / 2`, for lower-triangular whiteners (K, D, D)."""
    held = columns(block)
    result = aligned(len(centres), held.shape[1])
    _whitened_squares(
        held, centres.copy(), whiteners.copy(), constants.copy(), aligned(len(held), ROW_MULTIPLE), result
    )
    return result.T[: len(block)]


@kernel
def _whitened_squares(
    block: Array, centres: Array, whiteners: Array, constants: Array, offsets: Array, result: Array
) -> None:
    for row in range(0, block.shape[1], ROW_MULTIPLE):
        for k in range(len(centres)):
            total = zero(WIDE)
            for i in range(len(block)):
                store(offsets, i, 0, load(WIDE, block, i, row) - centres[k, i])
                whitened = zero(WIDE)
                for j in range(i + 1):
                    whitened += load(WIDE, offsets, j, 0) * whiteners[k, i, j]
                total += whitened * whitened
            store(result, k, row, total * -0.5 + constants[k])
