"""A continuous-time chain over intervals: the matrix exp(Q t), and the jumps and times expected within.

The exponential is by uniformisation, with scaling and squaring. With r the largest rate of leaving a state,
B = I + Q / r is a transition matrix, and

    exp(Q t) = (sum_n Poisson(n; r t / 2^s) B^n) ^ (2^s),    where s makes r t / 2^s at most 1.

No term is negative, so a tiny entry keeps its digits, and no eigenvector is needed, so a defective Q is no
special case. Each squaring rescales the rows to sum to 1, or a stiff Q would amplify the rounding 2^s times.

The derivative of sum(C * exp(Q t)) by Q comes from the same steps in reverse. Its diagonal is the expected
time in each state, and entry (i, j) times the rate from i to j is the expected number of such jumps, if C
holds the counts of the intervals' two ends over their probabilities.

Intervals come sorted by their matrix of rates, so that its powers are made once; and then by length.
"""

import math

from sojourn.common.arrays import Array
from sojourn.kernels.simd.jit import inlined, kernel

EXTRA_TERMS = 21  # the most after the longest shortest path: 1 / 20! is negligible
MOST_SQUARINGS = 200
TINY = 1e-280  # below it, a probability may have lost digits to underflow
_NEGLIGIBLE = 1e-18


@inlined
def _multiply(left: Array, right: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            total = 0.0
            for k in range(len(out)):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@inlined
def _fill_powers(rates: Array, longest: float, powers: Array) -> tuple[float, int]:
    """powers[n] = B^n, as far as intervals up to the `longest` need. Return r, and how many that is.

    The diagonal of `rates` is zero.
    """
    size, largest = len(rates), 1e-300
    for i in range(size):
        powers[0, i, i] = 0.0
        for j in range(size):
            powers[0, i, i] += rates[i, j]
        largest = max(largest, powers[0, i, i])
    for i in range(size):
        staying = 1 - powers[0, i, i] / largest
        for j in range(size):
            powers[0, i, j], powers[1, i, j] = (
                1.0 if i == j else 0.0,
                staying if i == j else rates[i, j] / largest,
            )
    extra, share = 1, 1.0
    while share > _NEGLIGIBLE:
        extra, share = extra + 1, share * min(largest * longest, 1.0) / extra
    count = min(size + extra, len(powers))
    for n in range(2, count):
        _multiply(powers[n - 1], powers[1], powers[n])
    return largest, count


@inlined
def _count_squarings(events: float) -> int:
    return min(math.frexp(events)[1], MOST_SQUARINGS) if events > 1 else 0


@inlined
def _exponential(powers: Array, events: float, count: int, squares: Array) -> None:
    """squares[0] takes the series for so many expected `events`, and each of the next `count` a square."""
    size, weight = powers.shape[1], math.exp(-events)
    series, terms = squares[0].reshape(-1), powers.reshape(len(powers), -1)
    for cell in range(size * size):
        series[cell] = weight * terms[0, cell]
    for n in range(1, len(powers)):
        weight *= events / n
        for cell in range(size * size):
            series[cell] += weight * terms[n, cell]
    for step in range(count):
        square = squares[step + 1]
        _multiply(squares[step], squares[step], square)
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += square[i, j]
            for j in range(size):
                square[i, j] /= total


@kernel
def exponentials(
    rates: Array, firsts: Array, times: Array, powers: Array, squares: Array, out: Array
) -> None:
    """out[u] = exp(Q t) for each of U `times`. Those from `firsts[g]` to `firsts[g + 1]` have `rates[g]`.

    `powers` (K + EXTRA_TERMS, K, K) and `squares` (MOST_SQUARINGS + 1, K, K) are room to work in.
    """
    for group in range(len(rates)):
        largest, n_terms = _fill_powers(rates[group], times[firsts[group + 1] - 1], powers)
        for u in range(firsts[group], firsts[group + 1]):
            count = _count_squarings(largest * times[u])
            _exponential(powers[:n_terms], min(math.ldexp(largest * times[u], -count), 1.0), count, squares)
            for i in range(out.shape[1]):
                for j in range(out.shape[2]):
                    out[u, i, j] = squares[count, i, j]


@inlined
def _add_through_product(outer: Array, left: Array, right: Array, to_left: Array, to_right: Array) -> None:
    """From the derivative by `left @ right`, add those by its two factors."""
    for i in range(len(outer)):
        for j in range(len(outer)):
            for k in range(len(outer)):
                to_left[i, k] += outer[i, j] * right[k, j]
                to_right[k, j] += outer[i, j] * left[i, k]


@inlined
def _clear(cells: Array) -> None:
    for cell in range(len(cells)):
        cells[cell] = 0.0


@kernel
def derivatives(
    rates: Array,
    firsts: Array,
    times: Array,
    outer: Array,
    powers: Array,
    squares: Array,
    by_power: Array,
    by_square: Array,
    out: Array,
) -> None:
    """out[g] = the derivative by Q of sum(outer[u] * exp(Q t)), over group g's intervals. It starts at 0.

    `by_power` and `by_square` are more room, like `powers` and `squares`.
    """
    size, by_term = rates.shape[1], by_power.reshape(len(by_power), -1)
    for group in range(len(rates)):
        largest, n_terms = _fill_powers(rates[group], times[firsts[group + 1] - 1], powers)
        _clear(by_power[:n_terms].reshape(-1))
        for u in range(firsts[group], firsts[group + 1]):
            count = _count_squarings(largest * times[u])
            events, pulled = min(math.ldexp(largest * times[u], -count), 1.0), outer[u]
            if count:
                _exponential(powers[:n_terms], events, count - 1, squares)
            for step in range(count - 1, -1, -1):
                _clear(by_square[step].reshape(-1))
                _add_through_product(pulled, squares[step], squares[step], by_square[step], by_square[step])
                pulled = by_square[step]
            # B moves by 1 / r of what Q does. That is taken in here, so that r may be tiny.
            weight, cells = math.exp(-events) * math.ldexp(times[u], -count), pulled.reshape(-1)
            for n in range(1, n_terms):
                for cell in range(size * size):
                    by_term[n, cell] += weight * cells[cell]
                weight *= events / (n + 1)
        for n in range(n_terms - 1, 0, -1):
            _add_through_product(by_power[n], powers[n - 1], powers[1], by_power[n - 1], out[group])


@kernel
def edge_weights(
    matrices: Array, entries: Array, is_entered: Array, firsts: Array, edges: Array, weights: Array
) -> None:
    """Fill `weights` (E, U) from the intervals' `matrices`, for the `edges` (2, E) from i to j.

    Where group g `is_entered` (G, K) at j exactly, the weight is `matrices[u, i] @ entries[g, :, j]`.
    """
    for group in range(len(entries)):
        for edge in range(len(weights)):
            i, j = edges[0, edge], edges[1, edge]
            for u in range(firsts[group], firsts[group + 1]):
                weight = matrices[u, i, j]
                if is_entered[group, j] and i != j:
                    weight = 0.0
                    for k in range(entries.shape[1]):
                        weight += matrices[u, i, k] * entries[group, k, j]
                weights[edge, u] = weight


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
    """`edge_weights` in reverse, from the derivatives by its weights. `by_entries` starts at 0."""
    _clear(by_matrices.reshape(-1))
    for group in range(len(entries)):
        for edge in range(len(by_weights)):
            i, j = edges[0, edge], edges[1, edge]
            for u in range(firsts[group], firsts[group + 1]):
                if is_entered[group, j] and i != j:
                    for k in range(entries.shape[1]):
                        by_matrices[u, i, k] += by_weights[edge, u] * entries[group, k, j]
                        by_entries[group, k, j] += by_weights[edge, u] * matrices[u, i, k]
                else:
                    by_matrices[u, i, j] += by_weights[edge, u]


@kernel
def collect(counts: Array, of_row: Array, weights: Array, ratios: Array) -> None:
    """Add the (E, n) counts of equal intervals into `ratios` (E, U), and divide them by their weights."""
    for edge in range(len(counts)):
        for row in range(len(of_row)):
            ratios[edge, of_row[row]] += counts[edge, row]
        for u in range(ratios.shape[1]):
            ratios[edge, u] = ratios[edge, u] / weights[edge, u] if weights[edge, u] > TINY else 0.0
