"""The densities and moments of multivariate Student-t distributions.

A row is Gaussian given a latent precision u, which divides the scatter matrix. With p cells present, q their
squared Mahalanobis distance, and r = 1 / df, the expectation of u is (1 + r p) / (1 + r q).
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sojourn.common.arrays import Array, divide, slices
from sojourn.emissions.shared.least_squares import LeastSquares, least_squares
from sojourn.emissions.shared.linear_gaussian import LinearGaussian
from sojourn.emissions.shared.missing_gaussian import CELLS_AT_ONCE, Completion, complete
from sojourn.emissions.shared.shape_newton import DIFFERENCE_STEP, LARGEST_SHAPE
from sojourn.emissions.shared.special import log_rising, log_rising_slope
from sojourn.kernels.emission.mahalanobis import whitened_squares
from sojourn.kernels.emission.moments import residual_products
from sojourn.parameters.estimation import NO_DATA

_FARTHEST = 1e100  # in scales; its square must not overflow


class _Distances(NamedTuple):
    """Of n rows from K locations."""

    rows: Array | slice
    """Where they lie in their block."""
    squares: Array
    """(K, n): q, once a row beyond `_FARTHEST` has been drawn in to there."""
    present: Array
    """(n,), or (1,) for all: p."""
    lost: Array | float = 0.0
    """(K, n): what drawing a row in took from log q."""


class MultivariateT:
    """K distributions with `location` (K, D), `scatter` (K, D, D) and `df`: (K, 1), or (K, n) for n rows.

    With `slopes` (K, D, P), the location is an intercept, and a block's responses are followed by P finite
    regressors. Kernels take the ordinary rows, and NumPy the odd ones, which lack cells or lie too far out
    to square.
    """

    def __init__(self, location: Array, scatter: Array, df: Array, slopes: Array | None = None) -> None:
        slopes = np.empty((*location.shape, 0)) if slopes is None else slopes
        self.normal, self.df = LinearGaussian(location, slopes, scatter), df
        self._size, self._scales = location.shape[1], np.sqrt(scatter.diagonal(axis1=1, axis2=2))
        self._half_counts, self._is_by_row = np.arange(self._size + 1) / 2, df.shape[1] != 1

    @cached_property
    def _risings(self) -> Array:
        """(K, 1 + D): by p, if all rows have one `df`."""
        return log_rising(self.df / 2, self._half_counts)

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
        rows, squares, present, lost = distances
        df = self.df[:, rows] if self._is_by_row else self.df
        rising = log_rising(df / 2, present / 2) if self._is_by_row else self._risings[:, present]
        logs = np.log1p(squares / df) + lost
        return np.asarray(self.normal.constants[:, None] + rising - (df + present) / 2 * logs)

    def moments(
        self, block: Array, weights: Array, inverses: Array, centres: Array, by_row: Array | None = None
    ) -> tuple[Array, Array]:
        """Sums over a block.

        Args:
            block: n rows.
            weights: (n, K).
            inverses: `inverse_dfs` of the `df`.
            centres: (K, P): what to measure the regressors from.
            by_row: (2, K, n), if given, receives each row's part of the last two sums.

        Returns:
            The expected products (K, M, M) of 1, the centred regressors and the residuals, times u. And
            (5, K, 1): the sums of 1, p, u q, and the log-density's derivative by r at each of `inverses`.
        """
        (distances, odd), normal = self._ordinary(block), self.normal
        ordinary = np.array(weights.T, order="C")
        ordinary[:, odd] = 0.0
        damped, totals = self._totals(distances, ordinary, inverses, by_row)
        products = residual_products(block, damped.T, normal.intercepts, normal.slopes, centres.copy())[0]
        for rows, own, (offsets, _, uncertainty) in self._completed(block, odd, weights):
            damped, more = self._totals(own, weights[rows].T, inverses, by_row)
            regressors = block[rows, self._size :] - centres[:, None]
            terms = np.concatenate([np.ones((*offsets.shape[:2], 1)), regressors, offsets], axis=2)
            products += (terms * damped[..., None]).mT @ terms
            # A missing cell varies as 1 / u, which cancels the factor u.
            products[:, -self._size :, -self._size :] += uncertainty
            totals += more
        return products, totals

    def _totals(
        self, distances: _Distances, weights: Array, inverses: Array, by_row: Array | None
    ) -> tuple[Array, Array]:
        """The weights (K, n) times u, and the five sums of `moments`."""
        rows, squares, present, lost = distances
        if self._is_by_row:
            inverses = inverses[..., rows]
            rising = log_rising_slope(0.5 / inverses, present / 2)
        else:
            rising = log_rising_slope(0.5 / inverses, self._half_counts)[..., present]
        excess = squares * inverses
        precisions = (1 + present * inverses) / (1 + excess)
        slopes = (np.log1p(excess) + lost - precisions * excess) / (2 * inverses**2)
        slopes += 2 * rising
        if by_row is not None:
            by_row[..., rows] = weights * slopes
        terms = np.ones(1), present, precisions[0] * squares, *slopes
        totals = np.array([np.einsum("...n,...n->...", weights, term) for term in terms])
        return weights * precisions[0], totals[..., None]

    def _ordinary(self, block: Array) -> tuple[_Distances, Array]:
        """The distances, with 0 for the odd rows; and the numbers of those."""
        normal, zeros = self.normal, np.zeros(len(self.df))
        squares = -2 * whitened_squares(block, normal.intercepts, normal.whiteners, zeros, normal.slopes).T
        odd = np.flatnonzero(~(squares < _FARTHEST**2).all(axis=0) | np.isnan(block[:, 0]))
        squares[:, odd] = 0.0
        return _Distances(slice(None), squares, np.array([self._size])), odd

    def _completed(
        self, block: Array, odd: Array, weights: Array | None
    ) -> Iterator[tuple[Array, _Distances, Completion]]:
        """The odd rows that have a distance, with their numbers, as many at a time as memory allows."""
        normal, size = self.normal, self._size
        odd = odd[np.isfinite(block[odd, :size]).any(axis=1) & ~np.isinf(block[odd]).any(axis=1)]
        for batch in slices(len(odd), max(1, CELLS_AT_ONCE // normal.whiteners.size)):
            rows = odd[batch]
            offsets, missing = normal.residuals(block[rows]), np.isnan(block[rows, :size])
            beyond = np.fmax.reduce(np.abs(offsets) / (_FARTHEST * self._scales[:, None]), axis=2, initial=1)
            own = np.zeros(beyond.shape) if weights is None else weights[rows].T
            completion = complete(offsets / beyond[..., None], missing, normal.precisions, own)
            squares = np.square(completion.offsets @ normal.whiteners.mT).sum(axis=2)
            yield rows, _Distances(rows, squares, (~missing).sum(axis=1), 2 * np.log(beyond)), completion


def inverse_dfs(df: Array) -> Array:
    """(2, ...): 1 / df, and a value near it, for a second gradient and so a curvature."""
    inverse = 1 / np.minimum(df, LARGEST_SHAPE)
    return np.array([inverse, inverse + DIFFERENCE_STEP * (inverse + 0.01)])


def location_step(
    moments: tuple[Array, Array], centres: Array, fixes_intercept: bool, fixes_slopes: bool
) -> LeastSquares:
    """`least_squares` with each row weighted by u, from `MultivariateT.moments` about `centres`."""
    products, totals = moments
    # The sum of u is tiny for a state that is far from its rows, so the weight says whether it has any.
    precision = np.where(totals[0] > NO_DATA, products[:, 0, :1], 0.0)
    return least_squares(divide(products, precision[..., None]), centres, fixes_intercept, fixes_slopes)
