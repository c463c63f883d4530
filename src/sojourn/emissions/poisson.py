"""Counts."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.covariates.links import LOG
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.special import log_poisson_peak
from sojourn.emissions.shared.univariate import COUNTS, InCellForm, count_form, times_log
from sojourn.kernels.emission.cell_forms import Counts
from sojourn.kernels.emission.cells import cell_sums, log_densities
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in


@built_in
class Poisson(InCellForm, separable_states=True):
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
    cell_bounds = COUNTS
    takes_priors = ("rate",)
    rate = Parameter(Positive(or_zero=True), "state", "column?")

    def __init__(self, rate: ArrayLike | None = None) -> None:
        super().__init__(rate=rate)

    @property
    def mean(self) -> Array:
        return self.rate

    def cell_form(self) -> Counts:
        return count_form(-self.by_column("rate"), self.by_column("rate"))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        counts = cells[0]
        log_ratio = linked["rate"] - np.log(centre := np.maximum(counts, 1))
        return np.asarray(log_poisson_peak(counts) + counts * (1 + log_ratio) - centre * np.exp(log_ratio))

    def cell_moments(self, cells: Array, predictors: Array) -> tuple[Array, Array]:
        rates = LOG.inverse(predictors)
        return rates, rates

    def statistics(self, block: Array, weights: Array) -> Array:
        return cell_sums(COUNTS, block, weights)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        weight, total = statistics
        return self.as_stored(rate=divide(total, self.by_column("rate")) - weight)

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, total = (self.shaped("rate", sums) for sums in statistics)
        return self.replace(rate=settings.estimate(self, "rate", total, weight))

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        rate = self.by_column("rate")[:, column, None]
        return log_cdf.counted(
            values,
            lambda counts: log_densities(count_form(-rate, rate), COUNTS, counts),
            lambda counts: log_cdf.gamma(counts + 1, rate.T)[::-1],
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

    def prior_gradient(self, settings: FitSettings) -> dict[str, Array]:
        prior = settings.priors["rate"]
        return {"rate": np.multiply(prior.weight, divide(prior.value, self.rate) - 1)}
