"""A block's densities, in three layouts, and how each fills a strip of rows for a recursion.

A strip is (K + 2, rows): each state's density relative to the row's largest, in the semiring; then the log of
that largest, or NaN if a log-density was; and a spare line. It stays in the first cache, so densities that a
kernel can compute are never written anywhere else. Rows are independent here, so even a lone chunk fills
whole vectors with them.
"""

import math
import sys
from typing import Any, NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE
from sojourn.kernels.emission.lookup import copy_entries
from sojourn.kernels.emission.mahalanobis import Squares, fill_squares
from sojourn.kernels.simd.jit import chosen_by_type, inlined, kernel
from sojourn.kernels.simd.lanes import (
    from_log,
    is_nan,
    load_numbers,
    maximum,
    numbers,
    prefetch,
    store,
    where,
)
from sojourn.kernels.simd.semirings import Semiring

_LOWEST = -sys.float_info.max
_STRIP_CELLS, _LONGEST_STRIP = 2048, 15 * ROW_MULTIPLE


class LogDensities(NamedTuple):
    """A log-density for each state and row: (K, n)."""

    logs: Array


class DensityTable(NamedTuple):
    """An entry (n,) for each row, in a table (V + 2, K + 1 or 2) that spares the recursion any `exp`.

    An entry holds what a strip does, and its length is even.
    """

    entries: Array
    table: Array


class SquaredDistances(NamedTuple):
    """The rows' values (D, n), whose log-densities are `weighted_squares`."""

    values: Array
    squares: Squares


Densities = LogDensities | DensityTable | SquaredDistances


def strip_shape(n_states: int) -> tuple[int, int]:
    """Its length is an odd multiple of the lanes, so that the states' lines fall in different cache sets."""
    return n_states + 2, min((_STRIP_CELLS // (n_states * ROW_MULTIPLE) | 1) * ROW_MULTIPLE, _LONGEST_STRIP)


@inlined
def _take_relative(wide: Semiring, logs: Array, begin: int, count: int, strip: Array) -> None:
    size = len(strip) - 2
    for at in range(0, count, ROW_MULTIPLE):
        peak, nan_catcher = numbers(wide, _LOWEST), numbers(wide, 0.0)
        for k in range(size):
            value = load_numbers(wide, logs, k, begin + at)
            peak = maximum(peak, value)
            nan_catcher += value
        store(strip, size, at, where(is_nan(nan_catcher), math.nan, peak))
        store(strip, size + 1, at, peak)
    for k in range(size):
        for at in range(0, count, ROW_MULTIPLE):
            relative = load_numbers(wide, logs, k, begin + at) - load_numbers(wide, strip, size + 1, at)
            store(strip, k, at, from_log(wide, relative))


@chosen_by_type
def fill_strip(semiring: Any, densities: Any, begin: Any, count: Any, strip: Any) -> Any:
    """Fill `strip` for the `count` rows from `begin`, a multiple of ROW_MULTIPLE."""
    wide = semiring.instance_class((0,) * ROW_MULTIPLE)

    def from_logs(semiring: Semiring, densities: Any, begin: int, count: int, strip: Array) -> None:
        _take_relative(wide, densities.logs, begin, count, strip)
        for k in range(len(densities.logs)):
            for row in range(begin + count, begin + 2 * count, 8):
                prefetch(densities.logs, k, row)

    def from_table(semiring: Semiring, densities: Any, begin: int, count: int, strip: Array) -> None:
        copy_entries(densities.table, densities.entries, begin, count, strip)

    def from_distances(semiring: Semiring, densities: Any, begin: int, count: int, strip: Array) -> None:
        fill_squares(densities.values, densities.squares, begin, count, strip)
        _take_relative(wide, strip, 0, count, strip)

    return {LogDensities: from_logs, DensityTable: from_table, SquaredDistances: from_distances}[
        densities.instance_class
    ]


@kernel
def fill_whole(semiring: Semiring, densities: Densities, strip: Array) -> None:
    """Fill one strip that is as long as the block."""
    fill_strip(semiring, densities, 0, strip.shape[1], strip)
