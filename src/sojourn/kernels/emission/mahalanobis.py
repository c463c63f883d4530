"""Squared distances from each row of a block to each of K centres.

Every cell has its centre subtracted first. Expanding the square, or scaling before subtracting, would save
one instruction in three, but loses as many digits as the centre is larger than the spread.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, aligned
from sojourn.kernels.emission.residuals import WIDE, checked_columns, residual
from sojourn.kernels.simd.elementary import magnitude
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    assume,
    equal,
    is_nan,
    load,
    numbers,
    prefetch,
    store,
    where,
    zero,
)


class Squares(NamedTuple):
    """For each state, the sum over the cells present of `constant + factor * (cell - centre)^2`."""

    terms: Array
    """(K, D, 3): centre, factor and constant."""
    constants: Array
    """(K,): the sum of each state's."""


def weighted_squares(block: Array, squares: Squares) -> Array:
    """(n, K)."""
    held = checked_columns(block, len(block), squares.terms.shape[1])
    result = aligned(len(squares.terms), held.shape[1])
    _weighted_squares(held, *squares, result)  # a named tuple would add a third to the cost of a live row
    return result.T[: len(block)]


@kernel
def _weighted_squares(block: Array, terms: Array, constants: Array, result: Array) -> None:
    fill_squares(block, Squares(terms, constants), 0, block.shape[1], result)


@inlined
def fill_squares(block: Array, squares: Squares, begin: int, count: int, result: Array) -> None:
    """Fill `result[:K, :count]` for the rows from `begin`. The sums of two states fill the registers."""
    terms, constants = squares
    assume(terms.shape[2] == 3)
    total = zero(WIDE)
    for at in range(0, count, ROW_MULTIPLE):
        row = begin + at
        for d in range(len(block)):
            prefetch(block, d, row + 2 * ROW_MULTIPLE)
            prefetch(block, d, row + 2 * ROW_MULTIPLE + 8)
        for k in range(1, len(terms), 2):
            total, other_total = numbers(WIDE, constants[k - 1]), numbers(WIDE, constants[k])
            for d in range(len(block)):
                cells = load(WIDE, block, d, row)
                total += _square(cells, terms, k - 1, d)
                other_total += _square(cells, terms, k, d)
            store(result, k - 1, at, total)
            store(result, k, at, other_total)
        if len(terms) % 2:
            total = numbers(WIDE, constants[len(terms) - 1])
            for d in range(len(block)):
                total += _square(load(WIDE, block, d, row), terms, len(terms) - 1, d)
            store(result, len(terms) - 1, at, total)
        if any_lane(is_nan(total)):  # a missing cell shows in every state
            for k in range(len(terms)):
                total = zero(WIDE)
                for d in range(len(block)):
                    cells = load(WIDE, block, d, row)
                    total += where(is_nan(cells), 0.0, _square(cells, terms, k, d) + terms[k, d, 2])
                whole = load(WIDE, result, k, at)
                store(result, k, at, where(is_nan(whole), total, whole))


@inlined
def _square(cells: Any, terms: Array, k: int, d: int) -> Any:
    offset = cells - terms[k, d, 0]
    return offset * terms[k, d, 1] * offset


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
