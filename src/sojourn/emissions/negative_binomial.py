"""Counts that vary more than Poisson counts do."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.shape_newton import DIFFERENCE_STEP, ShapeByNewton, usable_curvature
from sojourn.emissions.shared.special import half_deviance, log_rising_slope, stirling_error
from sojourn.emissions.shared.univariate import is_count
from sojourn.kernels.emission.lookup import tally
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_SMALLEST_MEAN = 1e-9  # below it, a state shows nothing but zeros, which say nothing of the dispersion


@built_in
class NegativeBinomial(ShapeByNewton, separable_states=True):
    """Counts with variance `mean + mean**2 / dispersion`.

    Args:
        mean: (K,), or (K, D) for D independent columns.
        dispersion: In the same shape, or one number that all states share. A fit keeps it between 1e-4 and
            1e8.

    Examples:
        >>> sj.NegativeBinomial(mean=[2, 10], dispersion=4).variance
        array([ 3., 35.])
    """

    short_name = "negative-binomial"
    domain = "counts: whole numbers from 0"
    is_discrete = True
    shape_name, smallest_shape = "dispersion", 1e-4
    mean = Parameter(Positive(or_zero=True), "state", "column?")
    dispersion = Parameter(Positive(), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, dispersion: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, dispersion=dispersion)

    @property
    def variance(self) -> Array:
        return np.asarray(self.mean + self.mean**2 / self.by_column("dispersion").reshape(self.mean.shape))

    def allows(self, cells: Array) -> Array:
        return is_count(cells)

    def cell_log_density(self, cells: Array, column: int) -> Array:
        mean, size = (self.by_column(name)[:, column, None] for name in ("mean", "dispersion"))
        counts, codes = _distinct(cells)
        # By way of Stirling's series, so that no digits cancel at large counts or dispersions.
        x = np.maximum(counts, 1)
        total, stretch = size + x, (size + x) / (size + mean)
        table = np.log(size / (2 * np.pi * total * x)) / 2
        table += stirling_error(total) - stirling_error(size) - stirling_error(x)
        table -= half_deviance(size, size * stretch) + half_deviance(x, mean * stretch)
        return np.where(counts > 0, table, -size * np.log1p(mean / size)).take(codes, axis=1)

    def cell_statistics(self, cells: Array, weights: Array, column: int) -> Array:
        """The weight, the total, and the gradient and curvature for 1 / dispersion."""
        counts, codes = _distinct(cells)
        weights = tally(codes[:, None], weights.T, len(counts))
        mean, inverse = self.by_column("mean")[:, column, None], self.inverse_shape[:, column, None]
        delta = DIFFERENCE_STEP * (inverse + 1 / (1 + mean))
        here, near = ((weights * _score(counts, mean, at)).sum(axis=1) for at in (inverse, inverse + delta))
        return np.array(
            [weights.sum(axis=1), (weights * counts).sum(axis=1), here, (here - near) / delta[:, 0]]
        )

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, total, gradient, curvature = statistics
        old, inverse = self.by_column("mean"), self.inverse_shape
        mean = old if "mean" in settings.fixed else divide(total, weight)
        is_settled = (np.square(mean - old) < old * (1 + inverse * old) / 4) & (old > _SMALLEST_MEAN)
        # The log-likelihood is not concave everywhere; a share of the expected curvature keeps steps uphill.
        least = weight * np.square(old / (1 + inverse * old)) / (8 + 8 * inverse)
        curvature = usable_curvature(np.maximum(curvature, least), weight, is_settled)
        max_step = np.where(gradient > 0, 2, 0.5) * (inverse + 1 / (1 + old))
        return self.with_newton_step(settings, gradient, curvature, max_step).with_estimates(
            settings, weight, mean=mean
        )

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        mean, size = (self.by_column(name)[:, column] for name in ("mean", "dispersion"))
        return log_cdf.counted(
            values,
            lambda counts: self.cell_log_density(counts[:, 0], column).T,
            lambda counts: log_cdf.beta(size, counts + 1, size / (size + mean), mean / (size + mean)),
        )

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        mean, size = (self.by_column(name)[states] for name in ("mean", "dispersion"))
        return rng.poisson(rng.gamma(size, mean / size))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        mean = (self.column_means(block) + 0.01) * rng.lognormal(0, 0.5, (n_states, block.shape[1]))
        return self.with_guesses(n_states, block.shape[1], mean=mean, dispersion=2.0)

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.arcsinh(np.sqrt(block)))


def _distinct(cells: Array) -> tuple[Array, Array]:
    """Counts, and each cell's position among them: gamma functions are dear, and counts repeat."""
    if (largest := cells.max(initial=0)) < len(cells) / 4:
        return np.arange(largest + 1), cells.astype(np.intp)
    return np.unique(cells, return_inverse=True)


def _score(counts: Array, mean: Array, inverse: Array) -> Array:
    """The derivative of the log-probability by 1 / dispersion."""
    excess = mean * inverse
    bend = (np.log1p(excess) - excess / (1 + excess)) / inverse**2
    return np.asarray(log_rising_slope(1 / inverse, counts) + bend - counts * mean / (1 + excess))
