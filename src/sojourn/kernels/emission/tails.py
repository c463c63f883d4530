"""The logarithms of both tails of the error function, and of the incomplete gamma and beta functions.

Each kernel works on rows of cells as `elementwise` lays them out, and leaves the lower and the upper tail in
the first two. It computes the outer tail as a logarithm, so that nothing underflows, and the other from it.
"""

import math
import sys
from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.emission.elementwise import WIDE, WIDTH
from sojourn.kernels.emission.stirling import half_deviance
from sojourn.kernels.simd.elementary import log_one_plus, logarithm, magnitude, quotient, sine
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import any_lane, exp, is_nan, load, minimum, numbers, store, where, zero

SERIES_SCALE = 4.0

_MOST_TERMS = 300
_NEGLIGIBLE = 2.0**-56  # too small a share to change a sum, so a lane's result does not depend on the others
_NEARLY_ALL = math.log(0.999)
_SHIFT = 3
_LARGEST = sys.float_info.max


@inlined
def _store_tails(cells: Array, at: int, outer: Any, is_upper: Any) -> None:
    """Both are NaN if `outer` is, or if it leaves too little for the other tail to keep its digits."""
    outer = where(outer > _NEARLY_ALL, math.nan, outer)
    inner = where(is_nan(outer), outer, log_one_plus(exp(outer) * -1.0))
    store(cells, 0, at, where(is_upper, inner, outer))
    store(cells, 1, at, where(is_upper, outer, inner))


@inlined
def _deepened(value: Any, change: Any, ratio: Any, numerator: Any, denominator: Any) -> Any:
    """A continued fraction with one more term, by Steed's method: its value, the change, and a carry."""
    carried = numerator * ratio
    ratio = quotient(1.0, denominator + carried)
    change = change * carried * ratio * -1.0
    return value + change, change, ratio


@inlined
def _is_moving(value: Any, change: Any) -> Any:
    return magnitude(change) > value * _NEGLIGIBLE


@kernel
def error_function(cells: Array, series: Array) -> None:
    """The tails of exp(-z^2 / 2) / sqrt(2 pi), from a row of z and a spare one.

    With t = 1 / (1 + |z| / SERIES_SCALE), the outer tail is t exp(-z^2 / 2) times a smooth function, whose
    Chebyshev coefficients in 2 t - 1 are `series`.
    """
    for at in range(0, cells.shape[1], WIDTH):
        z = load(WIDE, cells, 0, at)
        t = quotient(SERIES_SCALE, magnitude(z) + SERIES_SCALE)
        twice, last, before = t * 4.0 - 2.0, zero(WIDE), zero(WIDE)
        for power in range(len(series) - 1, 0, -1):
            last, before = twice * last - (before - series[power]), last
        total = twice * last * 0.5 - before + series[0]
        _store_tails(cells, at, logarithm(t * total) - z * 0.5 * z, z > 0.0)


@kernel
def incomplete_gamma(cells: Array) -> None:
    """From rows of a, x and log(a^a exp(-a) / Gamma(a)). NaN where the continued fraction is too slow."""
    for at in range(0, cells.shape[1], WIDTH):
        a, given = load(WIDE, cells, 0, at), load(WIDE, cells, 1, at)
        x = minimum(given, _LARGEST)
        # The upper fraction is slow at small x, so the lower one reaches further by starting from a + 3.
        gap = x - a - _SHIFT
        is_upper = gap > 0.0
        upper = where(is_upper, numbers(WIDE, 1.0), 0.0)
        value, factor = magnitude(gap) + upper * (_SHIFT + 1.0), where(is_upper, a, x) - upper
        denominator = value + upper + 1.0
        ratio = quotient(1.0, denominator)
        change = factor * ratio
        value += change
        for m in range(2, _MOST_TERMS):
            factor, denominator = factor - upper, denominator + upper + 1.0
            value, change, ratio = _deepened(value, change, ratio, factor * m, denominator)
            if not any_lane(_is_moving(value, change)):
                break
        value = lowered = where(_is_moving(value, change), math.nan, value)
        for step in range(_SHIFT - 1, -1, -1):
            lowered = quotient((a + step) * lowered, lowered + x)
        value = where(is_upper, value, lowered)
        outer = load(WIDE, cells, 2, at) - half_deviance(a, x) - logarithm(value)
        _store_tails(cells, at, where(is_nan(value + given), math.nan, outer), is_upper)


@kernel
def incomplete_beta(cells: Array) -> None:
    """From rows of a, b, x, y = 1 - x and log(x^a y^b / B(a, b)). NaN where the fraction is too slow.

    The fraction is the even part of the usual one, written with y so that no digits cancel as x nears 1.
    """
    for at in range(0, cells.shape[1], WIDTH):
        a, b = load(WIDE, cells, 0, at), load(WIDE, cells, 1, at)
        x, y = load(WIDE, cells, 2, at), load(WIDE, cells, 3, at)
        is_upper = x * (b + 1.0) > y * (a + 1.0)
        a, b = where(is_upper, b, a), where(is_upper, a, b)
        x, y = where(is_upper, y, x), where(is_upper, x, y)
        gap, before = a * y - b * x + 1.0, quotient(1.0, a + 1.0)
        value, change, ratio = a * gap * before, zero(WIDE), zero(WIDE)
        for m in range(1, _MOST_TERMS):
            after, even = quotient(1.0, a + (2.0 * m + 1.0)), (b - m) * m * x * before
            numerator = (a + (m - 1.0)) * before * (a + b + (m - 1.0)) * x * even
            denominator = (a + m) * after * (gap + (y + 1.0) * m) + even + m
            value, change, ratio = _deepened(value, change, ratio, numerator, denominator)
            if m == 1:
                change = numerator * ratio
                value += change
            if not any_lane(_is_moving(value, change)):
                break
            before = after
        outer = load(WIDE, cells, 4, at) - logarithm(value)
        outer = where(_is_moving(value, change), math.nan, where(is_nan(value), value, outer))
        _store_tails(cells, at, outer, is_upper)


@kernel
def beta_deviance(cells: Array) -> None:
    """From rows of a, b, x and y, leave in the first: -log(x^a y^b), less its least value for x + y = 1."""
    for at in range(0, cells.shape[1], WIDTH):
        a, b = load(WIDE, cells, 0, at), load(WIDE, cells, 1, at)
        x, y = load(WIDE, cells, 2, at), load(WIDE, cells, 3, at)
        store(cells, 0, at, half_deviance(a, (a + b) * x) + half_deviance(b, (a + b) * y))


@kernel
def arc_integral(cells: Array, nodes: Array, weights: Array) -> None:
    """From rows of a, w and c, leave in the first: log of the integral of exp(c (cos d - 1)) from a to a + w.

    The arc lies within 0 to pi. `nodes` and `weights` are a rule of quadrature on 0 to 1.
    """
    for at in range(0, cells.shape[1], WIDTH):
        begin, width = load(WIDE, cells, 0, at), load(WIDE, cells, 1, at)
        factor, nearest, total = load(WIDE, cells, 2, at) * -2.0, sine(begin * 0.5), zero(WIDE)
        for i in range(len(nodes)):
            here = sine((begin + width * nodes[i]) * 0.5)
            total += exp(minimum((here - nearest) * (here + nearest) * factor, 0.0)) * weights[i]
        store(cells, 0, at, logarithm(total * width) + nearest * nearest * factor)
