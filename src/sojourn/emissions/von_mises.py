"""Angles."""

from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide, log
from sojourn.emissions.base import in_every_row
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import random_rows
from sojourn.emissions.shared.univariate import Univariate, weighted_sums
from sojourn.parameters.constraints import Angle, Positive, wrapped
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_LARGEST_ANGLE = 6.3  # a full turn, rounded up
_SHORTEST_RESULTANT = 1e-9
_TIGHT = 1e-5  # a circular variance below which the Bessel functions lose more digits than their series
_NEWTON_STEPS = 4
_NODES = np.polynomial.legendre.leggauss(24)
_FADE = 36.0  # where the log-density has fallen by this much, the rest of an arc adds nothing


@built_in
class VonMises(Univariate, separable_states=True):
    """Angles in radians, by the von Mises distribution.

    Angles may run from -pi to pi or from 0 to 2 pi. Fitted means and draws are between -pi and pi.

    Args:
        mean: The mean direction: (K,), or (K, D) for D independent columns.
        concentration: In the same shape. At 0, all directions are equally likely.

    Examples:
        >>> fitted = sj.fit([0.3, 2 * np.pi - 0.1], sj.VonMises(), states=1).model.emission
        >>> fitted.mean.round(2)
        array([0.1])
    """

    short_name = "von-mises"
    domain = "radians from -2 pi to 2 pi; convert degrees first"
    column_schema = ColumnSchema(supports=("circle",), is_plain=True)
    mean = Parameter(Angle(), "state", "column?")
    concentration = Parameter(Positive(or_zero=True), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, concentration: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, concentration=concentration)

    def allows(self, cells: Array) -> Array:
        return np.asarray(np.abs(cells) <= _LARGEST_ANGLE)

    def _half_turns(self, cells: Array, column: int) -> Array:
        """(K, n): exp(i d / 2), for d the angle from the mean. Unlike 1 - cos d, its sine stays exact."""
        return np.asarray(np.exp(0.5j * cells) * np.exp(-0.5j * self.by_column("mean")[:, column, None]))

    def cell_log_density(self, cells: Array, column: int) -> Array:
        from scipy.special import i0e

        concentration = self.by_column("concentration")[:, column, None]
        squares = np.square(self._half_turns(cells, column).imag)
        return np.asarray(-2 * concentration * squares - np.log(2 * np.pi * i0e(concentration)))

    def cell_statistics(self, cells: Array, weights: Array, column: int) -> Array:
        """Sums of 1, sin d and 1 - cos d."""
        half = self._half_turns(cells, column)
        return weighted_sums(weights, 2 * half.imag * half.real, 2 * np.square(half.imag))

    def _reestimate(self, statistics: Array, settings: FitSettings) -> Self:
        weight = statistics[0]
        sine, variance = (divide(total, weight) for total in statistics[1:])
        mean = wrapped(self.by_column("mean") + np.arctan2(sine, 1 - variance))
        if "mean" not in settings.fixed:  # 1 less the length of the mean resultant
            variance = (variance * (2 - variance) - sine**2) / (1 + np.hypot(sine, 1 - variance))
        free = _concentration_for(np.clip(variance, 1e-100, 1 - _SHORTEST_RESULTANT))
        return self.with_estimates(
            settings, weight, mean=mean, concentration=1 / self.floored(settings, 1 / free)
        )

    def share_at_floor(self, settings: FitSettings) -> Array:
        return self.is_at_floor(
            settings, divide(1.0, self.by_column("concentration"), np.inf), "concentration"
        )

    def log_tails(self, values: Array, block: Array, column: int) -> Array:
        """The circle is cut at pi."""
        mean, concentration = (self.by_column(name)[:, column] for name in ("mean", "concentration"))
        mean, angles = wrapped(mean), np.where(np.isnan(block[:, column]), values, wrapped(values))
        here = np.clip(angles, -np.pi, np.pi)[:, None] - mean
        arcs = (-np.pi - mean, here), (here, np.pi - mean)
        return log_cdf.continuous(*(_log_arc(*np.broadcast_arrays(*arc, concentration)) for arc in arcs))

    def expectation(self, block: Array) -> Array:
        from scipy.special import i0e, i1e

        length = i1e(self.by_column("concentration")) / i0e(self.by_column("concentration"))
        return in_every_row(length * np.exp(1j * self.by_column("mean")), block)

    def sample(self, states: Array, block: Array, rng: np.random.Generator) -> Array:
        return wrapped(rng.vonmises(self.by_column("mean")[states], self.by_column("concentration")[states]))

    def guess(self, block: Array, n_states: int, rng: np.random.Generator) -> Self:
        mean = random_rows(wrapped(block), n_states, rng)
        return self.with_guesses(n_states, block.shape[1], mean=mean, concentration=1.0)

    def fit_constants(self, block: Array) -> dict[str, Array]:
        # Rounding keeps one direction, written in two ways, from passing for two close ones.
        return self.floor_for(wrapped(block).round(12), divide(1.0, self.by_column("concentration"), np.inf))

    def clustering_features(self, block: Array, rng: np.random.Generator) -> Array:
        return np.hstack([np.cos(block), np.sin(block)])


def _log_arc(begin: Array, end: Array, concentration: Array) -> Array:
    """The log-probability between two angles from the mean, by quadrature on each half turn."""
    from scipy.special import i0e

    total = np.full(begin.shape, -np.inf)
    for half in (-2, -1, 0, 1):
        ends = np.clip([begin, end], half * np.pi, (half + 1) * np.pi)
        covered = ends[1] > ends[0]
        (near, far), sharpness = np.sort(np.abs(wrapped(ends[:, covered])), axis=0), concentration[covered]
        peak = np.sin(near / 2) ** 2
        fading = np.minimum(peak + divide(_FADE / 2, sharpness, 1.0), 1.0)
        width = np.minimum(far, 2 * np.arcsin(np.sqrt(fading))) - near
        area = sum(
            weight * np.exp(-2 * sharpness * (np.sin((near + width * (1 + node) / 2) / 2) ** 2 - peak))
            for node, weight in zip(*_NODES, strict=True)
        )
        piece = log(area * np.maximum(width, 0) / 2) - 2 * sharpness * peak
        total[covered] = np.logaddexp(total[covered], piece)
    return np.asarray(total - np.log(2 * np.pi * i0e(concentration)))


def _concentration_for(variance: Array) -> Array:
    """Solve 1 - I1(c) / I0(c) = variance."""
    from scipy.special import i0e, i1e

    length = 1 - np.maximum(variance, _TIGHT)
    concentration = length * (2 - length**2) / (1 - length**2)
    for _ in range(_NEWTON_STEPS):
        ratio = i1e(concentration) / i0e(concentration)
        concentration = concentration - (ratio - length) / (1 - ratio / concentration - ratio**2)
    return np.where(variance < _TIGHT, 0.5 / variance + 0.25, concentration)
