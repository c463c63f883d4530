"""Gamma functions split into Stirling's leading terms and the rest, so that no digits cancel."""

import math
from typing import Any

from sojourn.common.arrays import Array
from sojourn.kernels.emission.elementwise import WIDE, WIDTH, elementwise
from sojourn.kernels.simd.elementary import log_one_plus, logarithm, magnitude, quotient
from sojourn.kernels.simd.jit import brief_kernel, inlined
from sojourn.kernels.simd.lanes import any_lane, load, numbers, store, where

HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2

_SERIES_FROM = 16


@inlined
def half_deviance(x: Any, mean: Any) -> Any:
    """x log(x / mean) - (x - mean), for positive x; infinite if the mean is 0."""
    excess = x - mean
    logs, is_far = log_one_plus(quotient(excess, mean)), magnitude(excess) * 2.0 > mean
    if any_lane(is_far):
        logs = where(is_far, logarithm(x) - logarithm(mean), logs)
    return x * logs - excess


@inlined
def stirling_remainder(a: Any) -> Any:
    """log Gamma(a) - (a - 1/2) log a + a - log(2 pi) / 2, for positive a."""
    is_large = a > _SERIES_FROM
    shifted = where(is_large, a, a + _SERIES_FROM)
    r = quotient(1.0, shifted)
    s = r * r
    series = r * ((((s * (1 / 1188) - 1 / 1680) * s + 1 / 1260) * s - 1 / 360) * s + 1 / 12)
    # A small argument comes back down from the shifted one by Gamma(a + 1) = a Gamma(a).
    product = (a + 1.0) * r
    for step in range(2, _SERIES_FROM):
        product = product * (a + step) * r
    descent = (a + 0.5) * logarithm(a * r) + logarithm(product) + _SERIES_FROM
    return series - where(is_large, 0.0, descent)


def stirling_error(a: Array) -> Array:
    """`stirling_remainder` of each cell of an array."""
    return elementwise(_stirling_error, (a,))[0, ...]


def digamma_gap(a: Array) -> Array:
    """(2, ...): log a - digamma(a), and its derivative, for each cell of a positive array."""
    return elementwise(_digamma_gap, (a, 0.0))


@brief_kernel
def _digamma_gap(cells: Array) -> None:
    for at in range(0, cells.shape[1], WIDTH):
        a = load(WIDE, cells, 0, at)
        is_small = numbers(WIDE, _SERIES_FROM) > a
        r = quotient(1.0, where(is_small, a + _SERIES_FROM, a))
        s = r * r
        gap = r * 0.5 + s * ((((s * (1 / 132) - 1 / 240) * s + 1 / 252) * s - 1 / 120) * s + 1 / 12)
        slope = s * (r * (((s * (1 / 30) - 1 / 42) * s + 1 / 30) * s - 1 / 6) - 0.5)
        if any_lane(is_small):  # digamma(a + 1) = digamma(a) + 1 / a
            descent, bend = logarithm(a * r), quotient(1.0, a) - r
            for step in range(_SERIES_FROM):
                inverse = quotient(1.0, a + step)
                descent, bend = descent + inverse, bend - inverse * inverse
            gap, slope = gap + where(is_small, descent, 0.0), slope + where(is_small, bend, 0.0)
        store(cells, 0, at, gap)
        store(cells, 1, at, slope)


@brief_kernel
def _stirling_error(cells: Array) -> None:
    for at in range(0, cells.shape[1], WIDTH):
        store(cells, 0, at, stirling_remainder(load(WIDE, cells, 0, at)))
