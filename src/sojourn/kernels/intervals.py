"""A continuous-time chain over intervals: the matrix exp(Q t), and the jumps and times expected within.

The exponential is by uniformisation, with scaling and squaring. With r the largest rate of leaving a state,
B = I + Q / r is a transition matrix, and

    exp(Q t) = (sum_n Poisson(n; r t / 2^s) B^n) ^ (2^s),    where s makes r t / 2^s at most 1.

No term is negative, so a tiny entry keeps its digits, and no eigenvector is needed, so a defective Q is no
special case. Each squaring rescales the rows to sum to 1, or a stiff Q would amplify the rounding 2^s times.

The derivative of sum(C * exp(Q t)) by Q comes from the same steps in reverse. Its diagonal is the expected
time in each state, and entry (i, j) times the rate from i to j is the expected number of such jumps, if C
holds the counts of the intervals' two ends over their probabilities.

Each lane takes one of the U intervals. They come sorted by their matrix of rates, so that its powers are made
again only when some lane's matrix changes. A K x K matrix in lanes is (K K, lanes).
"""

from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import (
    any_lane,
    exp,
    gather,
    inverse,
    load,
    numbers,
    scatter_add,
    store,
    where,
    zero,
)
from sojourn.kernels.simd.semirings import Scaled

EXTRA_TERMS = 21  # the most after the longest shortest path: 1 / 20! is negligible
TINY = 1e-280  # below it, a probability may have lost digits to underflow
_NEGLIGIBLE = 1e-18

GROUP, EVENTS, SQUARINGS, LENGTH = range(4)


class Series(NamedTuple):
    """The series of U intervals, in whole vectors, and room to sum them."""

    size: int
    """K."""
    steps: Array
    """(G, K K): the matrices B."""
    intervals: Array
    """(4, U): the GROUP among the G, the EVENTS r t / 2^s, the SQUARINGS s, and the LENGTH t / 2^s."""
    powers: Array
    """(2, K + EXTRA_TERMS, K K, lanes): room for those of B, and for the derivatives by them."""
    squares: Array
    """(2, 1 + the largest s, K K, lanes): likewise for the series and its squares."""


@inlined
def _clear(lanes: Scaled, matrix: Array) -> None:
    for cell in range(len(matrix)):
        store(matrix, cell, 0, zero(lanes))


@inlined
def _add_product(
    lanes: Scaled, size: int, left: Array, right: Array, out: Array, turns_left: bool, turns_right: bool
) -> None:
    """out += left @ right, either of which may be transposed."""
    left_row, left_column = (1, size) if turns_left else (size, 1)
    right_row, right_column = (1, size) if turns_right else (size, 1)
    for i in range(size):
        for j in range(size):
            total = load(lanes, out, i * size + j, 0)
            for k in range(size):
                factor = load(lanes, left, i * left_row + k * left_column, 0)
                total += factor * load(lanes, right, k * right_row + j * right_column, 0)
            store(out, i * size + j, 0, total)


@inlined
def _has_new_groups(lanes: Scaled, series: Series, u: int) -> bool:
    """Whether the lanes from interval u have other rates than those before. The first and the last have."""
    intervals, width = series.intervals, len(lanes.lanes)
    if u == 0 or u == intervals.shape[1]:
        return True
    return bool(any_lane(load(lanes, intervals, GROUP, u) > load(lanes, intervals, GROUP, u - width)))


@inlined
def _count_terms(lanes: Scaled, series: Series, u: int) -> int:
    events, share, extra = load(lanes, series.intervals, EVENTS, u), numbers(lanes, 1.0), 1
    while extra < EXTRA_TERMS and any_lane(share > _NEGLIGIBLE):
        extra += 1
        share = share * events * (1 / extra)
    return series.size + extra


@inlined
def _extend_powers(lanes: Scaled, series: Series, u: int, n_made: int, n_terms: int) -> int:
    """Make B^n, and clear the derivative by it, for n below `n_terms`. Return how many there are then."""
    size, powers = series.size, series.powers[0]
    for n in range(n_made, n_terms):
        _clear(lanes, powers[n])
        _clear(lanes, series.powers[1, n])
        if n == 0:
            for i in range(size):
                store(powers[0], i * size + i, 0, numbers(lanes, 1.0))
        elif n == 1:
            groups = load(lanes, series.intervals, GROUP, u)
            for cell in range(size * size):
                store(powers[1], cell, 0, gather(lanes, series.steps, groups, cell))
        else:
            _add_product(lanes, size, powers[n - 1], powers[1], powers[n], False, False)
    return max(n_made, n_terms)


@inlined
def _sum_and_square(lanes: Scaled, series: Series, u: int, n_terms: int) -> int:
    """Fill `squares` with the series, and then its squares. Return the number of the last."""
    size, powers, squares = series.size, series.powers[0], series.squares[0]
    events, squarings = load(lanes, series.intervals, EVENTS, u), load(lanes, series.intervals, SQUARINGS, u)
    weight, total = exp(events * -1.0), squares[0]
    _clear(lanes, total)
    for n in range(n_terms):
        power = powers[n]
        for cell in range(size * size):
            store(total, cell, 0, load(lanes, total, cell, 0) + weight * load(lanes, power, cell, 0))
        weight = weight * events * (1 / (n + 1))
    step = 0
    while any_lane(squarings > step):
        root, square = squares[step], squares[step + 1]
        _clear(lanes, square)
        _add_product(lanes, size, root, root, square, False, False)
        for i in range(size):
            row = zero(lanes)
            for cell in range(i * size, (i + 1) * size):
                row += load(lanes, square, cell, 0)
            scale = inverse(row)
            for cell in range(i * size, (i + 1) * size):
                scaled = load(lanes, square, cell, 0) * scale
                store(square, cell, 0, where(squarings > step, scaled, load(lanes, root, cell, 0)))
        step += 1
    return step


@kernel
def exponentials(lanes: Scaled, series: Series, out: Array) -> None:
    """Fill `out` (K K, U) with exp(Q t) for each interval."""
    n_made = 0
    for u in range(0, out.shape[1], len(lanes.lanes)):
        n_terms = _count_terms(lanes, series, u)
        n_made = _extend_powers(lanes, series, u, 0 if _has_new_groups(lanes, series, u) else n_made, n_terms)
        last = series.squares[0, _sum_and_square(lanes, series, u, n_terms)]
        for cell in range(len(out)):
            store(out, cell, u, load(lanes, last, cell, 0))


@inlined
def _back_through_squares(lanes: Scaled, series: Series, u: int, n_terms: int, outer: Array) -> None:
    """From the derivative by the exponentials to that by the series, which goes in `squares[1, 0]`."""
    size, squares, by_squares = series.size, series.squares[0], series.squares[1]
    squarings = load(lanes, series.intervals, SQUARINGS, u)
    last = _sum_and_square(lanes, series, u, n_terms) if any_lane(squarings > 0.0) else 0
    for cell in range(size * size):
        store(by_squares[last], cell, 0, load(lanes, outer, cell, u))
    for step in range(last - 1, -1, -1):
        root, by_root, by_square = squares[step], by_squares[step], by_squares[step + 1]
        _clear(lanes, by_root)
        _add_product(lanes, size, by_square, root, by_root, False, True)
        _add_product(lanes, size, root, by_square, by_root, True, False)
        for cell in range(size * size):
            own, unsquared = load(lanes, by_root, cell, 0), load(lanes, by_square, cell, 0)
            store(by_root, cell, 0, where(squarings > step, own, unsquared))


@kernel
def derivatives(lanes: Scaled, series: Series, outer: Array, out: Array) -> None:
    """Add to `out` (G, K K) the derivative by Q of sum(outer * exp(Q t)), for `outer` (K K, U)."""
    size, powers, by_powers, n_made = series.size, series.powers[0], series.powers[1], 0
    by_series = series.squares[1, 0]
    for u in range(0, outer.shape[1], len(lanes.lanes)):
        n_terms = _count_terms(lanes, series, u)
        n_made = _extend_powers(lanes, series, u, n_made, n_terms)
        _back_through_squares(lanes, series, u, n_terms, outer)
        # B moves by 1 / r of what Q does. That is taken in here, so that r may be tiny.
        events = load(lanes, series.intervals, EVENTS, u)
        weight = exp(events * -1.0) * load(lanes, series.intervals, LENGTH, u)
        for n in range(1, n_terms):
            by_power = by_powers[n]
            for cell in range(size * size):
                own = weight * load(lanes, by_series, cell, 0)
                store(by_power, cell, 0, load(lanes, by_power, cell, 0) + own)
            weight = weight * events * (1 / (n + 1))
        if _has_new_groups(lanes, series, u + len(lanes.lanes)):
            for n in range(n_made - 1, 1, -1):
                _add_product(lanes, size, powers[n - 1], by_powers[n], by_powers[1], True, False)
                _add_product(lanes, size, by_powers[n], powers[1], by_powers[n - 1], False, True)
            groups, n_made = load(lanes, series.intervals, GROUP, u), 0
            for cell in range(size * size):
                scatter_add(out, groups, cell, load(lanes, by_powers[1], cell, 0))


@kernel
def edge_weights(
    matrices: Array, entries: Array, is_entered: Array, firsts: Array, edges: Array, weights: Array
) -> None:
    """Fill `weights` (E, U) from the intervals' `matrices` (K, K, U), for the `edges` (2, E) from i to j.

    Where group g `is_entered` (G, K) at j exactly, the weight is `matrices[i, :, u] @ entries[g, :, j]`.
    """
    for group in range(len(entries)):
        for edge in range(len(weights)):
            i, j = edges[0, edge], edges[1, edge]
            first, stop = np.uintp(firsts[group]), np.uintp(firsts[group + 1])
            is_entry = is_entered[group, j] and i != j
            for u in range(first, stop):
                weights[edge, u] = 0.0
            for k in range(entries.shape[1]):
                if factor := entries[group, k, j] if is_entry else 1.0 * (k == j):
                    for u in range(first, stop):
                        weights[edge, u] += matrices[i, k, u] * factor


@kernel
def edge_derivatives(
    matrices: Array,
    entries: Array,
    is_entered: Array,
    firsts: Array,
    edges: Array,
    by_weights: Array,
    by_matrices: Array,
    by_entries: Array,
) -> None:
    """`edge_weights` in reverse, from the derivatives by its weights. The others start at 0.

    The derivative by an entry whose rate is zero is left out.
    """
    for group in range(len(entries)):
        for edge in range(len(by_weights)):
            i, j = edges[0, edge], edges[1, edge]
            first, stop = np.uintp(firsts[group]), np.uintp(firsts[group + 1])
            is_entry = is_entered[group, j] and i != j
            for k in range(entries.shape[1]):
                if factor := entries[group, k, j] if is_entry else 1.0 * (k == j):
                    for u in range(first, stop):
                        by_matrices[i, k, u] += by_weights[edge, u] * factor
                if is_entry and factor:
                    total = 0.0
                    for u in range(first, stop):
                        total += by_weights[edge, u] * matrices[i, k, u]
                    by_entries[group, k, j] += total


@kernel
def collect(counts: Array, of_row: Array, weights: Array, ratios: Array) -> None:
    """Add the (E, n) counts of equal intervals into `ratios` (E, U), and divide them by their weights."""
    for edge in range(len(counts)):
        for row in range(len(of_row)):
            ratios[edge, np.uintp(of_row[row])] += counts[edge, row]
        for u in range(ratios.shape[1]):
            ratios[edge, u] = ratios[edge, u] / weights[edge, u] if weights[edge, u] > TINY else 0.0
