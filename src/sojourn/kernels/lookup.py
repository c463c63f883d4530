"""Table look-up and tallying for a column of codes.

A table for V codes has V + 2 entries: the last but one for NaN, the last for anything else.
"""

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.primitives.compiling import kernel

_ROWS_AT_ONCE = 2048


def look_up(codes: Array, table: Array) -> Array:
    """(n, K): the entries of `table` (K, V + 2) for a block of codes (n, 1)."""
    entries = _entries(codes, table.shape[1] - 2)
    result = aligned(len(table), len(entries))
    _look_up(entries, table, result)
    return result.T[: len(codes)]


def tally(codes: Array, weights: Array, n_codes: int) -> Array:
    """(K, V): the total of `weights` (n, K) on each code."""
    totals = np.zeros((n_codes + 2, weights.shape[1]))
    _tally(_entries(codes, n_codes), columns(weights), totals)
    return totals[:n_codes].T


def _entries(codes: Array, n_codes: int) -> Array:
    held = columns(codes)
    entries = np.empty(held.shape[1], np.uint32)
    _find_entries(held, n_codes, entries)
    return entries


@kernel
def _find_entries(codes: Array, n_codes: int, entries: Array) -> None:
    for row in range(len(entries)):
        code = codes[0, row]
        known = (code >= 0) & (code < n_codes) & (code == np.trunc(code))
        entries[row] = np.int32(code if known else n_codes + (1.0 if code == code else 0.0))


@kernel
def _look_up(entries: Array, table: Array, result: Array) -> None:
    for first in range(0, len(entries), _ROWS_AT_ONCE):
        for k in range(len(table)):
            for row in range(np.uintp(first), np.uintp(min(first + _ROWS_AT_ONCE, len(entries)))):
                result[k, row] = table[k, entries[row]]


@kernel
def _tally(entries: Array, weights: Array, totals: Array) -> None:
    for row in range(len(entries)):
        entry = entries[row]
        for k in range(len(weights)):
            totals[entry, k] += weights[k, row]
