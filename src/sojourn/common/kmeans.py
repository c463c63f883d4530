"""k-means, for starting values."""

import numpy as np

from sojourn.common.arrays import Array, divide

_ITERATIONS = 8


def standardise(features: Array) -> Array:
    """Each column with mean 0 and variance 1, and missing cells at the mean."""
    present = np.isfinite(features)
    filled = np.where(present, features, 0.0)
    offsets = np.where(present, filled - divide(filled.sum(axis=0), present.sum(axis=0)), 0.0)
    offsets = divide(offsets, np.abs(offsets).max(axis=0))
    # Rounding makes the result, and with it every initial clustering, the same in any units.
    return np.asarray(divide(offsets, offsets.std(axis=0)).round(6))


def k_means(points: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """A cluster number for each row of `points` (n, F), by k-means++ and a few of Lloyd's iterations."""
    centres = np.empty((n_clusters, points.shape[1]))
    nearest = np.ones(len(points))
    for cluster in range(n_clusters):
        chances = np.cumsum(nearest + 1e-300)
        centres[cluster] = points[chances.searchsorted(rng.random() * chances[-1])]
        distance = np.square(points - centres[cluster]).sum(axis=1)
        nearest = np.minimum(nearest, distance) if cluster else distance
    for _ in range(_ITERATIONS):
        clusters = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = (clusters == np.arange(n_clusters)[:, None]).astype(float)
        centres = divide(members @ points, members.sum(axis=1, keepdims=True), centres)
    return np.asarray(clusters)
