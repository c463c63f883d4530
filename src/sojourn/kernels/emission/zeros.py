"""Taking the zeros out of a block, for a mass at zero beside another distribution."""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.emission.elementwise import WIDE, WIDTH
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import equal, is_nan, load, numbers, store, where, zero


def split_zeros(block: Array) -> tuple[Array, Array]:
    """A block (n, D) with its zeros made missing; and 1 for each zero, NaN for NaN and 0 for other cells."""
    held = columns(block)
    rest, flags = aligned(*held.shape), aligned(*held.shape)
    _split_zeros(held, rest, flags)
    return rest.T[: len(block)], flags.T[: len(block)]


def score_zeros(held: Array, terms: Array, total: Array | None) -> tuple[Array, Array]:
    """`held` (D, padded) with its zeros made missing, and `total` (K, padded) plus a term for each cell.

    `terms` (2, K, D) has that of a number other than zero, then that of a zero. With no `total`, one is made.
    """
    (size, n), (_, n_states, n_columns) = held.shape, terms.shape
    rest, result = aligned(size, n), aligned(n_states, n) if total is None else total
    if size != n_columns or result.shape != (n_states, n):
        raise ValueError(f"the arrays do not have {n_columns} columns and {n_states} states")
    _score_zeros(held, terms, total is not None, rest, result)
    return rest, result


@kernel
def _split_zeros(held: Array, rest: Array, flags: Array) -> None:
    for d in range(len(held)):
        for row in range(0, held.shape[1], WIDTH):
            x = load(WIDE, held, d, row)
            store(rest, d, row, where(equal(x, 0.0), math.nan, x))
            store(flags, d, row, where(equal(x, 0.0), 1.0, where(is_nan(x), x, 0.0)))


@kernel
def _score_zeros(held: Array, terms: Array, adds: bool, rest: Array, result: Array) -> None:
    for d in range(len(held)):
        for row in range(0, held.shape[1], WIDTH):
            x = load(WIDE, held, d, row)
            store(rest, d, row, where(equal(x, 0.0), math.nan, x))
            for k in range(len(result)):
                term = where(equal(x, 0.0), numbers(WIDE, terms[1, k, d]), terms[0, k, d])
                total = load(WIDE, result, k, row) if adds or d > 0 else zero(WIDE)
                store(result, k, row, total + where(is_nan(x), 0.0, term))
