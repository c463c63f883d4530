"""Rough clusterings of rows into states. Each sees a different way in which states can differ."""

from collections.abc import Callable

import numpy as np

from sojourn.common.arrays import Array
from sojourn.common.kmeans import k_means, standardise

Clustering = Callable[[Array, int, np.random.Generator], Array]
"""From standardised features (n, F) in time order, and a number of states, to a state for each row."""


def moving_average(features: Array, rng: np.random.Generator) -> Array:
    """Over a window of random length, as stays may last a few rows or many."""
    longest = max(2.0, min(len(features) / 20, 60))
    half = int(np.exp(rng.uniform(0, np.log(longest))))
    totals = np.pad(features, ((half + 1, half), (0, 0)), mode="symmetric").cumsum(axis=0)
    return standardise(totals[2 * half + 1 :] - totals[: len(features)])


def _spread(features: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(features - np.median(features, axis=0))))


def by_value(features: Array, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(features, n_states, rng)


def by_local_level(features: Array, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(moving_average(features, rng), n_states, rng)


def by_local_spread(features: Array, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(moving_average(_spread(features), rng), n_states, rng)


def by_local_shape(features: Array, n_states: int, rng: np.random.Generator) -> Array:
    """Level, spread, and the correlation of each column with another."""
    described = [features, _spread(features)]
    if features.shape[1] > 1:
        order = rng.permutation(features.shape[1])
        described.append(np.sign(features[:, order] * features[:, np.roll(order, 1)]))
    return k_means(moving_average(np.hstack(described), rng), n_states, rng)


def by_rank(features: Array, n_states: int, rng: np.random.Generator) -> Array:
    """Random shares of the order along a random direction. Outliers cannot distort it."""
    ranks = (features @ rng.standard_normal(features.shape[1])).argsort(kind="stable").argsort()
    return np.asarray(rng.dirichlet(np.full(n_states, 4.0)).cumsum()[:-1].searchsorted(ranks / len(ranks)))


CLUSTERINGS: tuple[Clustering, ...] = (by_value, by_local_level, by_local_spread, by_rank, by_local_shape)
