"""Counts that vary more than Poisson counts do."""

from collections.abc import Mapping
from functools import reduce
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.covariates.links import log_sigmoid
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.shape_newton import DIFFERENCE_STEP, ShapeByNewton, usable_curvature
from sojourn.emissions.shared.special import log_gamma_peak, log_poisson_peak, log_rising, log_rising_slope
from sojourn.emissions.shared.univariate import COUNTS, InCellForm, distinct
from sojourn.kernels.emission.cell_forms import RisingCounts
from sojourn.kernels.emission.cells import log_densities
from sojourn.kernels.emission.lookup import look_up, tally
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_SMALLEST_MEAN = 1e-9  # below it, a state shows nothing but zeros, which say nothing of the dispersion
_WORTH_A_TABLE = 256  # rows


@built_in
class NegativeBinomial(ShapeByNewton, InCellForm, separable_states=True):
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
    cell_bounds = COUNTS
    is_discrete = True
    shape_name, smallest_shape = "dispersion", 1e-4
    mean = Parameter(Positive(or_zero=True), "state", "column?")
    dispersion = Parameter(Positive(), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, dispersion: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, dispersion=dispersion)

    @property
    def variance(self) -> Array:
        return np.asarray(self.mean + self.mean**2 / self.by_column("dispersion").reshape(self.mean.shape))

    def cell_form(self) -> RisingCounts:
        mean, size = self.by_column("mean"), self.by_column("dispersion")
        return RisingCounts(np.array([-size * np.log1p(mean / size), size, mean, log_gamma_peak(size)]))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        counts, size = cells[0], np.exp(linked["dispersion"])
        log_excess = -log_sigmoid(linked["dispersion"] - linked["mean"])  # log(1 + mean / size)
        powers = counts * (1 + linked["mean"] - np.log(np.maximum(counts, 1)))
        return np.asarray(
            log_poisson_peak(counts) + log_rising(size, counts) + powers - (size + counts) * log_excess
        )

    def _column_log_density(self, counts: Array, column: int) -> Array:
        """(n, K) for the counts (n, 1) of one column."""
        return log_densities(RisingCounts(self._form.terms[..., column, None].copy()), COUNTS, counts)

    def log_density(self, block: Array) -> Array:
        """Each count in each state takes several logarithms, so counts that repeat are looked up."""
        if len(block) < _WORTH_A_TABLE or not 0 <= (largest := np.fmax.reduce(block, None)) < len(block) / 4:
            return super().log_density(block)
        codes = np.append(np.arange(np.floor(largest) + 1), [np.nan, -1])[:, None]  # as `look_up` has them
        tables = (self._column_log_density(codes, column).T.copy() for column in range(block.shape[1]))
        return reduce(
            np.add, (look_up(cells[:, None], table) for cells, table in zip(block.T, tables, strict=True))
        )

    def statistics(self, block: Array, weights: Array) -> Array:
        sums = [
            self._column_statistics(cells, weights.T if valid.all() else weights.T * valid, column)
            for column, (cells, valid) in enumerate(zip(*self.split(block), strict=True))
        ]
        return np.stack(sums, axis=-1)

    def _column_statistics(self, cells: Array, weights: Array, column: int) -> Array:
        """The weight, the total, and the gradient and curvature for 1 / dispersion."""
        counts, codes = distinct(cells)
        weights = tally(codes[:, None], weights.T, len(counts))
        mean, inverse = self.by_column("mean")[:, column, None], self.inverse_shape[:, column, None]
        delta = DIFFERENCE_STEP * (inverse + 1 / (1 + mean))
        here, near = ((weights * _score(counts, mean, at)).sum(axis=1) for at in (inverse, inverse + delta))
        return np.array(
            [weights.sum(axis=1), (weights * counts).sum(axis=1), here, (here - near) / delta[:, 0]]
        )

    def gradient(self, statistics: Array) -> dict[str, Array]:
        (weight, total, by_inverse, _), mean = statistics, self.by_column("mean")
        by_mean = (divide(total, mean) - weight) / (1 + mean / self.by_column("dispersion"))
        return self.as_stored(mean=by_mean) | self.shape_gradient(by_inverse)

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
            lambda counts: self._column_log_density(counts, column),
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


def _score(counts: Array, mean: Array, inverse: Array) -> Array:
    """The derivative of the log-probability by 1 / dispersion."""
    excess = mean * inverse
    bend = (np.log1p(excess) - excess / (1 + excess)) / inverse**2
    return np.asarray(log_rising_slope(1 / inverse, counts) + bend - counts * mean / (1 + excess))
