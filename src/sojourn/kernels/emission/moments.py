"""Weighted sums over the rows of a block, from which statistics are made."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, columns
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import is_nan, load, sum_of_lanes, where, zero
from sojourn.kernels.simd.semirings import Scaled

_WIDE, _FOUR = Scaled((0,) * ROW_MULTIPLE), Scaled((0,) * 4)
_ROWS_AT_ONCE = 512


def products(left: Array, right: Array) -> Array:
    """left.T @ right for (n, A) and (n, B): quicker than BLAS on thin shapes, and never threaded."""
    result = np.zeros((left.shape[1] + 3, right.shape[1] + 2))
    _products(columns(left), columns(right), result)
    return result[:-3, :-2]


@kernel
def _products(left: Array, right: Array, result: Array) -> None:
    """Tiles of 4 by 3 sums fill the registers; those past the edge repeat it, into the padding."""
    last_i, last_j = len(left) - 1, len(right) - 1
    for first in range(0, left.shape[1], _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, left.shape[1])
        for i in range(0, len(left), 4):
            for j in range(0, len(right), 3):
                a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = zero(_FOUR)
                for row in range(first, stop, 4):
                    x0 = load(_FOUR, right, j, row)
                    x1 = load(_FOUR, right, min(j + 1, last_j), row)
                    x2 = load(_FOUR, right, min(j + 2, last_j), row)
                    y = load(_FOUR, left, i, row)
                    a0, a1, a2 = a0 + y * x0, a1 + y * x1, a2 + y * x2
                    y = load(_FOUR, left, min(i + 1, last_i), row)
                    b0, b1, b2 = b0 + y * x0, b1 + y * x1, b2 + y * x2
                    y = load(_FOUR, left, min(i + 2, last_i), row)
                    c0, c1, c2 = c0 + y * x0, c1 + y * x1, c2 + y * x2
                    y = load(_FOUR, left, min(i + 3, last_i), row)
                    d0, d1, d2 = d0 + y * x0, d1 + y * x1, d2 + y * x2
                sums = (a0, a1, a2, b0, b1, b2, c0, c1, c2, d0, d1, d2)
                for cell in range(12):
                    result[i + cell // 3, j + cell % 3] += sum_of_lanes(sums[cell])


def centred_moments(block: Array, weights: Array, centres: Array) -> Array:
    """(3, K, D): weighted sums of the powers 0, 1 and 2 of `block - centres[k]`, over the cells present."""
    result = np.zeros((3, *centres.shape))
    _centred_moments(columns(block), columns(weights), np.array(centres, order="C"), result)
    return result


@kernel
def _centred_moments(block: Array, weights: Array, centres: Array, result: Array) -> None:
    for first in range(0, block.shape[1], _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, block.shape[1])
        for k in range(len(weights)):
            total = zero(_WIDE)
            for row in range(first, stop, ROW_MULTIPLE):
                total += load(_WIDE, weights, k, row)
            for d in range(len(block)):
                centre, count, linear, square = centres[k, d], total, zero(_WIDE), zero(_WIDE)
                for row in range(first, stop, ROW_MULTIPLE):
                    offset = load(_WIDE, block, d, row) - centre
                    moment = load(_WIDE, weights, k, row) * offset
                    linear += moment
                    square += moment * offset
                if np.isnan(sum_of_lanes(linear)):
                    count = linear = square = zero(_WIDE)
                    for row in range(first, stop, ROW_MULTIPLE):
                        offset = load(_WIDE, block, d, row) - centre
                        weight = where(is_nan(offset), 0.0, load(_WIDE, weights, k, row))
                        offset = where(is_nan(offset), 0.0, offset)
                        count += weight
                        linear += weight * offset
                        square += weight * offset * offset
                result[0, k, d] += sum_of_lanes(count)
                result[1, k, d] += sum_of_lanes(linear)
                result[2, k, d] += sum_of_lanes(square)
