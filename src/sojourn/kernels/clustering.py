"""k-means and its features, for initial models. Features are (n, F), and best in Fortran order."""

import math

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.buffers import ROW_MULTIPLE, columns
from sojourn.kernels.simd.jit import inlined, kernel
from sojourn.kernels.simd.lanes import load, minimum, store, where, zero
from sojourn.kernels.simd.semirings import Scaled

_ITERATIONS = 5
_DECIMALS = 1e6
_WIDE = Scaled((0,) * ROW_MULTIPLE)


def standardise(features: Array) -> Array:
    """Each column with mean 0 and variance 1, and missing cells at the mean."""
    result = np.array(features.T, dtype=float, order="C")
    _standardise(result)
    return result.T


@kernel
def _standardise(features: Array) -> None:
    for cells in features:
        total = count = reach = squares = 0.0
        for cell in cells:
            if math.isfinite(cell):
                total, count = total + cell, count + 1
        for row in range(len(cells)):
            cells[row] = cells[row] - total / count if math.isfinite(cells[row]) else 0.0
            reach = max(reach, abs(cells[row]))
        if reach > 0:
            for cell in cells:
                squares += (cell / reach) ** 2
            deviation = reach * math.sqrt(squares / len(cells))
            # Rounding makes the result, and with it every initial clustering, the same in any units.
            for row in range(len(cells)):
                cells[row] = np.rint(cells[row] / deviation * _DECIMALS) / _DECIMALS


def moving_average(features: Array, half: int) -> Array:
    """The standardised mean of the rows within `half` of each row."""
    result = np.empty(features.shape[::-1])
    _moving_average(np.ascontiguousarray(features.T), half, result)
    _standardise(result)
    return result.T


@kernel
def _moving_average(features: Array, half: int, result: Array) -> None:
    n = features.shape[1]
    for f in range(len(features)):
        total = 0.0
        for row in range(-half, n):
            if row + half < n:
                total += features[f, row + half]
            if row > half:
                total -= features[f, row - half - 1]
            if row >= 0:
                result[f, row] = total / (min(row + half + 1, n) - max(row - half, 0))


def k_means(points: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """A cluster number for each row of `points`, by k-means++ and a few of Lloyd's iterations."""
    held = columns(points)
    nearest = np.empty((2, held.shape[1]))
    _k_means(held, len(points), rng.random(n_clusters), np.empty((2, n_clusters, len(held) + 1)), nearest)
    return nearest[1, : len(points)].astype(np.intp)


@inlined
def _draw_nearer(points: Array, centres: Array, cluster: int, nearest: Array) -> None:
    """Give a cluster the rows that are nearer to it than to any before it."""
    for row in range(0, points.shape[1], ROW_MULTIPLE):
        distance = zero(_WIDE)
        for f in range(len(points)):
            offset = load(_WIDE, points, f, row) - centres[cluster, f]
            distance += offset * offset
        least = load(_WIDE, nearest, 0, row) if cluster else distance + 1.0
        store(nearest, 1, row, where(least > distance, cluster, load(_WIDE, nearest, 1, row)))
        store(nearest, 0, row, minimum(distance, least))


@kernel
def _k_means(points: Array, n: int, uniforms: Array, scratch: Array, nearest: Array) -> None:
    """`nearest` (2, n) takes each row's squared distance from its centre, and that centre's number."""
    centres, sums, n_features = scratch[0], scratch[1], len(points)
    for cluster in range(len(centres)):
        chosen = int(uniforms[cluster] * n)
        if cluster:  # with a chance in proportion to its squared distance
            left = 0.0
            for row in range(n):
                left += nearest[0, row]
            left *= uniforms[cluster]
            for chosen in range(n):
                left -= nearest[0, chosen]
                if left < 0:
                    break
        for f in range(n_features):
            centres[cluster, f] = points[f, chosen]
        _draw_nearer(points, centres, cluster, nearest)

    for _ in range(_ITERATIONS - 1):
        for cluster in range(len(centres)):
            for f in range(n_features + 1):
                sums[cluster, f] = 0.0
        for row in range(n):
            own = sums[int(nearest[1, row])]
            own[n_features] += 1
            for f in range(n_features):
                own[f] += points[f, row]
        for cluster in range(len(centres)):
            for f in range(n_features if sums[cluster, n_features] else 0):
                centres[cluster, f] = sums[cluster, f] / sums[cluster, n_features]
            _draw_nearer(points, centres, cluster, nearest)
