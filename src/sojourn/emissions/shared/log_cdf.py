"""Both tails of the usual distributions, as logarithms that keep their digits where probabilities underflow.

Continued fractions give nearly all of them. SciPy gives the rest: the middle of a distribution with a huge
shape, where the fractions are slow, and the thin side of one with a tiny shape.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.emissions.shared.special import log_gamma_peak, log_rising
from sojourn.emissions.shared.univariate import distinct
from sojourn.kernels.emission import tails
from sojourn.kernels.emission.elementwise import elementwise

Pair = tuple[Array, Array]
"""The log-probabilities of the lower and the upper tail."""

_SERIES_DEGREE = 20
_FARTHEST = 1e150  # its square must not overflow


def continuous(below: Array, above: Array) -> Array:
    """What `Emission.log_tails` gives, for a distribution in which no single value has any probability."""
    result = np.empty((3, *below.shape[::-1])).swapaxes(1, -1)  # each state's values lie together
    result[0], result[1], result[2] = below, -np.inf, above
    return result


def counted(values: Array, log_mass: Callable[[Array], Array], split: Callable[[Array], Pair]) -> Array:
    """The same for counts. For (n, 1) counts c, `split` gives log P(X <= c) and log P(X > c), each (n, K)."""
    levels, codes = distinct(values)
    x = levels[:, None]
    below = np.where(x > 0, split(np.maximum(np.ceil(x) - 1, 0))[0], -np.inf)
    counts = np.maximum(np.floor(x), 0)
    at = np.where(x == counts, log_mass(counts), -np.inf)
    return by_code(np.array([below.T, at.T, np.where(x < 0, 0.0, split(counts)[1]).T]), codes)


def by_code(table: Array, codes: Array) -> Array:
    """(3, n, K), from the tails (3, K, V) of V values and the position (n,) of each row's among them."""
    return table.take(codes, axis=2).swapaxes(1, 2)


def normal(standard: Array) -> Pair:
    below, above = elementwise(tails.error_function, (standard, 0.0), _normal_series())
    return below, above


@cache
def _normal_series() -> Array:
    from scipy.special import erfcx

    def scaled_tail(u: Array) -> Array:
        t = (u + 1) / 2
        return np.asarray(erfcx(tails.SERIES_SCALE * (1 / t - 1) / np.sqrt(2)) / (2 * t))

    return np.polynomial.chebyshev.chebinterpolate(scaled_tail, _SERIES_DEGREE)


def student(standard: Array, df: Array) -> Pair:
    """Both tails together are the incomplete beta function of 1 / (1 + standard^2 / df)."""
    distance, half = np.abs(standard, order="F") / np.sqrt(df), np.asarray(df / 2)
    near = np.minimum(distance, _FARTHEST)
    squares = near * near
    front = log(near) - (half + 0.5) * np.log1p(squares) + (log_rising(half, 0.5) + np.log(half / np.pi) / 2)
    if (distance > _FARTHEST).any():
        front -= df * np.log(np.maximum(distance / _FARTHEST, 1))
    x = 1 / (1 + squares)
    outer = _beta(half, 0.5, x, squares * x, front)[0] - np.log(2)
    inner, is_below = np.log1p(-np.exp(outer)), np.less(standard, 0, order="F")
    return np.where(is_below, outer, inner), np.where(is_below, inner, outer)


def gamma(shape: Array, x: Array) -> Pair:
    below, above, _ = elementwise(tails.incomplete_gamma, (shape, x, log_gamma_peak(shape)))
    if (lost := np.isnan(below)).any():
        from scipy.special import gammainc, gammaincc

        shape, x = _among(lost, shape, x)
        below[lost], above[lost] = log(gammainc(shape, x)), log(gammaincc(shape, x))
    return below, above


def beta(a: Array, b: Array, x: Array, rest: Array) -> Pair:
    """`rest` is 1 - x."""
    peak = log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(a + b)
    return _beta(a, b, x, rest, peak - elementwise(tails.beta_deviance, (a, b, x, rest))[0])


def _beta(a: Array, b: ArrayLike, x: Array, rest: Array, front: Array) -> Pair:
    """`front` is log(x^a rest^b / B(a, b))."""
    below, above = elementwise(tails.incomplete_beta, (a, b, x, rest, front))[:2]
    if (lost := np.isnan(below)).any():
        from scipy.special import betainc, betaincc

        a, b, x, rest = _among(lost, a, b, x, rest)
        is_lower = x < rest  # only the smaller of the two has all its digits
        below[lost] = log(np.where(is_lower, betainc(a, b, x), betaincc(b, a, rest)))
        above[lost] = log(np.where(is_lower, betaincc(a, b, x), betainc(b, a, rest)))
    return below, above


def _among(chosen: Array, *arrays: ArrayLike) -> list[Array]:
    return [np.broadcast_to(each, chosen.shape)[chosen] for each in arrays]
