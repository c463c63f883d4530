"""Rows with missing cells under a full covariance.

With the missing cells set to their conditional mean, a row's quadratic form is that of the cells present. So
only matrices the size of the gap are inverted, one for each state and pattern of gaps.
"""

from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices

CELLS_AT_ONCE = 1 << 20


class Completion(NamedTuple):
    offsets: Array
    """(K, n, D): each row's offset from each mean, with the missing cells at their conditional mean."""
    log_correction: Array
    """(K, n): added to the log-density of the completed row, gives that of the cells present."""
    uncertainty: Array
    """(K, D, D): the weighted sum of the missing cells' conditional covariances."""


def complete(offsets: Array, missing: Array, precisions: Array, weights: Array) -> Completion:
    """Complete the `missing` cells (n, D) of offsets (K, n, D) from K means. `weights` are (K, n)."""
    n_missing, size = missing.sum(axis=1), missing.shape[1]
    filled = np.where(missing, 0.0, offsets)
    gradient = filled @ precisions
    log_correction, uncertainty = np.zeros(weights.shape), np.zeros(precisions.size)
    first_cells = np.arange(0, precisions.size, size * size)[:, None, None, None]
    for count in np.unique(n_missing[n_missing > 0]).tolist():
        alike = np.flatnonzero(n_missing == count)
        for batch in slices(len(alike), max(1, CELLS_AT_ONCE // count**2)):
            rows = alike[batch]
            absent = np.nonzero(missing[rows])[1].reshape(len(rows), count)
            as_bytes = absent.copy().view(f"V{absent.itemsize * count}")[:, 0]
            _, examples, pattern = np.unique(as_bytes, return_index=True, return_inverse=True)
            cells = first_cells + absent[:, :, None] * size + absent[:, None, :]
            inner = precisions.ravel()[cells[:, examples]]
            covariance = np.linalg.inv(inner)[:, pattern]
            filled[:, rows[:, None], absent] = -np.einsum(
                "krij,krj->kri", covariance, gradient[:, rows[:, None], absent]
            )
            corrections = (count * np.log(2 * np.pi) - np.linalg.slogdet(inner)[1]) / 2
            log_correction[:, rows] = corrections[:, pattern]
            uncertainty += np.bincount(
                cells.ravel(), (weights[:, rows, None, None] * covariance).ravel(), precisions.size
            )
    return Completion(filled, log_correction, uncertainty.reshape(precisions.shape))
