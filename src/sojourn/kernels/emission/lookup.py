"""Table look-up and tallying for a column of codes.

A table for V codes has V + 2 entries: the last but one for NaN, the last for anything else.
"""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import equal, gather_pair, load, prefetch, store, sum_of_lanes, where, zero
from sojourn.kernels.simd.semirings import Scaled

_FOUR, _WIDE = Scaled((0,) * 4), Scaled((0,) * 16)
_FEW_CODES, _ROWS_AT_ONCE = 8, 512


def look_up(codes: Array, table: Array) -> Array:
    """(n, K): the entries of `table` (K, V + 2) for a block of codes (n, 1)."""
    held, by_code = columns(codes), as_entries(table)
    result = aligned(by_code.shape[1], held.shape[1])
    _look_up(held[0], by_code, np.empty(held.shape[1], np.uint32), result)
    return result.T[: len(codes), : len(table)]


def as_entries(table: Array) -> Array:
    """A table (K, V + 2) as `copy_entries` takes it: (V + 2, K), and a column more if K is odd."""
    if len(table) % 2 == 0 and table.T.flags.carray:
        return table.T
    entries = np.zeros((table.shape[1], len(table) + len(table) % 2))
    entries[:, : len(table)] = table.T
    return entries


def tally(codes: Array, weights: Array, n_codes: int) -> Array:
    """(K, V): the total of `weights` (n, K) on each code."""
    totals = np.zeros((n_codes + 2, weights.shape[1]))
    (_tally_few if n_codes <= _FEW_CODES else _tally)(columns(codes), columns(weights), totals)
    return totals[:n_codes].T


@inlined
def entry_for(code: float, n_codes: int) -> int:
    """A cell's place in a table for V codes."""
    if 0 <= code < n_codes and int(code) == code:
        return int(code)
    return n_codes if code != code else n_codes + 1


@inlined
def copy_entries(table: Array, entries: Array, begin: int, count: int, result: Array) -> None:
    """result[:, i] = table[entries[begin + i]], for `count` rows, which is a multiple of 4."""
    for at in range(0, count, 4):
        row = np.uintp(begin + at)
        own = entries[row], entries[row + np.uintp(1)], entries[row + np.uintp(2)], entries[row + np.uintp(3)]
        for k in range(0, table.shape[1], 2):
            one, other = gather_pair(_FOUR, table, own, k)
            store(result, k, at, one)
            store(result, k + 1, at, other)


@kernel
def _look_up(codes: Array, table: Array, entries: Array, result: Array) -> None:
    for row in range(len(codes)):
        entries[row] = entry_for(codes[row], len(table) - 2)
    copy_entries(table, entries, 0, len(codes), result)


@kernel
def _tally(codes: Array, weights: Array, totals: Array) -> None:
    n_codes = len(totals) - 2
    for half in range(codes.shape[1] // 2):
        row = 2 * half
        one, other = totals[entry_for(codes[0, row], n_codes)], totals[entry_for(codes[0, row + 1], n_codes)]
        for k in range(len(weights)):
            prefetch(weights, k, row + 32)
            one[k] += weights[k, row]
            other[k] += weights[k, row + 1]


@kernel
def _tally_few(codes: Array, weights: Array, totals: Array) -> None:
    """A pass for each code costs less than adding to few counters, each of which waits for its last sum."""
    for first in range(0, codes.shape[1], _ROWS_AT_ONCE):
        for k in range(0, len(weights), 2):
            other = min(k + 1, len(weights) - 1)
            for code in range(len(totals) - 2):
                total = other_total = zero(_WIDE)
                for row in range(first, min(first + _ROWS_AT_ONCE, codes.shape[1]), 16):
                    is_code = equal(load(_WIDE, codes, 0, row), code)
                    total += where(is_code, load(_WIDE, weights, k, row), 0.0)
                    other_total += where(is_code, load(_WIDE, weights, other, row), 0.0)
                totals[code, k] += sum_of_lanes(total)
                if other > k:
                    totals[code, other] += sum_of_lanes(other_total)
