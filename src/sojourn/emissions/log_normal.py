"""Positive numbers whose logarithm is normal."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.emissions.base import Limits
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import column_moments, random_rows, variance_floor
from sojourn.emissions.shared.special import log_normal_density
from sojourn.emissions.shared.univariate import PositiveCells
from sojourn.kernels.emission.cell_forms import Logs
from sojourn.parameters.constraints import Positive, Real
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in


@built_in
class LogNormal(PositiveCells, separable_states=True):
    """Positive numbers whose logarithm is normal.

    Args:
        mu: The mean of the logarithm: (K,), or (K, D) for D independent columns.
        sigma: The standard deviation of the logarithm, in the same shape.

    Examples:
        >>> fitted = sj.fit(np.exp([1, 2, 3]), sj.LogNormal(), states=1).model.emission
        >>> fitted.mu.round(2)
        array([2.])
    """

    short_name = "log-normal"
    mu = Parameter(Real(), "state", "column?")
    sigma = Parameter(Positive(), "state", "column?")

    def __init__(self, mu: ArrayLike | None = None, sigma: ArrayLike | None = None) -> None:
        super().__init__(mu=mu, sigma=sigma)

    @property
    def mean(self) -> Array:
        return np.asarray(np.exp(self.mu + self.sigma.reshape(self.mu.shape) ** 2 / 2))

    def cell_form(self) -> Logs:
        """The statistics are the sums of the powers 0, 1 and 2 of log x - mu."""
        sigma = self.by_column("sigma")
        return Logs(np.array([-np.log(np.sqrt(2 * np.pi) * sigma), -0.5 / sigma**2, self.by_column("mu")]))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        logs = np.log(cells[0])
        return np.asarray(log_normal_density(logs - linked["mu"], 2 * linked["sigma"]) - logs)

    def cell_units(self, linked: Mapping[str, Array]) -> dict[str, Array | float]:
        return {"mu": np.exp(linked["sigma"])}

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"sigma": (np.sqrt(self.floored(settings, 0.0)), np.inf)}

    def gradient(self, statistics: Array) -> dict[str, Array]:
        (weight, first, second), sigma = statistics, self.by_column("sigma")
        return self.as_stored(mu=first / sigma**2, sigma=(second / sigma**2 - weight) / sigma)

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, first, second = statistics
        shift = np.zeros(first.shape) if "mu" in settings.fixed else divide(first, weight)
        variance = self.floored(settings, divide(second, weight) - shift**2)
        return self.with_estimates(settings, weight, mu=self.by_column("mu") + shift, sigma=np.sqrt(variance))

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self.is_at_floor(settings, self.by_column("sigma") ** 2, "sigma")

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        mu, sigma = (self.by_column(name)[:, column, None] for name in ("mu", "sigma"))
        return log_cdf.continuous(*log_cdf.normal(((log(np.maximum(values, 0)) - mu) / sigma).T))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return rng.lognormal(self.by_column("mu")[states], self.by_column("sigma")[states])

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        logs = np.log(block)
        sigma = np.sqrt(np.maximum(column_moments(logs)[1], variance_floor(logs)))
        return self.with_guesses(n_states, block.shape[1], mu=random_rows(logs, n_states, rng), sigma=sigma)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return self.floor_for(np.log(block), self.by_column("sigma") ** 2)
