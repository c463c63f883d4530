"""Log-densities and statistics for columns that are independent given the state, in any of `cell_forms`.

`held` is a block as `columns` gives it: (D, padded).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import aligned, columns
from sojourn.kernels.emission.cell_forms import Counts, Form, deviations, features, term
from sojourn.kernels.emission.elementwise import WIDE, WIDTH
from sojourn.kernels.emission.moments import products
from sojourn.kernels.simd.elementary import logarithm, rounded
from sojourn.kernels.simd.jit import chosen_by_type, inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    equal,
    is_nan,
    load,
    maximum,
    minimum,
    numbers,
    prefetch,
    store,
    sum_of_lanes,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Scaled

_HALF = Scaled((0,) * (WIDTH // 2))
_ROWS_AT_ONCE = 512
_LARGEST_COUNT = 1e290


class Bounds(NamedTuple):
    """The valid cells: from `lowest` to `highest`, and perhaps only whole numbers. They must include 1."""

    lowest: float
    highest: float
    is_whole: bool = False


def add_log_densities(form: Form, bounds: Bounds, held: Array, total: Array | None) -> Array:
    """`total` (K, padded), or a new array if it is None, plus the sum over each row's cells.

    A missing cell adds nothing, and an invalid one gives -inf.
    """
    result = aligned(form.terms.shape[1], held.shape[1]) if total is None else total
    (lowest, highest, is_whole), found = bounds, np.empty((3 * len(held), WIDTH))
    if not _log_densities(form, lowest, highest, is_whole, held, found, total is not None, result):
        raise _mismatch(form, held)
    return result


def log_densities(form: Form, bounds: Bounds, block: Array) -> Array:
    """The same as (n, K), for a block (n, D)."""
    return add_log_densities(form, bounds, columns(block), None).T[: len(block)]


def deviation_sums(form: Form, bounds: Bounds, block: Array, weights: Array) -> Array:
    """(3, K, D): over the valid cells, the total of `weights` (n, K) and the sums of both `deviations`."""
    result = np.zeros((3, *form.terms.shape[1:]))
    held = columns(block)
    if not _deviation_sums(form, *bounds, held, columns(weights), aligned(3, _ROWS_AT_ONCE), result):
        raise _mismatch(form, held)
    return result


def cell_sums(bounds: Bounds, block: Array, weights: Array) -> Array:
    """(2, K, D): over the valid cells, the total of `weights` (n, K) and the weighted sum of the cells."""
    held, size = columns(block), block.shape[1]
    stacked = aligned(2 * size, held.shape[1])
    # Where every cell is valid, the first column's total weight serves all.
    height = size + 1 if _stack_valid(*bounds, held, stacked) else 2 * size
    sums, result = products(columns(weights).T, stacked[:height].T), np.empty((2, weights.shape[1], size))
    result[0], result[1] = sums[:, size:], sums[:, :size]
    return result


def _mismatch(form: Form, held: Array) -> ValueError:
    _, n_states, size = form.terms.shape
    if len(held) != size:
        return ValueError(f"the block has {len(held)} columns, not {size}")
    return ValueError(f"an array does not have {n_states} states for each of the block's rows")


@inlined
def _sizes_agree(form: Any, held: Array, by_state: Array) -> bool:
    """Loads check no bounds. Checking here spares a live row the cost of doing so in Python."""
    _, n_states, size = form.terms.shape
    return bool(len(held) == size and len(by_state) == n_states and by_state.shape[1] == held.shape[1])


@inlined
def _is_valid(x: Any, lowest: float, highest: float, is_whole: bool) -> Any:
    nearest = minimum(maximum(x, lowest), highest)
    return equal(rounded(nearest) if is_whole else nearest, x)


def _product(form: Any, found: Array, k: int) -> Any:
    slopes, total = form.slopes, numbers(WIDE, form.constants[k])
    for d in range(slopes.shape[1]):
        total += load(WIDE, found, 3 * d, 0) * slopes[k, d]
    return total


@chosen_by_type
def _linear_sum(form: Any, found: Any, k: Any) -> Any:
    """The sum of a row's terms as a matrix product, or NaN if they must be taken one by one."""
    return _product if "slopes" in form.fields else lambda form, found, k: numbers(WIDE, math.nan)


@kernel
def _log_densities(
    form: Any,
    lowest: float,
    highest: float,
    is_whole: bool,
    block: Array,
    found: Array,
    adds: bool,
    result: Array,
) -> bool:
    """`found` holds three rows for each column: both features, and 1 where the cell is valid."""
    if not _sizes_agree(form, block, result):
        return False
    for row in range(0, block.shape[1], WIDTH):
        shared = zero(WIDE)
        for d in range(len(block)):
            prefetch(block, d, row + 2 * WIDTH)
            prefetch(block, d, row + 2 * WIDTH + 8)
            x = load(WIDE, block, d, row)
            valid = _is_valid(x, lowest, highest, is_whole)
            first, second, base = features(form, where(valid, x, 1.0))
            store(found, 3 * d, 0, where(valid, first, math.nan))
            store(found, 3 * d + 1, 0, second)
            store(found, 3 * d + 2, 0, where(valid, numbers(WIDE, 1.0), 0.0))
            shared += where(valid, base, where(is_nan(x), numbers(WIDE, 0.0), -math.inf))
        for k in range(len(result)):
            total = _linear_sum(form, found, k)
            if any_lane(is_nan(total)):
                linear, total = total, zero(WIDE)
                for d in range(len(block)):
                    valid = load(WIDE, found, 3 * d + 2, 0) > 0.0
                    first = where(valid, load(WIDE, found, 3 * d, 0), 1.0)
                    total += where(valid, term(form, first, load(WIDE, found, 3 * d + 1, 0), k, d), 0.0)
                total = where(is_nan(linear), total, linear)  # so that no row depends on its neighbours
            total += shared
            store(result, k, row, total + load(WIDE, result, k, row) if adds else total)
    return True


@kernel
def condition_on_totals(form: Counts, held: Array, result: Array) -> None:
    """Add log N! - N log S to `result`: N totals a row's counts, and S the centres of the cells present."""
    for row in range(0, held.shape[1], WIDTH):
        count = nan_catcher = zero(WIDE)
        for d in range(len(held)):
            x = load(WIDE, held, d, row)
            count += where(x > 0.0, minimum(x, _LARGEST_COUNT), 0.0)
            nan_catcher += x
        count = rounded(count)  # a row with an invalid cell is at -inf already, but must not become NaN
        first, _, base = features(form, count)
        orderings = where(is_nan(first), count * logarithm(count) - count, 0.0) - base
        for k in range(len(result)):
            total = load(WIDE, result, k, row) + orderings
            if any_lane(is_nan(nan_catcher)):
                share = zero(WIDE)
                for d in range(len(held)):
                    share += where(is_nan(load(WIDE, held, d, row)), numbers(WIDE, 0.0), form.terms[1, k, d])
                total = total - where(share > 0.0, count * logarithm(share), 0.0)
            store(result, k, row, total)


@kernel
def _deviation_sums(
    form: Any,
    lowest: float,
    highest: float,
    is_whole: bool,
    block: Array,
    weights: Array,
    found: Array,
    result: Array,
) -> bool:
    if not _sizes_agree(form, block, weights):
        return False
    for begin in range(0, block.shape[1], _ROWS_AT_ONCE):
        length = min(_ROWS_AT_ONCE, block.shape[1] - begin)
        for d in range(len(block)):
            for row in range(0, length, WIDTH):
                x = load(WIDE, block, d, begin + row)
                valid = _is_valid(x, lowest, highest, is_whole)
                first, second, _ = features(form, where(valid, x, 1.0))
                store(found, 0, row, first)
                store(found, 1, row, second)
                store(found, 2, row, where(valid, numbers(WIDE, 1.0), 0.0))
            for k in range(len(weights)):
                total = offsets = distances = zero(_HALF)
                for row in range(0, length, WIDTH // 2):
                    weight = load(_HALF, weights, k, begin + row) * load(_HALF, found, 2, row)
                    offset, distance = deviations(
                        form, load(_HALF, found, 0, row), load(_HALF, found, 1, row), k, d
                    )
                    total += weight
                    offsets += weight * offset
                    distances += weight * distance
                result[0, k, d] += sum_of_lanes(total)
                result[1, k, d] += sum_of_lanes(offsets)
                result[2, k, d] += sum_of_lanes(distances)
    return True


@kernel
def _stack_valid(lowest: float, highest: float, is_whole: bool, block: Array, stacked: Array) -> bool:
    """Write the D columns, with 0 for an invalid cell, and then 1 for each valid cell. Say if all were."""
    least = numbers(WIDE, 1.0)
    for d in range(len(block)):
        for row in range(0, block.shape[1], WIDTH):
            x = load(WIDE, block, d, row)
            valid = _is_valid(x, lowest, highest, is_whole)
            flags = where(valid, numbers(WIDE, 1.0), 0.0)
            store(stacked, d, row, where(valid, x, 0.0))
            store(stacked, len(block) + d, row, flags)
            least = minimum(least, flags)
    return not any_lane(equal(least, 0.0))
