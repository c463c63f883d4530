"""The densities and moments of multivariate Student-t distributions.

A row is Gaussian given a latent precision u, which divides the scatter matrix. With p cells present, q their
squared Mahalanobis distance, and r = 1 / df, the expectation of u is (1 + r p) / (1 + r q).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.emissions.shared.missing_gaussian import CELLS_AT_ONCE, Completion, complete
from sojourn.emissions.shared.special import log_rising, log_rising_slope
from sojourn.kernels.emission.mahalanobis import whitened_squares
from sojourn.kernels.emission.moments import residual_products

_FARTHEST = 1e100  # in scales; its square must not overflow


class _Distances(NamedTuple):
    """Of n rows from K locations."""

    squares: Array
    """(K, n): q, once a row beyond `_FARTHEST` has been drawn in to there."""
    present: Array
    """(n,), or (1,) for all: p."""
    lost: Array | float = 0.0
    """(K, n): what drawing a row in took from log q."""


class MultivariateT:
    """K distributions with `location` (K, D), `scatter` (K, D, D) and `df` (K, 1).

    Kernels take the ordinary rows, and NumPy the odd ones, which lack cells or lie too far out to square.
    """

    def __init__(self, location: Array, scatter: Array, df: Array) -> None:
        self.normal = LinearGaussian(location, np.empty((*location.shape, 0)), scatter)
        self._df, self._scales = df, np.sqrt(scatter.diagonal(axis1=1, axis2=2))
        self._half_counts = np.arange(location.shape[1] + 1) / 2
        self._constants = self.normal.constants[:, None] + log_rising(df / 2, self._half_counts)  # by p

    def log_density(self, block: Array) -> Array:
        """(n, K). The cells present follow a t distribution with the same `df`."""
        distances, odd = self._ordinary(block)
        density = self._log_density_at(distances)
        if len(odd):
            density[:, odd] = np.where(np.isinf(block[odd]).any(axis=1), -np.inf, 0.0)
            for rows, own, completion in self._completed(block, odd, None):
                density[:, rows] = self._log_density_at(own) + completion.log_correction
        return density.T

    def _log_density_at(self, distances: _Distances) -> Array:
        squares, present, lost = distances
        logs = np.log1p(squares / self._df) + lost
        return np.asarray(self._constants[:, present] - (self._df + present) / 2 * logs)

    def moments(self, block: Array, weights: Array, inverses: Array) -> tuple[Array, Array]:
        """Sums over a block with `weights` (n, K). `inverses` (2, K, 1) are r, and another value near it.

        Returns:
            The expected products (K, 1 + D, 1 + D) of 1 and the offsets from the location, times u. And
            (5, K, 1): the sums of 1, p, u q, and the log-density's derivative by r at each of `inverses`.
        """
        (distances, odd), normal = self._ordinary(block), self.normal
        ordinary = np.array(weights.T, order="C")
        ordinary[:, odd] = 0.0
        damped, totals = self._totals(distances, ordinary, inverses)
        no_regressors = np.empty((len(damped), 0))
        products = residual_products(block, damped.T, normal.intercepts, normal.slopes, no_regressors)[0]
        for rows, own, (offsets, _, uncertainty) in self._completed(block, odd, weights):
            damped, more = self._totals(own, weights[rows].T, inverses)
            terms = np.concatenate([np.ones((*offsets.shape[:2], 1)), offsets], axis=2)
            products += (terms * damped[..., None]).mT @ terms
            products[:, 1:, 1:] += uncertainty  # a missing cell varies as 1 / u, which cancels the factor u
            totals += more
        return products, totals

    def _totals(self, distances: _Distances, weights: Array, inverses: Array) -> tuple[Array, Array]:
        """The weights (K, n) times u, and the five sums of `moments`."""
        squares, present, lost = distances
        excess = squares * inverses
        precisions = (1 + present * inverses) / (1 + excess)
        slopes = (np.log1p(excess) + lost - precisions * excess) / (2 * inverses**2)
        slopes += 2 * log_rising_slope(0.5 / inverses, self._half_counts)[..., present]
        terms = np.ones(1), present, precisions[0] * squares, *slopes
        totals = np.array([np.einsum("...n,...n->...", weights, term) for term in terms])
        return weights * precisions[0], totals[..., None]

    def _ordinary(self, block: Array) -> tuple[_Distances, Array]:
        """The distances, with 0 for the odd rows; and the numbers of those."""
        centres, whiteners = self.normal.intercepts, self.normal.whiteners
        squares = -2 * whitened_squares(block, centres, whiteners, np.zeros(len(centres))).T
        odd = np.flatnonzero(~(squares < _FARTHEST**2).all(axis=0) | np.isnan(block[:, 0]))
        squares[:, odd] = 0.0
        return _Distances(squares, np.array([block.shape[1]])), odd

    def _completed(
        self, block: Array, odd: Array, weights: Array | None
    ) -> Iterator[tuple[Array, _Distances, Completion]]:
        """The odd rows that have a distance, with their numbers, as many at a time as memory allows."""
        normal = self.normal
        odd = odd[np.isfinite(block[odd]).any(axis=1) & ~np.isinf(block[odd]).any(axis=1)]
        for batch in slices(len(odd), max(1, CELLS_AT_ONCE // normal.whiteners.size)):
            rows = odd[batch]
            offsets, missing = block[rows] - normal.intercepts[:, None], np.isnan(block[rows])
            beyond = np.fmax.reduce(np.abs(offsets) / (_FARTHEST * self._scales[:, None]), axis=2, initial=1)
            own = np.zeros(beyond.shape) if weights is None else weights[rows].T
            completion = complete(offsets / beyond[..., None], missing, normal.precisions, own)
            squares = np.square(completion.offsets @ normal.whiteners.mT).sum(axis=2)
            yield rows, _Distances(squares, (~missing).sum(axis=1), 2 * np.log(beyond)), completion
