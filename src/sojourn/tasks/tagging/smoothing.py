"""Probabilities from counts that are too few."""

import numpy as np

from sojourn.arrays import Array, ArrayLike


def witten_bell(counts: Array, broader: ArrayLike, doubt: float) -> Array:
    """Shares along the last axis, pulled towards `broader` by `doubt` counts for each outcome seen."""
    pull = doubt * np.maximum(np.count_nonzero(counts, axis=-1, keepdims=True), 1)
    return np.asarray((counts + pull * broader) / (counts.sum(axis=-1, keepdims=True) + pull))


def add_rows(rows: ArrayLike, values: Array, n_rows: int) -> Array:
    """(n_rows, columns): the sums of the `values` that go to each row."""
    return np.column_stack([np.bincount(rows, column, n_rows) for column in values.T])
