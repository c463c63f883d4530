"""Quantiles of any distribution whose tails can be computed, by narrowing a bracket down to rounding."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sojourn.common.arrays import Array, log

_FARTHEST = 1e300
_ROUNDING = 1e-13  # in log-odds
_SIGN = np.int64(-(2**63))

Excess: TypeAlias = Callable[[Array, Array], Array]
"""For values, and the numbers of their distributions: the log-odds of P(X <= value), less the level's."""


def invert(log_tails: Callable[[Array, Array], Array], levels: Array) -> Array:
    """For each of n distributions, the least x with P(X <= x) >= its level; NaN if the tails are NaN.

    `log_tails(values, which)` gives the log-probabilities (3, m) below, at and above m values, each under the
    distribution whose number is in `which`.
    """
    quantiles, log_odds = np.full(len(levels), np.nan), log(levels) - log(1 - levels)
    known = np.flatnonzero(~np.isnan(log_tails(np.ones(len(levels)), np.arange(len(levels)))[0]))

    def excess(values: Array, which: Array) -> Array:
        below, at, above = log_tails(values, known[which])
        with np.errstate(invalid="ignore"):  # a cdf that is NaN below its support counts as 0 there
            return np.asarray(np.fmax(np.logaddexp(below, at) - above - log_odds[known[which]], -np.inf))

    ends, excesses = _bracket(excess, len(known))
    _narrow(excess, ends, excesses)
    quantiles[known] = ends[1]
    return quantiles


def _bracket(excess: Excess, count: int) -> tuple[Array, Array]:
    """(2, n): values below each quantile and values not below it; and (2, n), their excesses."""
    ends, excesses = np.repeat([[-1.0], [1.0]], count, axis=1), np.empty((2, count))
    is_open = np.ones((2, count), bool)
    while is_open.any():
        excesses[is_open] = excess(ends[is_open], is_open.nonzero()[1])
        is_open = np.array([excesses[0] >= 0, excesses[1] < 0]) & (np.abs(ends) < _FARTHEST)
        # An end that proves to be on the wrong side serves as the other.
        ends[::-1][is_open], excesses[::-1][is_open] = ends[is_open], excesses[is_open]
        ends[is_open] *= 16
    return ends, excesses


def _narrow(excess: Excess, ends: Array, excesses: Array) -> None:
    """Lower the high ends until no float lies between the ends, or their excesses differ by rounding."""
    which, (low, high), (low_excess, high_excess) = np.arange(ends.shape[1]), ends, excesses
    while True:
        is_open = (np.nextafter(low, np.inf) < high) & (low_excess < 0) & (high_excess >= 0)
        is_open &= high_excess > low_excess + _ROUNDING
        if not is_open.all():
            ends[1, which] = high
            which, low, high, low_excess, high_excess = (
                each[is_open] for each in (which, low, high, low_excess, high_excess)
            )
        if not len(which):
            return
        values = np.array([low, high, *_probes(low, high, low_excess, high_excess)])
        inside, found = (values > low) & (values < high), np.full(values.shape, np.nan)
        found[0], found[1], found[inside] = (
            low_excess,
            high_excess,
            excess(values[inside], which[inside.nonzero()[1]]),
        )
        columns = np.arange(len(which))
        above = np.where(found >= 0, values, np.inf).argmin(axis=0), columns
        high, high_excess = values[above], found[above]
        below = np.where((found < 0) & (values < high), values, -np.inf).argmax(axis=0), columns
        low, low_excess = values[below], found[below]


def _probes(low: Array, high: Array, low_excess: Array, high_excess: Array) -> list[Array]:
    """Five arrays (n,) of where to look next.

    Two values lie on either side of a linear interpolation, by about its error, which closes in on a smooth
    quantile in a few rounds. The nearest whole number and the float before it find a count, or a zero,
    exactly. Halving the bits ends any search within 64 rounds.
    """
    width, rise = high - low, high_excess - low_excess
    with np.errstate(all="ignore"):
        guess = low + width * np.where(rise < np.inf, -low_excess / rise, 0.5)
        margin = width * np.minimum(np.maximum(rise, _ROUNDING / rise) / 8, 0.25)
    margin, whole = np.maximum(margin, np.spacing(np.abs(guess))), np.rint(guess) + 0.0
    first, last = _ranked(low.view(np.int64)), _ranked(high.view(np.int64))
    middle = (first >> 1) + (last >> 1) + (first & last & 1)  # the mean, without overflow
    return [guess - margin, guess + margin, np.nextafter(whole, -np.inf), whole, _ranked(middle).view(float)]


def _ranked(bits: Array) -> Array:
    """From a float's bits (sign and magnitude) to an integer in the same order, or back."""
    return np.where(bits < 0, _SIGN - np.minimum(bits, -1), bits)
