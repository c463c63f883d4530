"""Parts of log-densities. Gamma functions have their leading terms taken out, so that no digits cancel."""

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.emission.stirling import digamma_gap, stirling_error


def log_gamma_peak(a: Array) -> Array:
    """log(a^a exp(-a) / Gamma(a)), which is the largest that log(x^a exp(-x) / Gamma(a)) can be."""
    return np.asarray(np.log(a / (2 * np.pi)) / 2 - stirling_error(a))


def log_poisson_peak(counts: Array) -> Array:
    """The log-probability of each count under the Poisson distribution with that mean."""
    raised = np.maximum(counts, 1)
    return np.where(counts > 0, log_gamma_peak(raised) - np.log(raised), 0.0)


def log_normal_density(offsets: Array, log_variance: Array) -> Array:
    return np.asarray(-0.5 * (offsets**2 * np.exp(-log_variance) + (log_variance + np.log(2 * np.pi))))


def log_minus_digamma(a: Array) -> Array:
    return digamma_gap(a)[0, ...]


def log_rising(a: Array, x: Array | float) -> Array:
    """log Gamma(a + x) - log Gamma(a) - x log a, which tends to 0 as a grows."""
    return np.asarray((a + x - 0.5) * np.log1p(x / a) - x + stirling_error(a + x) - stirling_error(a))


def log_rising_slope(a: Array, x: Array | float) -> Array:
    """The derivative of `log_rising` by 1 / a."""
    return np.asarray(a * a * (x / a - np.log1p(x / a) + (log_minus_digamma(a + x) - log_minus_digamma(a))))
