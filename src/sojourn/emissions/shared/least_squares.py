"""One step of weighted least squares, from the moments that `LinearGaussian` sums."""

from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide
from sojourn.emissions.shared.covariance import resolved
from sojourn.kernels.emission.cholesky import inverse_factors, is_definite

_COLLINEAR = 1e-11  # the share of its variance below which a direction among the regressors is only rounding


class LeastSquares(NamedTuple):
    """For K states, D responses and P regressors, where P may be 0."""

    centres: Array
    """(K, P): the weighted means of the regressors."""
    intercept_change: Array
    """(K, D)."""
    slope_change: Array
    """(K, D, P)."""
    scatter: Array
    """(K, D, D): the weighted mean of the products of the residuals that are left."""


def least_squares(moments: Array, centres: Array, fixes_intercept: bool, fixes_slopes: bool) -> LeastSquares:
    """Regress the residuals, so that a direction on which the data are silent keeps its coefficient.

    `moments` (K, 1 + P + D, 1 + P + D) are the weighted means of the products of 1, the regressors less
    `centres` (K, P), and the residuals. A state whose moments are all zero does not move.
    """
    count, means, raw = centres.shape[1], moments[:, 0, 1:], moments[:, 1:, 1:]
    spread = raw - means[:, :, None] * means[:, None]
    centres, mean_residual = centres + means[:, :count], means[:, count:]
    if fixes_intercept:  # moments about the origin
        means = np.hstack([centres, mean_residual])
        raw = spread = spread + means[:, :, None] * means[:, None]
    squares, change = raw.diagonal(axis1=1, axis2=2), np.zeros((*mean_residual.shape, count))
    if count and not fixes_slopes:
        change = _slopes(spread, squares[:, :count])
    scatter = resolved(spread[:, count:, count:] - change @ spread[:, :count, count:], squares[:, count:])
    shift = mean_residual - np.einsum("kdp,kp->kd", change, centres)
    return LeastSquares(centres, np.zeros(shift.shape) if fixes_intercept else shift, change, scatter)


def _slopes(spread: Array, squares: Array) -> Array:
    """(K, D, P) from the covariances of regressors and residuals. `squares` (K, P) say what is rounding."""
    count = squares.shape[1]
    variance = spread.diagonal(axis1=1, axis2=2)[:, :count]
    unit = divide(1.0, np.sqrt(np.where(variance > _COLLINEAR * squares, variance, 0.0)))[:, :, None]
    correlation = unit * spread[:, :count, :count] * unit.swapaxes(1, 2)
    inverse = _pseudo_inverse(correlation)
    return np.asarray(unit * (inverse @ (unit * spread[:, :count, count:]))).swapaxes(1, 2)


def _pseudo_inverse(correlation: Array) -> Array:
    """Of each matrix. Only those that may be singular need their eigenvalues, which are dear."""
    inverse = np.empty(correlation.shape)
    is_regular = is_definite(correlation, _COLLINEAR * correlation.shape[1])
    whiteners = inverse_factors(correlation[is_regular])[0]
    inverse[is_regular] = whiteners.swapaxes(1, 2) @ whiteners
    if not is_regular.all():
        inverse[~is_regular] = np.linalg.pinv(correlation[~is_regular], rcond=_COLLINEAR, hermitian=True)
    return inverse
