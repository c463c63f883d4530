"""Table look-up and tallying for a column of codes.

A table for V codes has V + 2 entries: the last but one for NaN, the last for anything else.
"""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.simd.density_layouts import entries_for
from sojourn.kernels.simd.jit import kernel
from sojourn.kernels.simd.lanes import gather, load, prefetch, scatter_add, store
from sojourn.kernels.simd.semirings import Scaled

_WIDTH = 8
_RING = Scaled((0,) * _WIDTH)


def look_up(codes: Array, table: Array) -> Array:
    """(n, K): the entries of `table` (K, V + 2) for a block of codes (n, 1)."""
    held = columns(codes)
    result = aligned(len(table), held.shape[1])
    _look_up(held, table.T, result)
    return result.T[: len(codes)]


def tally(codes: Array, weights: Array, n_codes: int) -> Array:
    """(K, V): the total of `weights` (n, K) on each code."""
    totals = np.zeros((n_codes + 2, weights.shape[1]))
    _tally(columns(codes), columns(weights), totals)
    return totals[:n_codes].T


@kernel
def _look_up(codes: Array, table: Array, result: Array) -> None:
    for row in range(0, codes.shape[1], _WIDTH):
        entries = entries_for(_RING, load(_RING, codes, 0, row), len(table) - 2)
        for k in range(len(result)):
            prefetch(result, k, row + 32)
            store(result, k, row, gather(_RING, table, entries, k))


@kernel
def _tally(codes: Array, weights: Array, totals: Array) -> None:
    for row in range(0, codes.shape[1], _WIDTH):
        entries = entries_for(_RING, load(_RING, codes, 0, row), len(totals) - 2)
        for k in range(len(weights)):
            prefetch(weights, k, row + 32)
            scatter_add(totals, entries, k, load(_RING, weights, k, row))
