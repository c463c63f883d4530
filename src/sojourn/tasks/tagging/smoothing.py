"""Witten-Bell smoothing of sparse counts."""

import numpy as np

from sojourn.common.arrays import Array


def witten_bell(counts: Array, backoff: Array | float, strength: float) -> Array:
    """Probabilities along the last axis: `counts`, with pseudo-counts that are spread as `backoff` is.

    There are `strength` pseudo-counts for each distinct outcome seen.
    """
    pseudo = strength * np.maximum(np.count_nonzero(counts, axis=-1, keepdims=True), 1)
    return np.asarray((counts + pseudo * backoff) / (counts.sum(axis=-1, keepdims=True) + pseudo))
