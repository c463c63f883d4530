"""Probabilities from counts that are too few."""

import numpy as np

from sojourn.common.arrays import Array


def witten_bell(counts: Array, broader: Array | float, doubt: float) -> Array:
    """Shares along the last axis, pulled towards `broader` by `doubt` counts for each outcome seen."""
    pull = doubt * np.maximum(np.count_nonzero(counts, axis=-1, keepdims=True), 1)
    return np.asarray((counts + pull * broader) / (counts.sum(axis=-1, keepdims=True) + pull))
