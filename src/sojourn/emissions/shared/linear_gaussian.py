"""The densities, moments and gradients of correlated Gaussian noise about a linear function of regressors."""

import math
from collections.abc import Iterator

import numpy as np

from sojourn.common.arrays import Array, slices
from sojourn.emissions.shared.missing_gaussian import CELLS_AT_ONCE, Completion, complete
from sojourn.kernels.emission.cholesky import inverse_factors
from sojourn.kernels.emission.mahalanobis import whitened_squares
from sojourn.kernels.emission.moments import residual_products


class LinearGaussian:
    """K Gaussians with means `intercepts + slopes @ regressors`: (K, D) and (K, D, P), where P may be 0.

    A block holds the D responses and then the regressors. A row that lacks a regressor, or every response, is
    left out. Kernels take the complete rows, and NumPy those that lack some of their responses.
    """

    def __init__(self, intercepts: Array, slopes: Array, covariance: Array) -> None:
        # Kernels are compiled for each layout, so they are always given writable arrays in C order.
        self.intercepts, self.slopes = intercepts.copy(), slopes.copy()
        self.whiteners, log_determinants = inverse_factors(covariance)
        self.constants = log_determinants - intercepts.shape[1] * math.log(math.tau) / 2

    @property
    def precisions(self) -> Array:
        return np.asarray(self.whiteners.swapaxes(1, 2) @ self.whiteners)

    def log_density(self, block: Array) -> Array:
        """(n, K)."""
        density = whitened_squares(block, self.intercepts, self.whiteners, self.constants, self.slopes)
        if self.intercepts.shape[1] > 1 and np.count_nonzero(is_partial := np.isnan(density[:, 0])):
            rows = np.flatnonzero(is_partial)
            no_weights = np.zeros((len(self.intercepts), len(rows)))
            for states, (offsets, correction, _) in self._completed(block[rows], no_weights):
                squares = np.square(offsets @ self.whiteners[states].swapaxes(1, 2)).sum(axis=2)
                density[rows, states] = (self.constants[states, None] + correction - squares / 2).T
        return density

    def moments(self, block: Array, weights: Array, centres: Array) -> Array:
        """(K, M, M): the weighted products of 1, the regressors less `centres` (K, P), and the residuals.

        Those of missing responses are their expectations.
        """
        moments, has_gaps = residual_products(block, weights, self.intercepts, self.slopes, centres.copy())
        if not has_gaps or (size := self.intercepts.shape[1]) == 1:
            return moments
        missing = np.isnan(block.T, order="C")
        rows = np.flatnonzero(missing.any(axis=0) & ~missing[:size].all(axis=0) & ~missing[size:].any(axis=0))
        partial, weights = block[rows], weights[rows].T
        for states, (offsets, _, uncertainty) in self._completed(partial, weights):
            ones = np.ones((*offsets.shape[:2], 1))
            terms = np.concatenate([ones, partial[:, size:] - centres[states, None], offsets], axis=2)
            moments[states] += (terms * weights[states, :, None]).swapaxes(1, 2) @ terms
            moments[states, -size:, -size:] += uncertainty
        return moments

    def _completed(self, rows: Array, weights: Array) -> Iterator[tuple[slice, Completion]]:
        """The residuals of rows that lack some responses, for as many states at a time as memory allows."""
        if not len(rows):
            return
        size, precisions = self.intercepts.shape[1], self.precisions
        missing = np.isnan(rows[:, :size])
        for states in slices(len(precisions), max(1, CELLS_AT_ONCE // (rows.size * size))):
            yield states, complete(self.residuals(rows, states), missing, precisions[states], weights[states])

    def residuals(self, rows: Array, states: slice = slice(None)) -> Array:
        """(K, n, D): the responses less each state's means."""
        size = self.intercepts.shape[1]
        offsets = rows[:, :size] - self.intercepts[states, None]
        return np.asarray(offsets - rows[:, size:] @ self.slopes[states].mT)

    def gradient(self, weight: Array, linear: Array, squares: Array) -> tuple[Array, Array]:
        """The derivatives by Q coefficients of each response (K, D, Q), and by the covariance (K, D, D).

        The arguments are weighted sums: of 1 (K,), of the residuals times what the coefficients multiply
        (K, D, Q), and of the residuals' products (K, D, D). By Fisher's identity, their expectations serve
        for missing cells.
        """
        precisions = self.precisions
        twice = precisions @ squares @ precisions - weight[:, None, None] * precisions
        return precisions @ linear, (twice + twice.swapaxes(1, 2)) / 4

    def gradient_of_moments(self, weight: Array, moments: Array, centres: Array) -> tuple[Array, Array]:
        """`gradient` by the intercepts and slopes (K, D, 1 + P), from `moments` about `centres`."""
        size = self.intercepts.shape[1]
        linear = moments[:, -size:, :-size].copy()
        linear[..., 1:] += linear[..., :1] * centres[:, None]  # from centred regressors to plain ones
        return self.gradient(weight, linear, moments[:, -size:, -size:])
