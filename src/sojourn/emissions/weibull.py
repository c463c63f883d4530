"""Positive numbers, Weibull distributed."""

import math
import sys
from collections.abc import Mapping

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.emissions.base import Limits
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.by_newton import ByNewton, weighted_moments
from sojourn.kernels.emission.cells import Bounds
from sojourn.parameters.constraints import Positive
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_LARGEST_LOG = 690.0  # so that a far outlier is unlikely, and not impossible


@built_in
class Weibull(ByNewton, separable_states=True):
    """Positive numbers that exceed x with probability `exp(-(x / scale)**shape)`.

    Args:
        shape: (K,), or (K, D) for D independent columns.
        scale: In the same shape.

    Examples:
        >>> sj.Weibull(shape=[1, 2], scale=[3, 3]).mean.round(2)
        array([3.  , 2.66])
    """

    short_name = "weibull"
    domain = "positive numbers; for zeros, wrap it in ZeroInflated"
    cell_bounds = Bounds(math.ulp(0.0), sys.float_info.max)
    spread_name = "shape"
    shape = Parameter(Positive(), "state", "column?")
    scale = Parameter(Positive(), "state", "column?")

    def __init__(self, shape: ArrayLike | None = None, scale: ArrayLike | None = None) -> None:
        super().__init__(shape=shape, scale=scale)

    @property
    def mean(self) -> Array:
        from scipy.special import gamma

        return np.asarray(self.scale * gamma(1 + 1 / self.shape.reshape(self.scale.shape)))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        logs = np.log(cells[0])
        power = np.minimum(np.exp(linked["shape"]) * (logs - linked["scale"]), _LARGEST_LOG)
        return np.asarray(power - np.exp(power) + (linked["shape"] - logs))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"shape": (0.0, self.floored(settings, 0.0) ** -0.5)}

    @property
    def _spread(self) -> Array:
        return self.by_column("shape") ** -2.0

    def _features(self, cells: Array) -> Array:
        return log(cells)

    def _rough(self, cells: Array, weights: Array) -> dict[str, Array]:
        """The logarithm has Gumbel's distribution."""
        mean, variance = weighted_moments(np.log(cells), weights)
        shape = np.pi / np.sqrt(6 * variance)
        return {"shape": shape, "scale": np.exp(mean + np.euler_gamma / shape)}

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        shape, scale = (self.by_column(name)[:, column] for name in ("shape", "scale"))
        power = np.minimum(shape * (log(np.maximum(values, 0))[:, None] - np.log(scale)), _LARGEST_LOG)
        below = np.where(power < -_LARGEST_LOG, power, log(-np.expm1(-np.exp(power))))
        return log_cdf.continuous(below, -np.exp(power))

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        draws = self.by_column("scale")[states] * rng.weibull(self.by_column("shape")[states])
        return np.asarray(np.maximum(draws, np.finfo(float).tiny))  # a small shape underflows to zero

    def sort_key(self) -> Array:
        return self.by_column("scale")[:, 0]
