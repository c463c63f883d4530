"""Positive numbers, gamma distributed."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.covariates.linear import Linear
from sojourn.emissions.base import Emission, Limits
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import column_moments, variance_floor
from sojourn.emissions.shared.special import log_gamma_peak, log_minus_digamma
from sojourn.emissions.shared.univariate import PositiveCells
from sojourn.kernels.emission.cell_forms import Ratios
from sojourn.kernels.emission.stirling import digamma_gap
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter, derived
from sojourn.parameters.registry import built_in

_NEWTON_STEPS = 5
_MOST_ROUNDING = 2000.0  # in units of the last place of 1, in a log-density


@built_in
class Gamma(PositiveCells, separable_states=True):
    """Gamma-distributed positive numbers, whose `mean` is `shape * scale`.

    Args:
        shape: (K,), or (K, D) for D independent columns.
        scale: In the same shape.

    Examples:
        >>> sj.Gamma(shape=[2, 9], scale=[0.5, 1]).mean
        array([1., 9.])
    """

    short_name = "gamma"
    shape = Parameter(Positive(), "state", "column?")
    scale = Parameter(Positive(), "state", "column?")

    def __init__(self, shape: ArrayLike | None = None, scale: ArrayLike | None = None) -> None:
        super().__init__(shape=shape, scale=scale)

    @derived
    def _means(self) -> Array:
        return np.asarray(self.by_column("shape") * self.by_column("scale"))

    @property
    def mean(self) -> Array:
        return self._means.reshape(self.scale.shape)

    @property
    def variance(self) -> Array:
        return np.asarray(self.mean * self.scale)

    def cell_form(self) -> Ratios:
        """With r the cell over the mean, the statistics are the sums of 1, r and r - 1 - log r."""
        shape, mean = self.by_column("shape"), np.maximum(self._means, np.finfo(float).tiny)
        log_mean = np.log(mean)
        # The shape multiplies the rounding in log x - log mean, so a tight state takes log r itself.
        log_mean[shape * (1 + np.abs(log_mean)) > _MOST_ROUNDING] = np.nan
        return Ratios(np.array([log_gamma_peak(shape), -shape, mean, 1 / mean, log_mean]))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        logs, shape = np.log(cells[0]), np.exp(linked["shape"])
        log_ratio = logs - linked["scale"] - linked["shape"]
        return np.asarray(log_gamma_peak(shape) - shape * (np.expm1(log_ratio) - log_ratio) - logs)

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"shape": (0.0, 1 / self.floored(settings, 0.0))}

    @classmethod
    def linked(cls, arguments: dict[str, Any], links: dict[str, Linear]) -> Emission:
        """The logs of the mean and of the scale have the same coefficients, so a fit takes either name."""
        if "mean" in links and links["mean"].intercept is None and not links.keys() & {"shape", "scale"}:
            links = {"scale": links["mean"]}
        return super().linked(arguments, links)

    def gradient(self, statistics: Array) -> dict[str, Array]:
        (weight, ratio, deviance), shape = statistics, self.by_column("shape")
        return self.as_stored(
            shape=ratio - weight - deviance + weight * log_minus_digamma(shape),
            scale=shape * (ratio - weight) / self.by_column("scale"),
        )

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight, shape = statistics[0], self.by_column("shape")
        ratio, deviance = (divide(total, weight, 1.0) for total in statistics[1:])
        ratio = np.maximum(ratio, np.finfo(float).tiny)
        if "scale" in settings.fixed:
            return self.with_estimates(
                settings, weight, shape=_inverse_digamma(ratio - 1 - deviance + np.log(shape))
            )
        if "shape" not in settings.fixed:
            # The floor is on 1 / shape, which in a tight state is the variance of the logarithm.
            gap = np.maximum(deviance - (ratio - 1 - np.log(ratio)), 1e-100)
            shape = 1 / self.floored(settings, 1 / _shape_for(gap))
        return self.with_estimates(settings, weight, shape=shape, scale=self._means * ratio / shape)

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self.is_at_floor(settings, 1 / self.by_column("shape"), "shape", "scale")

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        shape, scale = (self.by_column(name)[:, column] for name in ("shape", "scale"))
        return log_cdf.continuous(*log_cdf.gamma(shape, (np.maximum(values, 0) / scale[:, None]).T))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        draws = rng.gamma(self.by_column("shape")[states], self.by_column("scale")[states])
        return np.asarray(np.maximum(draws, np.finfo(float).tiny))  # a small shape underflows to zero

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        logs, size = np.log(block), block.shape[1]
        variance = np.maximum(column_moments(logs)[1], variance_floor(logs))
        guessed = self.with_guesses(n_states, size, shape=_shape_for(variance / 2))
        mean = self.column_means(block) * rng.lognormal(0, np.sqrt(np.minimum(variance, 1)), (n_states, size))
        return guessed.with_guesses(n_states, size, scale=mean / guessed.by_column("shape"))

    def fit_constants(self, block: Array) -> dict[str, Array]:
        return self.floor_for(np.log(block), 1 / self.by_column("shape"))

    def sort_key(self) -> Array:
        return self._means[:, 0]


def _shape_for(gap: Array) -> Array:
    """Solve log a - digamma(a) = gap, by Newton's method on 1 / a, in which it is nearly straight."""
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(_NEWTON_STEPS - 2):
        here, slope = digamma_gap(shape)
        shape = shape / (1 + (here - gap) / (shape * slope))
    return np.asarray(shape)


def _inverse_digamma(value: Array) -> Array:
    from scipy.special import digamma, zeta

    shape = np.where(value > -2, np.exp(value) + 0.5, -1 / (np.minimum(value, -2) + np.euler_gamma))
    for _ in range(_NEWTON_STEPS):
        shape = shape - (digamma(shape) - value) / zeta(2, shape)
    return shape
