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
    # Rounding makes the result, and with it every starting partition, the same in any units.
    return np.asarray(divide(offsets, offsets.std(axis=0)).round(6))


def k_means(points: Array, n_clusters: int, rng: np.random.Generator, weights: Array | None = None) -> Array:
    """A cluster number for each row. Seeds are drawn in proportion to squared distance from those so far."""
    weights = np.ones(len(points)) if weights is None else weights
    centres = np.empty((n_clusters, points.shape[1]))
    nearest = np.ones(len(points))
    for cluster in range(n_clusters):
        chances = np.cumsum(nearest * weights + 1e-300)
        centres[cluster] = points[chances.searchsorted(rng.random() * chances[-1])]
        distance = np.square(points - centres[cluster]).sum(axis=1)
        nearest = np.minimum(nearest, distance) if cluster else distance
    for _ in range(_ITERATIONS):
        clusters = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = (clusters == np.arange(n_clusters)[:, None]) * weights
        centres = divide(members @ points, members.sum(axis=1, keepdims=True), centres)
    return np.asarray(clusters)
