"""Weighted sums over the rows of a block, from which statistics are made."""

from typing import Any

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned, columns
from sojourn.kernels.emission.residuals import WIDE, checked_columns, residual
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, is_nan, load, numbers, store, sum_of_lanes, where, zero
from sojourn.kernels.simd.processor import REGISTER
from sojourn.kernels.simd.semirings import Scaled

_EIGHT, _REGISTER = Scaled((0,) * 8), Scaled((0,) * REGISTER)
_ROWS_AT_ONCE = 512
_ROWS_OF_TERMS = 240  # few enough for the cache, and no power of two, which would put all terms in one set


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
                a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = zero(_REGISTER)
                for row in range(first, stop, REGISTER):
                    x0 = load(_REGISTER, right, j, row)
                    x1 = load(_REGISTER, right, min(j + 1, last_j), row)
                    x2 = load(_REGISTER, right, min(j + 2, last_j), row)
                    y = load(_REGISTER, left, i, row)
                    a0, a1, a2 = a0 + y * x0, a1 + y * x1, a2 + y * x2
                    y = load(_REGISTER, left, min(i + 1, last_i), row)
                    b0, b1, b2 = b0 + y * x0, b1 + y * x1, b2 + y * x2
                    y = load(_REGISTER, left, min(i + 2, last_i), row)
                    c0, c1, c2 = c0 + y * x0, c1 + y * x1, c2 + y * x2
                    y = load(_REGISTER, left, min(i + 3, last_i), row)
                    d0, d1, d2 = d0 + y * x0, d1 + y * x1, d2 + y * x2
                sums = (a0, a1, a2, b0, b1, b2, c0, c1, c2, d0, d1, d2)
                for cell in range(12):
                    result[i + cell // 3, j + cell % 3] += sum_of_lanes(sums[cell])


def centred_moments(block: Array, weights: Array, centres: Array) -> Array:
    """(3, K, D): weighted sums of the powers 0, 1 and 2 of `block - centres[k]`, over the cells present."""
    (n_states, size), n = centres.shape, len(block)
    result = np.zeros((3, n_states, size))
    _centred_moments(
        checked_columns(block, n, size), checked_columns(weights, n, n_states), centres.copy(), result
    )
    return result


@kernel
def _centred_moments(block: Array, weights: Array, centres: Array, result: Array) -> None:
    """The sums of two states fill the registers. An odd last state is paired with itself."""
    for first in range(0, block.shape[1], _ROWS_AT_ONCE):
        stop = min(first + _ROWS_AT_ONCE, block.shape[1])
        for k in range(0, len(weights), 2):
            other = min(k + 1, len(weights) - 1)
            total = other_total = zero(_EIGHT)
            for row in range(first, stop, 8):
                total += load(_EIGHT, weights, k, row)
                other_total += load(_EIGHT, weights, other, row)
            count, other_count = sum_of_lanes(total), sum_of_lanes(other_total)
            for d in range(len(block)):
                centre, other_centre = centres[k, d], centres[other, d]
                linear = square = other_linear = other_square = zero(_EIGHT)
                for row in range(first, stop, 8):
                    cells = load(_EIGHT, block, d, row)
                    offset = cells - centre
                    moment = load(_EIGHT, weights, k, row) * offset
                    linear, square = linear + moment, square + moment * offset
                    offset = cells - other_centre
                    moment = load(_EIGHT, weights, other, row) * offset
                    other_linear, other_square = other_linear + moment, other_square + moment * offset
                if any_lane(is_nan(linear)) or any_lane(is_nan(other_linear)):
                    for state in range(k, other + 1):
                        _add_present(block, weights, first, stop, centres[state, d], state, d, result)
                    continue
                _add(result, k, d, count, linear, square)
                if other > k:
                    _add(result, other, d, other_count, other_linear, other_square)


@inlined
def _add(result: Array, k: int, d: int, count: float, linear: Any, square: Any) -> None:
    result[0, k, d] += count
    result[1, k, d] += sum_of_lanes(linear)
    result[2, k, d] += sum_of_lanes(square)


@inlined
def _add_present(
    block: Array, weights: Array, first: int, stop: int, centre: float, k: int, d: int, result: Array
) -> None:
    count = linear = square = zero(_EIGHT)
    for row in range(first, stop, 8):
        offset = load(_EIGHT, block, d, row) - centre
        weight = where(is_nan(offset), 0.0, load(_EIGHT, weights, k, row))
        offset = where(is_nan(offset), 0.0, offset)
        moment = weight * offset
        count, linear, square = count + weight, linear + moment, square + moment * offset
    _add(result, k, d, sum_of_lanes(count), linear, square)


def residual_products(
    block: Array, weights: Array, intercepts: Array, slopes: Array, centres: Array
) -> tuple[Array, bool]:
    """The weighted products (K, M, M) of M terms over the complete rows, and whether any row is incomplete.

    The terms are 1, the P regressors less `centres` (K, P), and the D residuals that `residuals.py` defines.
    """
    (n_states, size, count), n = slopes.shape, len(block)
    held, n_terms = checked_columns(block, n, size + count), 1 + count + size
    result, scratch = np.zeros((n_states, n_terms, n_terms)), aligned(2 * n_terms + 1, _ROWS_OF_TERMS)
    weights = checked_columns(weights, n, n_states)
    return result, _residual_products(held, weights, intercepts, slopes, centres, scratch, result)


@kernel
def _residual_products(
    block: Array,
    weights: Array,
    intercepts: Array,
    slopes: Array,
    centres: Array,
    scratch: Array,
    result: Array,
) -> bool:
    """`scratch` holds a state's M terms, the same times its weights, and a line that is NaN at any gap."""
    count, n_terms, has_gaps = slopes.shape[2], result.shape[1], False
    for first in range(0, block.shape[1], _ROWS_OF_TERMS):
        length = min(_ROWS_OF_TERMS, block.shape[1] - first)
        for row in range(0, length, ROW_MULTIPLE):
            gaps = zero(WIDE)
            for d in range(len(block)):
                gaps += load(WIDE, block, d, first + row) * 0.0
            store(scratch, 0, row, numbers(WIDE, 1.0))
            store(scratch, 2 * n_terms, row, gaps)
            has_gaps |= any_lane(is_nan(gaps))
        for k in range(len(weights)):
            for row in range(0, length, ROW_MULTIPLE):
                is_gap = is_nan(load(WIDE, scratch, 2 * n_terms, row))
                weight = where(is_gap, 0.0, load(WIDE, weights, k, first + row))
                store(scratch, n_terms, row, weight)
                for i in range(1, n_terms):
                    if i <= count:
                        term = load(WIDE, block, slopes.shape[1] + i - 1, first + row) - centres[k, i - 1]
                    else:
                        term = residual(block, first + row, intercepts, slopes, k, i - 1 - count)
                    term = where(is_gap, 0.0, term)
                    store(scratch, i, row, term)
                    store(scratch, n_terms + i, row, term * weight)
            _add_lower_triangle(scratch, length, k, result)
    for k in range(len(result)):
        for i in range(n_terms):
            for j in range(i):
                result[k, j, i] = result[k, i, j]
    return has_gaps


@inlined
def _add_lower_triangle(scratch: Array, length: int, k: int, result: Array) -> None:
    """Tiles of 2 by 2 sums waste little of a small triangle. Those past the edge repeat it."""
    n_terms = result.shape[1]
    for i in range(0, n_terms, 2):
        below = min(i + 1, n_terms - 1)
        for j in range(0, i + 1, 2):
            beside = min(j + 1, n_terms - 1)
            a0 = a1 = b0 = b1 = zero(_EIGHT)
            for row in range(0, length, 8):
                x0, x1 = load(_EIGHT, scratch, j, row), load(_EIGHT, scratch, beside, row)
                y = load(_EIGHT, scratch, n_terms + i, row)
                a0, a1 = a0 + y * x0, a1 + y * x1
                y = load(_EIGHT, scratch, n_terms + below, row)
                b0, b1 = b0 + y * x0, b1 + y * x1
            result[k, i, j] += sum_of_lanes(a0)
            if j < i:
                result[k, i, beside] += sum_of_lanes(a1)
            if below > i:
                result[k, below, j] += sum_of_lanes(b0)
                result[k, below, beside] += sum_of_lanes(b1)
