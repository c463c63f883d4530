"""The two layouts of a block's densities. Either gives each row's densities relative to the largest."""

import math
import sys
from typing import Any, NamedTuple

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import chosen_by_type, inlined
from sojourn.kernels.simd.lanes import (
    equal,
    from_log,
    gather,
    is_nan,
    load,
    load_numbers,
    maximum,
    minimum,
    numbers,
    prefetch,
    store,
    where,
)
from sojourn.kernels.simd.semirings import Semiring

_LOWEST = -sys.float_info.max
_ROUNDER = 2.0**52


class LogDensities(NamedTuple):
    """A log-density for each state and row: (K, n)."""

    logs: Array


class DensityTable(NamedTuple):
    """A code in each row, (1, n), and a table (V + 2, K + 1) that spares the recursion any `exp`.

    A row of the table holds a code's relative densities, in the semiring, and then the log of the largest.
    """

    codes: Array
    rows: Array


@inlined
def entries_for(semiring: Semiring, codes: Any, n_codes: int) -> Any:
    """Places in a table for V codes, which has two more: V for NaN, and V + 1 for anything else."""
    nearest = minimum(maximum(codes, 0.0), n_codes - 1.0) + _ROUNDER - _ROUNDER
    return where(
        equal(nearest, codes), nearest, where(is_nan(codes), n_codes, numbers(semiring, n_codes + 1.0))
    )


def _read_logs(semiring: Semiring, densities: Any, row: int, scratch: Array) -> Any:
    logs, peak, nan_catcher = densities.logs, numbers(semiring, _LOWEST), numbers(semiring, 0.0)
    for k in range(len(logs)):
        prefetch(logs, k, row + 32)
        value = load_numbers(semiring, logs, k, row)
        peak = maximum(peak, value)
        nan_catcher += value
    for k in range(len(logs)):
        store(scratch, k, 0, from_log(semiring, load_numbers(semiring, logs, k, row) - peak))
    return where(is_nan(nan_catcher), math.nan, peak), peak


def _read_table(semiring: Semiring, densities: Any, row: int, scratch: Array) -> Any:
    codes, rows = densities
    entries = entries_for(semiring, load_numbers(semiring, codes, 0, row), len(rows) - 2)
    return numbers(semiring, gather(semiring, rows, entries, rows.shape[1] - 1)), entries


@chosen_by_type
def read_row(semiring: Any, densities: Any, row: Any, scratch: Any) -> Any:
    """The row's largest log-density, or NaN if one is; and what `density_of` needs besides `scratch`."""
    return _read_logs if densities.instance_class is LogDensities else _read_table


@chosen_by_type
def density_of(semiring: Any, densities: Any, state: Any, found: Any, scratch: Any) -> Any:
    if densities.instance_class is LogDensities:
        return lambda semiring, densities, state, found, scratch: load(semiring, scratch, state, 0)
    return lambda semiring, densities, state, found, scratch: gather(semiring, densities.rows, found, state)
