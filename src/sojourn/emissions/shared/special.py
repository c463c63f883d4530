"""Gamma functions with their leading terms taken out, so that no digits cancel at large arguments."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.emission.stirling import digamma_gap, stirling_error


def log_gamma_peak(a: Array) -> Array:
    """log(a^a exp(-a) / Gamma(a)), which is the largest that log(x^a exp(-x) / Gamma(a)) can be."""
    return np.asarray(np.log(a / (2 * np.pi)) / 2 - stirling_error(a))


def log_minus_digamma(a: Array) -> Array:
    return digamma_gap(a)[0, ...]


def log_rising(a: Array, x: Array | float) -> Array:
    """log Gamma(a + x) - log Gamma(a) - x log a, which tends to 0 as a grows."""
    return np.asarray((a + x - 0.5) * np.log1p(x / a) - x + stirling_error(a + x) - stirling_error(a))


def log_rising_slope(a: Array, x: Array | float) -> Array:
    """The derivative of `log_rising` by 1 / a."""
    return np.asarray(a * a * (x / a - np.log1p(x / a) + (log_minus_digamma(a + x) - log_minus_digamma(a))))
