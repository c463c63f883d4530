"""Rows with missing cells under a full covariance.

With the missing cells set to their conditional mean, a row's quadratic form is that of the cells present. So
only matrices the size of the gap are inverted, for all rows with equally many gaps at once.
"""

from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices

_CELLS_AT_ONCE = 1 << 20


class Completion(NamedTuple):
    offsets: Array
    """(n, D): each row's offset from the mean, with the missing cells at their conditional mean."""
    log_correction: Array
    """(n,): added to the log-density of the completed row, gives that of the cells present."""
    uncertainty: Array
    """(D, D): the weighted sum of the missing cells' conditional covariances."""


def complete(offsets: Array, precision: Array, weights: Array) -> Completion:
    """Complete rows of offsets from one Gaussian's mean, NaN where missing."""
    missing = np.isnan(offsets)
    n_missing = missing.sum(axis=1)
    filled = np.where(missing, 0.0, offsets)
    gradient = filled @ precision
    size = len(precision)
    log_correction, uncertainty = np.zeros(len(filled)), np.zeros(size * size)
    for count in np.unique(n_missing[n_missing > 0]).tolist():
        alike = np.flatnonzero(n_missing == count)
        for batch in slices(len(alike), max(1, _CELLS_AT_ONCE // count**2)):
            rows = alike[batch]
            absent = np.nonzero(missing[rows])[1].reshape(len(rows), count)
            cells = absent[:, :, None] * size + absent[:, None, :]
            inner = precision.ravel()[cells]
            covariance = np.linalg.inv(inner)
            filled[rows[:, None], absent] = -np.einsum(
                "rij,rj->ri", covariance, gradient[rows[:, None], absent]
            )
            log_correction[rows] = (count * np.log(2 * np.pi) - np.linalg.slogdet(inner)[1]) / 2
            uncertainty += np.bincount(
                cells.ravel(), (weights[rows, None, None] * covariance).ravel(), size * size
            )
    return Completion(filled, log_correction, uncertainty.reshape(size, size))
