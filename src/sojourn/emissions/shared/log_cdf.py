"""Both tails of the usual distributions, as logarithms that keep their digits where probabilities underflow.

SciPy gives the tails down to 1e-280. Beyond that, their continued fractions converge within a few terms.
"""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log

Pair = tuple[Array, Array]
"""The log-probabilities of the lower and the upper tail."""

_SMALLEST = 1e-280
_TERMS = 40


def continuous(below: Array, above: Array) -> Array:
    """What `Emission.log_tails` gives, for a distribution in which no single value has any probability."""
    return np.stack([below, np.full(below.shape, -np.inf), above])


def counted(values: Array, log_mass: Callable[[Array], Array], split: Callable[[Array], Pair]) -> Array:
    """The same for counts. For (n, 1) counts c, `split` gives log P(X <= c) and log P(X > c), each (n, K)."""
    distinct, codes = np.unique(values, return_inverse=True)
    x = distinct[:, None]
    below = np.where(x > 0, split(np.maximum(np.ceil(x) - 1, 0))[0], -np.inf)
    counts = np.maximum(np.floor(x), 0)
    at = np.where(x == counts, log_mass(counts), -np.inf)
    return np.stack([below, at, np.where(x < 0, 0.0, split(counts)[1])]).take(codes, axis=1)


def normal(standard: Array) -> Pair:
    from scipy import special

    return _by_sign(standard, special.log_ndtr(-np.abs(standard)))


def student(standard: Array, df: Array) -> Pair:
    from scipy import special

    def far(t: Array, df: Array) -> Array:
        log_odds = 2 * np.log(t) - np.log(df)
        both = _far_beta(df / 2, 0.5, -np.logaddexp(0, log_odds), -np.logaddexp(0, -log_odds))
        return np.asarray(both - np.log(2))

    distance = np.abs(standard)
    return _by_sign(standard, _log_of(special.stdtr(df, -distance), far, distance, df))


def gamma(shape: Array, x: Array) -> Pair:
    from scipy import special

    return (
        _log_of(special.gammainc(shape, x), _far_lower_gamma, shape, x),
        _log_of(special.gammaincc(shape, x), _far_upper_gamma, shape, x),
    )


def beta(a: Array, b: Array, x: Array, rest: Array) -> Pair:
    """`rest` is 1 - x."""
    from scipy import special

    return (
        _log_of(special.betainc(a, b, x), _far_beta, a, b, log(x), log(rest)),
        _log_of(special.betainc(b, a, rest), _far_beta, b, a, log(rest), log(x)),
    )


def _by_sign(standard: Array, lesser: Array) -> Pair:
    greater = np.log1p(-np.exp(lesser))
    return np.where(standard < 0, lesser, greater), np.where(standard < 0, greater, lesser)


def _log_of(tail: Array, far: Callable[..., Array], *arguments: Array) -> Array:
    result = log(tail)
    if (lost := tail < _SMALLEST).any():
        with np.errstate(divide="ignore"):
            result[lost] = far(*(np.broadcast_to(each, tail.shape)[lost] for each in arguments))
    return result


def _far_lower_gamma(a: Array, x: Array) -> Array:
    from scipy import special

    fraction = np.ones(x.shape)
    for m in range(_TERMS, 0, -1):
        fraction = a + 2 * m - 2 - (a + m - 1) * x / (a + 2 * m - 1 + m * x / fraction)
    return np.asarray(a * np.log(x) - x - special.gammaln(a) - np.log(fraction))


def _far_upper_gamma(a: Array, x: Array) -> Array:
    from scipy import special

    fraction = x = np.minimum(x, np.finfo(float).max)
    for m in range(_TERMS, 0, -1):
        fraction = x - a + 2 * m - 1 + m * (a - m) / fraction
    return np.asarray(a * np.log(x) - x - special.gammaln(a) - np.log(fraction))


def _far_beta(a: Array, b: ArrayLike, log_x: Array, log_rest: Array) -> Array:
    from scipy import special

    x, b, fraction = np.exp(log_x), np.asarray(b), np.ones(log_x.shape)
    for m in range(_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 - odd / (1 + even / fraction)
    return np.asarray(a * log_x + b * log_rest - special.betaln(a, b) - np.log(a * fraction))
