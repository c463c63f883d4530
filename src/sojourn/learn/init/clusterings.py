"""Rough clusterings of rows into states. Each sees a different way in which states can differ."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from sojourn.common.arrays import Array
from sojourn.kernels.clustering import k_means, moving_average, standardise

_WIDEST_HALF_WINDOW = 60
_MOST_CONTEXT_COLUMNS = 64


class Features:
    """Numbers (n, F) that are close for rows that may share a state, in time order; and views of them."""

    def __init__(self, raw: Array) -> None:
        self._raw, self.values = raw, standardise(raw)

    def of_rows(self, rows: Array) -> "Features":
        """Those of some rows, on their own scale: a wild value elsewhere may have flattened them."""
        return Features(self._raw[rows])

    @cached_property
    def spreads(self) -> Array:
        middle = len(self.values) // 2
        return np.asarray(np.sqrt(np.abs(self.values - np.partition(self.values, middle, axis=0)[middle])))

    @cached_property
    def contexts(self) -> tuple[Array, Array]:
        """The combinations of features that best predict the next row, best first; and the row before."""
        values = self.values[:, :_MOST_CONTEXT_COLUMNS]
        variances, axes = np.linalg.eigh(values.T @ values / len(values))
        kept = variances >= 1e-6 * variances[-1]
        white = values @ (axes[:, kept] / np.sqrt(np.maximum(variances[kept], 1e-6)))
        ahead, strengths, behind = np.linalg.svd(white[:-1].T @ white[1:] / len(white))
        # A rare symbol lies far out, and would take a cluster for itself.
        return np.tanh(white @ ahead) * strengths, np.tanh(white @ behind.T) * strengths


Clustering = Callable[[Features, int, np.random.Generator], Array]
"""From features and a number of states, to a state for each row."""


def _nearby(features: Array, rng: np.random.Generator) -> Array:
    """The mean over a window of random length, as stays may last a few rows or many."""
    longest = max(2.0, min(len(features) / 20, _WIDEST_HALF_WINDOW))
    return moving_average(features, int(math.exp(rng.random() * math.log(longest))))


def by_value(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(features.values, n_states, rng)


def by_local_level(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(_nearby(features.values, rng), n_states, rng)


def by_local_spread(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    return k_means(_nearby(features.spreads, rng), n_states, rng)


def by_local_shape(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    """Level, spread, and the correlation of each column with another."""
    values = features.values.T
    described = [values, features.spreads.T]
    if len(values) > 1:
        order = rng.permutation(len(values))
        described.append(np.sign(values[order] * values[order[np.arange(len(order)) - 1]]))
    return k_means(_nearby(np.concatenate(described).T, rng), n_states, rng)


def by_rank(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    """Random shares of the order along a random direction. Outliers cannot distort it."""
    along = features.values @ rng.standard_normal(features.values.shape[1])
    stops = rng.standard_gamma(4.0, n_states).cumsum()
    return np.asarray(
        np.sort(along)[(stops[:-1] * ((len(along) - 1) / stops[-1])).astype(int)].searchsorted(along)
    )


def by_context(features: Features, n_states: int, rng: np.random.Generator) -> Array:
    """By what a row says of its neighbours. It finds states that seldom stay, such as vowels."""
    count = rng.integers(1, n_states + 1)
    return k_means(np.hstack([side[:, :count] for side in features.contexts]), n_states, rng)


CLUSTERINGS: tuple[Clustering, ...] = (
    by_value,
    by_local_level,
    by_local_spread,
    by_rank,
    by_local_shape,
    by_context,
)
