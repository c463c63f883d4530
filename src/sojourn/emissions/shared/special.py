"""Gamma functions with their leading terms taken out, so that no digits cancel at large arguments."""

import numpy as np

from sojourn.common.arrays import Array

_SERIES_FROM = 30.0


def stirling_error(a: Array) -> Array:
    """log Gamma(a) - (a - 1/2) log a + a - log(2 pi) / 2."""
    from scipy.special import gammaln

    small, r = np.minimum(a, _SERIES_FROM), 1 / np.maximum(a, _SERIES_FROM)
    direct = gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    s = r * r
    return np.where(a < _SERIES_FROM, direct, r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))))


def log_minus_digamma(a: Array) -> Array:
    from scipy.special import digamma

    small, r = np.minimum(a, _SERIES_FROM), 1 / np.maximum(a, _SERIES_FROM)
    s = r * r
    series = r / 2 + s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    return np.where(a < _SERIES_FROM, np.log(small) - digamma(small), series)


def log_rising(a: Array, x: Array | float) -> Array:
    """log Gamma(a + x) - log Gamma(a) - x log a, which tends to 0 as a grows."""
    return np.asarray((a + x - 0.5) * np.log1p(x / a) - x + stirling_error(a + x) - stirling_error(a))


def log_rising_slope(a: Array, x: Array | float) -> Array:
    """The derivative of `log_rising` by 1 / a."""
    return np.asarray(a * a * (x / a - np.log1p(x / a) + (log_minus_digamma(a + x) - log_minus_digamma(a))))


def half_deviance(x: Array, mean: Array) -> Array:
    """x log(x / mean) - (x - mean), for positive x; infinite if the mean is 0."""
    with np.errstate(divide="ignore", over="ignore"):
        excess = x - mean
        logs = np.where(np.abs(excess) < mean / 2, np.log1p(excess / mean), np.log(x) - np.log(mean))
    return np.asarray(x * logs - excess)
