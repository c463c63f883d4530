"""Proportions, beta distributed."""

import math
from collections.abc import Mapping

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.covariates.links import log_sigmoid
from sojourn.emissions.base import Limits
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.by_newton import ByNewton, weighted_moments
from sojourn.emissions.shared.special import log_gamma_peak
from sojourn.kernels.emission.cells import Bounds
from sojourn.parameters.constraints import Positive, Probability, refuse
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_LEAST, _MOST = math.ulp(0.0), math.nextafter(1.0, 0.0)


@built_in
class Beta(ByNewton, separable_states=True):
    """Numbers between 0 and 1, with variance `mean * (1 - mean) / (1 + precision)`.

    The usual two shapes are `a = mean * precision` and `b = (1 - mean) * precision`.

    Args:
        mean: (K,), or (K, D) for D independent columns.
        precision: In the same shape.

    Examples:
        >>> sj.Beta(mean=[0.2, 0.5], precision=[10, 2]).a
        array([2., 1.])
    """

    short_name = "beta"
    domain = "numbers between 0 and 1, and neither of those; for zeros, wrap it in ZeroInflated"
    cell_bounds, placeholder = Bounds(_LEAST, _MOST), 0.5
    spread_name = "precision"
    mean = Parameter(Probability(), "state", "column?")
    precision = Parameter(Positive(), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, precision: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, precision=precision)
        if self.mean is not None:
            refuse("mean", self.mean, (self.mean == 0) | (self.mean == 1), "but must lie between 0 and 1")

    @property
    def a(self) -> Array:
        """The shape that goes with x."""
        return np.asarray(self.mean * self.precision.reshape(self.mean.shape))

    @property
    def b(self) -> Array:
        """The shape that goes with 1 - x."""
        return np.asarray((1 - self.mean) * self.precision.reshape(self.mean.shape))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        """About its peak, so that a large precision cancels no digits."""
        log_x, log_rest, precision = np.log(cells[0]), np.log1p(-cells[0]), np.exp(linked["precision"])
        log_mean, log_other = log_sigmoid(linked["mean"]), log_sigmoid(-linked["mean"])
        a, b = precision * np.exp(log_mean), precision * np.exp(log_other)
        peak = log_gamma_peak(a) + log_gamma_peak(b) - log_gamma_peak(precision)
        return np.asarray(peak + a * (log_x - log_mean) + b * (log_rest - log_other) - (log_x + log_rest))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"precision": (0.0, 1 / self.floored(settings, 0.0))}

    @property
    def _spread(self) -> Array:
        return np.asarray(1 / self.by_column("precision"))

    def _features(self, cells: Array) -> Array:
        return np.asarray(2 * np.arcsin(np.sqrt(cells)))

    def _rough(self, cells: Array, weights: Array) -> dict[str, Array]:
        mean = np.clip(weights @ cells, _LEAST, _MOST)
        return {"mean": mean, "precision": 1 / weighted_moments(self._features(cells), weights)[1]}

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        a, b = (own.reshape(len(own), -1)[:, column] for own in (self.a, self.b))
        x = np.clip(values, _LEAST, _MOST)[:, None]
        below, above = log_cdf.beta(a, b, x, 1 - x)
        is_outside, is_over = (values[:, None] <= 0) | (values[:, None] >= 1), values[:, None] >= 1
        return log_cdf.continuous(
            np.where(is_outside, log(is_over * 1.0), below), np.where(is_outside, log(1.0 - is_over), above)
        )

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.clip(rng.beta(self.a[states], self.b[states]), np.finfo(float).tiny, _MOST))
