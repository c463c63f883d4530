"""Angles with heavy tails."""

from collections.abc import Mapping

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, log
from sojourn.covariates.links import log_sigmoid
from sojourn.emissions.base import Limits, in_every_row
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.by_newton import ByNewton
from sojourn.emissions.von_mises import VonMises
from sojourn.parameters.constraints import Angle, Probability, refuse, wrapped
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_ROUGH_RANGE = 0.05, 0.99
_LEAST_WIDTH = 1e-11  # of 1 - concentration, which has few digits left by then


@built_in
class WrappedCauchy(ByNewton, separable_states=True):
    """Angles in radians, by the wrapped Cauchy distribution: more peaked than `VonMises`, with heavier tails.

    Args:
        mean: The mean direction: (K,), or (K, D) for D independent columns.
        concentration: In the same shape: the mean cosine of the angle from the mean, from 0 to below 1.

    Examples:
        >>> fitted = sj.fit([0.3, 0.1, 2 * np.pi - 0.1], sj.WrappedCauchy(), states=1).model.emission
        >>> fitted.mean.round(2)
        array([0.1])
    """

    short_name = "wrapped-cauchy"
    domain, cell_bounds, column_schema = VonMises.domain, VonMises.cell_bounds, VonMises.column_schema
    spread_name = "concentration"
    mean = Parameter(Angle(), "state", "column?")
    concentration = Parameter(Probability(), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, concentration: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, concentration=concentration)
        if self.concentration is not None:
            refuse("concentration", self.concentration, self.concentration == 1, "but must be below 1")

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        log_rest = log_sigmoid(-linked["concentration"])
        concentration, half_sine = -np.expm1(log_rest), np.sin((cells[0] - linked["mean"]) / 2)
        top = log_rest + np.log1p(concentration) - np.log(2 * np.pi)
        return np.asarray(top - np.log(np.exp(2 * log_rest) + 4 * concentration * half_sine**2))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"concentration": (0.0, 1 - np.sqrt(self.floored(settings, _LEAST_WIDTH**2)))}

    @property
    def _spread(self) -> Array:
        return np.asarray(np.square(1 - self.by_column("concentration")))

    def _features(self, cells: Array) -> Array:
        return wrapped(cells).round(12)  # so that one direction, written in two ways, is not two close ones

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return VonMises().clustering_features(block, rng)

    def _rough(self, cells: Array, weights: Array) -> dict[str, Array]:
        resultant = weights @ np.exp(1j * cells)
        return {"mean": np.angle(resultant), "concentration": np.clip(np.abs(resultant), *_ROUGH_RANGE)}

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """The circle is cut at pi."""
        mean, concentration = (self.by_column(name)[:, column] for name in ("mean", "concentration"))
        angles = np.clip(np.where(np.isnan(block[:, column]), values, wrapped(values)), -np.pi, np.pi)[
            :, None
        ]
        stretch = (1 + concentration) / (1 - concentration)

        def log_arc(begin: Array | float, end: Array | float) -> Array:
            """Stretching the tangent of half the angle from the mean makes the distribution uniform."""
            first, last = (begin - mean) / 2, (end - mean) / 2
            cosine = np.cos(first) * np.cos(last) + stretch**2 * np.sin(first) * np.sin(last)
            return log(np.arctan2(stretch * np.sin(np.subtract(end, begin) / 2), cosine) / np.pi)

        return log_cdf.continuous(log_arc(-np.pi, angles), log_arc(angles, np.pi))

    def expectation(self, block: Array) -> Array:
        return in_every_row(self.by_column("concentration") * np.exp(1j * self.by_column("mean")), block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        mean, concentration = (self.by_column(name)[states] for name in ("mean", "concentration"))
        tangent = (1 - concentration) / (1 + concentration) * rng.standard_cauchy(mean.shape)
        return wrapped(mean + 2 * np.arctan(tangent))
