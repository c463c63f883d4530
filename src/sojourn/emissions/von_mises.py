"""Angles."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from sojourn.common.arrays import Array, ArrayLike, divide
from sojourn.emissions.base import Limits, in_every_row
from sojourn.emissions.schema import ColumnSchema
from sojourn.emissions.shared import log_cdf
from sojourn.emissions.shared.covariance import random_rows
from sojourn.emissions.shared.univariate import InCellForm
from sojourn.kernels.emission.cell_forms import Turns
from sojourn.kernels.emission.cells import Bounds
from sojourn.kernels.emission.elementwise import elementwise
from sojourn.kernels.emission.tails import arc_integral
from sojourn.parameters.constraints import Angle, Positive, wrapped
from sojourn.parameters.estimation import FitSettings
from sojourn.parameters.parameter import Parameter
from sojourn.parameters.registry import built_in

_LARGEST_ANGLE = 6.3  # a full turn, rounded up
_SHORTEST_RESULTANT = 1e-9
_TIGHT = 1e-5  # a circular variance below which the Bessel functions lose more digits than their series
_NEWTON_STEPS = 4
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_FADE = 36.0  # where the log-density has fallen by this much, the rest of an arc adds nothing


@built_in
class VonMises(InCellForm, separable_states=True):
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
    cell_bounds = Bounds(-_LARGEST_ANGLE, _LARGEST_ANGLE)
    column_schema = ColumnSchema(supports=("circle",), is_plain=True)
    mean = Parameter(Angle(), "state", "column?")
    concentration = Parameter(Positive(or_zero=True), "state", "column?")

    def __init__(self, mean: ArrayLike | None = None, concentration: ArrayLike | None = None) -> None:
        super().__init__(mean=mean, concentration=concentration)

    def cell_form(self) -> Turns:
        """With d the angle from the mean, the statistics are the sums of 1, sin d and 1 - cos d."""
        half, concentration = self.by_column("mean") / 2, self.by_column("concentration")
        return Turns(np.array([-_log_area(concentration), -concentration, np.sin(half), np.cos(half)]))

    def cell_log_density(self, cells: Array, linked: Mapping[str, Array]) -> Array:
        concentration, half_sine = np.exp(linked["concentration"]), np.sin((cells[0] - linked["mean"]) / 2)
        return np.asarray(-2 * concentration * half_sine**2 - _log_area(concentration))

    def cell_limits(self, settings: FitSettings) -> Limits:
        return {"concentration": (0.0, 1 / self.floored(settings, 0.0))}

    def gradient(self, statistics: Array) -> dict[str, Array]:
        (weight, sine, variance), concentration = statistics, self.by_column("concentration")
        inverse = 0.5 / np.maximum(concentration, 1)
        expected = np.where(inverse < _TIGHT, inverse + inverse**2 / 2, 1 - _resultant(concentration))
        return self.as_stored(mean=concentration * sine, concentration=weight * expected - variance)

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
        """The circle is cut at pi. The density is monotonic on each half turn from the mean."""
        mean, concentration = (self.by_column(name)[:, column, None] for name in ("mean", "concentration"))
        mean, angles = wrapped(mean), np.where(np.isnan(block[:, column]), values, wrapped(values))
        here = np.clip(angles, -np.pi, np.pi) - mean  # (K, n)
        ends = np.clip(np.pi * np.arange(-2, 3), -np.pi - mean, np.pi - mean)  # (K, 5), of four half turns
        whole = _log_arc(ends[:, :-1], ends[:, 1:], concentration)
        before, after = np.full((2, *ends.shape), -np.inf)  # of all that lies before, and after, each end
        before[:, 1:] = np.logaddexp.accumulate(whole, axis=1)
        after[:, -2::-1] = np.logaddexp.accumulate(whole[:, ::-1], axis=1)
        last = np.arange(0, ends.size, 5)[:, None] + (here >= -np.pi) + (here >= 0) + (here >= np.pi)
        below = np.logaddexp(before.take(last), _log_arc(ends.take(last), here, concentration))
        above = np.logaddexp(after.take(last + 1), _log_arc(here, ends.take(last + 1), concentration))
        return log_cdf.continuous(below.T, above.T)

    def expectation(self, block: Array) -> Array:
        length = _resultant(self.by_column("concentration"))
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


def _log_area(concentration: Array) -> Array:
    """The logarithm of the integral of exp(concentration (cos d - 1)) around the circle."""
    from scipy.special import i0e

    return np.asarray(np.log(2 * np.pi * i0e(concentration)))


def _resultant(concentration: Array) -> Array:
    """The mean of cos d, which is I1 / I0 of the concentration."""
    from scipy.special import i0e, i1e

    return np.asarray(i1e(concentration) / i0e(concentration))


def _log_arc(begin: Array, end: Array, concentration: Array) -> Array:
    """(K, n): the log-probability between angles from the mean, both on one half turn, by quadrature."""
    near, width = np.minimum(np.abs(wrapped(begin)), np.abs(wrapped(end))), end - begin
    if (is_sharp := concentration[:, 0] > _FADE / 2).any():
        fading = np.minimum(np.sin(near[is_sharp] / 2) ** 2 + _FADE / 2 / concentration[is_sharp], 1.0)
        width[is_sharp] = np.clip(2 * np.arcsin(np.sqrt(fading)) - near[is_sharp], 0, width[is_sharp])
    area = elementwise(arc_integral, (near.T, width.T, concentration.T), (1 + _NODES) / 2, _WEIGHTS / 2)[0]
    return np.asarray(area.T - _log_area(concentration))


def _concentration_for(variance: Array) -> Array:
    """Solve 1 - I1(c) / I0(c) = variance."""
    length = 1 - np.maximum(variance, _TIGHT)
    concentration = length * (2 - length**2) / (1 - length**2)
    for _ in range(_NEWTON_STEPS):
        ratio = _resultant(concentration)
        concentration = concentration - (ratio - length) / (1 - ratio / concentration - ratio**2)
    return np.where(variance < _TIGHT, 0.5 / variance + 0.25, concentration)
