"""Quantiles of any distribution whose tails can be computed, by bisection down to the last bit."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, log

_FARTHEST = 1e300
_SIGN = np.int64(-(2**63))


def invert(log_tails: Callable[[Array], Array], levels: Array) -> Array:
    """For each of n distributions, the least x with P(X <= x) >= its level; NaN if the tails are NaN.

    `log_tails` gives the log-probabilities (3, n) below, at and above n values.
    """
    log_odds = log(levels) - log(1 - levels)

    def excess(values: Array) -> Array:
        """The log-odds of P(X <= value), less those of the level."""
        below, at, above = log_tails(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.logaddexp(below, at) - above - log_odds)

    low, high = np.full(len(levels), -1.0), np.ones(len(levels))
    if (unknown := np.isnan(excess(high))).all():
        return np.full(len(levels), np.nan)
    while (short := (excess(high) < 0) & (high < _FARTHEST)).any():
        high[short] *= 16
    while (over := (excess(low) >= 0) & (low > -_FARTHEST)).any():
        low[over] *= 16
    return np.where(unknown, np.nan, _bisect(excess, low, high))


def _bisect(excess: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The least floats with no negative excess. Halving their bits finds a count, or a zero, exactly."""
    low, high = _ranked(low.view(np.int64)), _ranked(high.view(np.int64))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)  # the mean, without overflow
        reached = excess(_ranked(middle).view(float)) >= 0
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _ranked(high).view(float)


def _ranked(bits: Array) -> Array:
    """From a float's bits (sign and magnitude) to an integer in the same order, or back."""
    return np.where(bits < 0, _SIGN - np.minimum(bits, -1), bits)
