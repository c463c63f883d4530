"""Counts."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.special import half_deviance, stirling_error
from sojourn.emissions.shared.univariate import Univariate, is_count, times_log
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_LARGE = 1e4  # past this count, the terms of the usual formula cancel too many digits


@built_in
class Poisson(Univariate, separable_states=True):
    """Poisson counts.

    Args:
        rate: The mean count: (K,), or (K, D) for D independent columns.

    Examples:
        >>> fitted = sj.fit([2, 0, 4, 6], sj.Poisson(), states=1).model.emission
        >>> fitted.rate.round(2)
        array([3.])
    """

    short_name = "poisson"
    is_discrete = True
    domain = "counts: whole numbers from 0"
    takes_priors = ("rate",)
    rate = Parameter(Positive(or_zero=True), "state", "column?")

    def __init__(self, rate: ArrayLike | None = None) -> None:
        super().__init__(rate=rate)

    @property
    def mean(self) -> Array:
        return self.rate

    def allows(self, cells: Array) -> Array:
        return is_count(cells)

    def cell_log_density(self, cells: Array, column: int) -> Array:
        from scipy.special import gammaln

        rate = self.by_column("rate")[:, column, None]
        density = np.asarray(times_log(cells, rate) - rate - gammaln(cells + 1))
        if (is_large := cells > _LARGE).any():
            large = cells[is_large]
            density[:, is_large] = -half_deviance(large, rate) - np.log(2 * np.pi * large) / 2
            density[:, is_large] -= stirling_error(large)
        return density

    def statistics(self, block: Array, weights: Array) -> Array:
        cells, valid = self.split(block)
        return self.sums(weights, valid, cells)

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, total = (self.shaped("rate", sums) for sums in statistics)
        return self.replace(rate=settings.estimate(self, "rate", total, weight))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        rate = self.by_column("rate")[:, column]
        return log_cdf.counted(
            values,
            lambda counts: self.cell_log_density(counts[:, 0], column).T,
            lambda counts: log_cdf.gamma(counts + 1, rate)[::-1],
        )

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rate[states])

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        rate = self.column_means(block) * rng.lognormal(0, 0.5, (n_states, block.shape[1]))
        return self.filled(rate=self.shaped("rate", rate))

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.sqrt(block)

    def _log_prior(self, name: str, settings: FitSettings) -> float:
        prior = settings.priors[name]
        return float(np.sum(prior.weight * (times_log(np.asarray(prior.value), self.rate) - self.rate)))
